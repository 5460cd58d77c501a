"""One self-contained HTML page about one fit, or one for each group."""

import io
import warnings
from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files

import matplotlib
from jinja2 import Environment
from markupsafe import Markup
from matplotlib.figure import Figure

from batten.models.result import METRICS, Assessment
from batten.present.plots.canvas import PANEL_SIZE, Panel
from batten.tables import Section


@dataclass(frozen=True)
class Chapter:
    """What the page says about one model. `plots` and `tables` are keyed by the part they belong to."""

    title: str
    verdict: Sequence[str]
    assessment: Assessment | None
    warnings: Sequence[str]
    equations: Mapping[str, str]
    plots: Mapping[str, Sequence[Panel]]
    tables: Mapping[str, Sequence[Section]]


def _picture(panel: Panel) -> tuple[str, str]:
    """A data URL and a description. Text stays text in the SVG, so the reader's fonts serve any script."""
    figure, stream = Figure(PANEL_SIZE, layout="constrained"), io.BytesIO()
    ax = figure.add_subplot()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "batten"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        panel(ax)
        figure.savefig(stream, format="svg", dpi=160, metadata={"Date": None, "Creator": None})
    return (
        f"data:image/svg+xml;base64,{b64encode(stream.getvalue()).decode()}",
        f"{ax.get_ylabel()} against {ax.get_xlabel()}",
    )


def page(title: str, chapters: Sequence[Chapter], data: Sequence[str]) -> str:
    """`data` are sentences about the rows that were read and dropped."""
    environment = Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {"picture": _picture, "html": lambda section: Markup(section.html())}
    template = environment.from_string(files("batten.present").joinpath("report.html").read_text("utf-8"))
    return template.render(title=title, chapters=chapters, data=data, metrics=METRICS)
