"""Several models' errors side by side."""

from dataclasses import dataclass

from batten.arrays import Array
from batten.models.base import METRICS
from batten.tables import Paragraphs, Section, Table, number


@dataclass(frozen=True, repr=False)
class ModelComparison:
    """Prints as text, and displays as HTML in a notebook.

    `table` is a structured array with one row for each model, in the order given: its `estimate` with `low`
    and `high`, its `difference` from the best with limits, and whether it is `tied` with the best.
    """

    table: Array
    best: str
    metric: str
    level: float
    method: str

    @property
    def tied(self) -> list[str]:
        """The other models that cannot be told apart from the best."""
        return [str(row["model"]) for row in self.table if row["tied"] and row["model"] != self.best]

    def _sections(self) -> list[Section]:
        interval = f"{100 * self.level:g}% interval"
        rows = [
            [
                str(row["model"]),
                number(row["estimate"], 4),
                f"{number(row['low'], 4)} to {number(row['high'], 4)}",
                *(
                    ["", ""]
                    if row["model"] == self.best
                    else [
                        number(row["difference"], 3),
                        f"{number(row['difference_low'], 3)} to {number(row['difference_high'], 3)}",
                    ]
                ),
            ]
            for row in self.table
        ]
        verdict = [f"{self.best} has the lowest error."]
        if self.tied:
            verdict.append(
                f"It cannot be told apart from {', '.join(self.tied)} on these data: prefer the simplest."
            )
            verdict.append("The lowest of several close scores is a little optimistic.")
        elif len(rows) > 1:
            verdict.append("Every other model is clearly worse.")
        headers = ["model", METRICS[self.metric], interval, "above the best", interval]
        best = self.table["model"].tolist().index(self.best)
        return [Table(f"Errors by {self.method}", headers, rows, marked=best), Paragraphs("Verdict", verdict)]

    def __repr__(self) -> str:
        return "\n\n".join(section.text() for section in self._sections())

    def _repr_html_(self) -> str:
        return f"<div>{''.join(section.html() for section in self._sections())}</div>"
