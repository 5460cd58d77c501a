"""One self-contained HTML page about one fit, or one for each group."""

import io
import re
import warnings
from base64 import b64encode
from collections.abc import Mapping, Sequence
from hashlib import sha256
from importlib.resources import files
from typing import Any

import matplotlib
from jinja2 import Environment
from jinja2.utils import htmlsafe_json_dumps
from markupsafe import Markup
from matplotlib.figure import Figure

from batten.present.calculator import Calculator
from batten.present.plots.canvas import PANEL_SIZE, Panel
from batten.present.provenance import commands, facts
from batten.tables import Section
from batten.values import frozen

_SMALL_PANEL = (4.0, 3.1)
_LONGEST_TERM = 44
_CALCULATOR = ("distributions.js", "limits.js", "local.js", "inverse.js", "calculator.js")


@frozen
class Chapter:
    """What the page says about one model. `plots` and `tables` are keyed by the part they belong to.

    `equations` has each export with a sentence on how to use it.
    """

    title: str
    equation: Sequence[str]
    verdict: Sequence[str]
    small_print: Sequence[str]
    shortest: tuple[Sequence[str], str] | None
    calculator: Calculator | None
    warnings: Sequence[str]
    effects: Sequence[str]
    effects_lead: str
    equations: Mapping[str, tuple[str, str]]
    plots: Mapping[str, Sequence[Panel]]
    tables: Mapping[str, Sequence[Section]]


def _picture(panel: Panel, among: int) -> tuple[str, str]:
    """A data URL and a description. Text stays text in the SVG, so the reader's fonts serve any script."""
    size = PANEL_SIZE if among < 3 else _SMALL_PANEL
    figure, stream = Figure(size, layout="constrained"), io.BytesIO()
    ax = figure.add_subplot()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "batten"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        panel(ax)
        figure.savefig(stream, format="svg", dpi=160, metadata={"Date": None, "Creator": None})
    return (
        f"data:image/svg+xml;base64,{b64encode(stream.getvalue()).decode()}",
        f"{ax.get_ylabel()} against {ax.get_xlabel()}",
    )


def _terms(equation: str) -> list[str]:
    """The parts between which a line may break: its terms, but not those inside a short bracket."""
    found = [""]
    for piece in re.split(r" (?=[-+=] )", equation):
        if found[-1].count("(") > found[-1].count(")") and len(found[-1] + piece) < _LONGEST_TERM:
            found[-1] += f" {piece}"
        else:
            found.append(piece)
    return found[1:]


def _asset(name: str) -> str:
    return files("batten.present").joinpath(name).read_text("utf-8")


def _script(chapters: Sequence[Chapter]) -> str:
    calls = [
        f'calculator("calculator{i}", {own.code}, {htmlsafe_json_dumps(own.settings)});'
        for i, chapter in enumerate(chapters, 1)
        if (own := chapter.calculator)
    ]
    scripts = ["copy.js", *(_CALCULATOR if calls else ())]
    return "\n".join(['"use strict";', *map(_asset, scripts), *calls])


def page(
    title: str,
    chapters: Sequence[Chapter],
    data: Sequence[str],
    provenance: Mapping[str, Any],
    overview: Sequence[Section] = (),
    together: Sequence[Panel] = (),
) -> str:
    """`data` are sentences about the rows that were read and dropped. The page may run no script but its own.

    `overview` and the plots `together` show all the groups at once.
    """
    environment, script = (
        Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True),
        _script(chapters),
    )
    environment.filters |= {
        "picture": _picture,
        "html": lambda section: Markup(section.html()),
        "factors": re.compile(r"(?=[*/^])").split,
        "terms": _terms,
    }
    return environment.from_string(_asset("report.html")).render(
        title=title,
        chapters=chapters,
        overview=overview,
        together=together,
        data=data,
        facts=facts(provenance),
        commands=commands(provenance),
        script=Markup(script),
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
    )
