"""Run the manual: every Python block, and every line of a shell block that starts with `batten`.

A `text` block right after a Python block must be what that prints. After a shell block it holds some of the printed
paragraphs, which are known by their first lines. To renew those and the pictures, run with BATTEN_REFRESH_DOCS=1.
"""

import os
import re
import shlex
import shutil

import matplotlib
import pytest
from matplotlib import pyplot

import batten
from tests.support import EXAMPLES, ROOT, cli

matplotlib.use("Agg")
PAGES = [
    ROOT / "README.md",
    ROOT / "CHANGELOG.md",
    *sorted((ROOT / "docs").rglob("*.md")),
    EXAMPLES / "README.md",
]
BLOCK = re.compile(r"```(python|sh)\n(.*?)```\n(?:\n```text\n(.*?)```\n)?", re.S)
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def excerpt(printed, shown):
    """Numbers of full precision are cut to four digits, since their last ones differ among machines."""
    printed = re.sub(r"\d+\.\d{13,}", lambda number: f"{float(number[0]):.4g}", printed)
    paragraphs = {part.partition("\n")[0]: part for part in printed.rstrip().split("\n\n")}
    return "\n\n".join(paragraphs[part.partition("\n")[0]] for part in shown.rstrip().split("\n\n"))


@every_page
@pytest.mark.filterwarnings("ignore::batten.BattenWarning")
def test_examples_run_and_print_what_is_shown(page, tmp_path, monkeypatch, capsys):
    shutil.copytree(EXAMPLES, tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    names = {}

    def run(block):
        language, code, shown = block.groups()
        if language == "sh":
            commands = re.findall(r"^(?:uv run )?batten (.*)", code.replace("\\\n", ""), re.M)
            printed = "\n".join(cli(*shlex.split(command, comments=True)).stdout for command in commands)
            return (
                block[0]
                if shown is None
                else f"```sh\n{code}```\n\n```text\n{excerpt(printed, shown)}\n```\n"
            )
        exec(code, names)
        printed = capsys.readouterr().out
        return block[0] if shown is None else f"```python\n{code}```\n\n```text\n{printed}```\n"

    fresh = BLOCK.sub(run, page.read_text())
    pyplot.close("all")
    if os.environ.get("BATTEN_REFRESH_DOCS"):
        page.write_text(fresh)
        for picture in tmp_path.glob("*.png"):
            shutil.copy(picture, ROOT / "docs" / "images")
    assert fresh == page.read_text()


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(
    "page",
    [*PAGES, *sorted((ROOT / "benchmarks").glob("*.md"))],
    ids=lambda page: str(page.relative_to(ROOT)),
)
def test_links_lead_somewhere(page):
    for link, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / link if link else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), f"{link}#{anchor}"


def test_the_reference_is_complete():
    api, commands = ((ROOT / "docs" / name).read_text() for name in ("api.md", "cli.md"))
    assert [name for name in batten.__all__ if name not in api] == []
    flags = {
        flag
        for name in ("fit", "predict", "invert", "smooth", "score", "show")
        for flag in re.findall(r"--[a-z-]+", cli(name, "--help").stdout)
    }
    assert [flag for flag in flags - {"--help", "--intercept"} if flag not in commands] == []
