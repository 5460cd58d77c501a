"""The rules of docs/architecture.md that the import linter and ruff cannot state."""

import ast
import graphlib
import re

from tests.fixtures.make_stored_keys import PAGE, renewed
from tests.support import ROOT

SOURCE = ROOT / "src"
TREES = {
    ".".join(path.relative_to(SOURCE).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
        path.read_text()
    )
    for path in SOURCE.rglob("*.py")
}


def imports(tree):
    """Every (module, name) imported from batten, inside functions too."""
    nodes = (node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom))
    return [
        (node.module, item.name) for node in nodes if node.module.startswith("batten") for item in node.names
    ]


def test_no_modules_import_each_other_in_a_circle():
    graph = {
        name: {
            f"{module}.{item}" if f"{module}.{item}" in TREES else module for module, item in imports(tree)
        }
        for name, tree in TREES.items()
    }
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(TREES)


def test_no_private_name_is_used_outside_its_module():
    foreign = {
        "_meta",
        "_getframe",
        "_exit",
        "_repr_html_",
        "_asdict",
        "_replace",
        "_load_overload",
        "_cache",
    }
    for name, tree in TREES.items():
        assert not [item for _, item in imports(tree) if re.match("_[^_]", item)], name
        own = {getattr(node, "name", None) or getattr(node, "id", None) for node in ast.walk(tree)}
        uses = [
            node
            for node in ast.walk(tree)
            if isinstance(node, ast.Attribute) and re.match("_[^_]", node.attr)
        ]
        inherited = [node for node in uses if ast.unparse(node.value) in ("self", "cls", "super()")]
        own |= {node.attr for node in inherited} | foreign
        assert not [node.attr for node in uses if node.attr not in own], name


def test_every_stored_key_is_listed():
    listed = PAGE.read_text()
    assert renewed(listed) == listed, "Run python -m tests.fixtures.make_stored_keys"
