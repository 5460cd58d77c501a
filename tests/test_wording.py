"""Messages name options as their reader types them, and leave the user's own text alone."""

import ast
import re
from pathlib import Path

import numpy as np
import pytest

import batten
from batten.errors import InputError
from batten.wording import as_flags, option
from tests.support import cli, cli_error

NAMES = ["dose --raw", 'model="smooth"', "a (--by)", "max_degree", "LinearRegression"]


@pytest.mark.parametrize(
    ("arguments", "keyword", "flag"),
    [
        (("max_degree",), "max_degree=", "--max-degree"),
        (("model", "smooth"), 'model="smooth"', "--model smooth"),
        (("tol", 0.001), "tol=0.001", "--tol 0.001"),
        (("intercept", False), "intercept=False", "--no-intercept"),
    ],
)
def test_an_option_is_a_keyword_or_a_flag(arguments, keyword, flag):
    with as_flags():
        assert option(*arguments) == flag
    assert option(*arguments) == keyword


@pytest.mark.parametrize("name", NAMES)
def test_a_column_keeps_its_name(name, tmp_path):
    path, saved, x = tmp_path / "d.csv", tmp_path / "m.batten", np.arange(30)
    quoted = name.replace('"', '""')
    path.write_text(f'"{quoted}",x,y\n' + "".join(f"7,{i},{2 * i + i % 3}\n" for i in x))
    with pytest.raises(InputError, match=re.escape(name)):
        batten.fit(path, "absent")
    assert name in cli_error("fit", path, "--target", "absent")
    note = f"{name} was left out"
    in_python = " ".join(repr(batten.fit(path, "y", model="linear")).split())
    in_a_shell = cli("fit", path, "--target", "y", "--model", "linear", "--save", saved).stderr
    assert note in in_python and "in features= to" in in_python
    assert note in in_a_shell and "in --features to" in in_a_shell
    assert any(note in text for text in batten.load(saved).result_.provenance["notes"])


def test_no_message_spells_an_option_out():
    spelt = re.compile(r'(?<![\w-])--[a-z]|\b(solver|covariance|model|prefer|loss|shape|curve|cv|alpha)="')
    package, found = Path(batten.__file__).parent, []
    exempt = {"cli", "estimators", "provenance.py", "wording.py"}
    exempt.add("diagnostics.py")  # a finding is data for either reader, so it gives both spellings
    for path in package.rglob("*.py"):
        if exempt.isdisjoint(path.relative_to(package).parts):
            nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
            docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
            texts = [
                node.value for node in nodes if isinstance(node, ast.Constant) and node not in docstrings
            ]
            found += [t for t in texts if isinstance(t, str) and spelt.search(re.sub("`.*?`", "", t))]
    assert found == []
