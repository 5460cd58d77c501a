"""Read columns of text as times, each with its order of day and month and its century."""

import polars as pl

from batten.data.files import cells, centuries, dates, digit_dates
from batten.data.files.batch import Batch, Options
from batten.data.files.kinds import SAMPLE, as_digits
from batten.data.schema import Spelling
from batten.wording import option, uses_flags


class Times:
    """The times of one file. It shares an `earlier` file's centuries, and its orders if it is parted alike."""

    def __init__(self, first: Batch, options: Options, earlier: "Times | None") -> None:
        self.first, self.options = first, options
        alike = earlier if earlier and earlier.first.separator == first.separator else None
        self._orders: dict[str, str] = alike._orders if alike else {}
        self._styles: dict[str, str] = alike._styles if alike else {}
        self.centuries: dict[str, int] = earlier.centuries if earlier else {}

    def settle_century(self, times: pl.Series, name: str) -> None:
        """Let a column's first times say where later two-digit years lie."""
        if name not in self.centuries and times.count():
            years = times.dt.year().drop_nulls().to_numpy()
            self.centuries[name] = centuries.century_around(int(years.min()), int(years.max()))

    def spelling(self, name: str) -> Spelling:
        order, style = self._orders.get(name, ""), self._styles.get(name, "")
        return Spelling(name, order=order, style=style, century=self.centuries.get(name, 0))

    def _require_read(
        self, batch: Batch, name: str, times: pl.Series, text: pl.Series, form: str
    ) -> pl.Series:
        wrong = times.is_null() & text.is_not_null()
        if wrong.any():
            batch.refuse(name, wrong, f"is not a {form}. Correct it or empty it.")
        return times

    def read_durations(self, batch: Batch, name: str) -> pl.Series:
        text = cells.present(batch.frame[name])
        if text.str.contains(r"^\d+:\d\d$").any():
            self.options.notice(
                f"{name} was read as hours and minutes. Write minutes and seconds as 0:07:30."
            )
        return self._require_read(batch, name, dates.to_durations(text), text, "duration such as 1:30:00")

    def _style(self, name: str, text: pl.Series) -> str:
        """As at `Spelling.style`. A few rows for a model cannot show that 2011/12 is no month."""
        learnt, sample = self.options.learnt(name), text.drop_nulls().head(SAMPLE)
        if learnt and learnt.style in ("months", "spans"):
            return learnt.style
        if name not in self._styles and len(sample):
            months = (
                digit_dates.are_months(sample)
                and not digit_dates.named_order(name)
                and not (learnt and learnt.order)
            )
            spans = self.options.as_shown and not learnt and dates.spans_years(sample)
            found = {"months": months, "spans": spans, "dotted": dates.are_dotted(sample)}
            self._styles[name] = next((style for style in found if found[style]), "")
        return self._styles.get(name, "")

    @property
    def _remedy(self) -> str:
        """`predict` takes no reading options in Python."""
        if self.options.fitted is None or uses_flags():
            return f"give their order: {option('dates', 'dmy')}, mdy or ymd"
        return "write the dates as 2024-01-31"

    def _order(self, batch: Batch, name: str, text: pl.Series, style: str) -> str:
        """Settle the order of day and month: by the option, the model, the cells, or the column's name."""
        learnt = self.options.learnt(name)
        if self.options.dates:
            return (
                self.options.dates if style == "months" else self._orders.setdefault(name, self.options.dates)
            )
        if learnt and learnt.order and (learnt.order, style, learnt.style) != ("mdy", "dotted", ""):
            against = {"dmy": "mdy", "mdy": "dmy"}.get(learnt.order)
            if against and dates.order_votes(text)[against]:
                wrong = (
                    dates.to_times(text, learnt.order, centuries.USUAL_CENTURY).is_null() & text.is_not_null()
                )
                problem = f"is no date in the order {learnt.order}, which the model was fitted on."
                batch.refuse(name, wrong, f"{problem} Correct it, or {self._remedy}.")
            return learnt.order
        if name in self._orders or not dates.needs_order(text):
            return self._orders.get(name, "dmy")
        named, votes = digit_dates.named_order(name), dates.order_votes(text)
        order = named if named == "ymd" else dates.date_order(text) or named
        if order is None:
            problem = f"could have its day, month and year in another order. To settle it, {self._remedy}."
            batch.refuse(name, text.is_not_null(), problem)
        if not named and 0 < votes[order] < 3:
            self.options.notice(
                f"{name} was read as {order}, on the evidence of very few dates. If that is wrong, "
                f"{self._remedy}."
            )
        return self._orders.setdefault(name, order) if named or any(votes.values()) else order

    def _century(self, name: str, text: pl.Series, order: str) -> int:
        """The first of the hundred years in which two-digit years count."""
        if self.options.fitted is not None:
            learnt = self.options.learnt(name)
            return (
                centuries.latest_century(name, learnt.century)
                if learnt and learnt.century
                else centuries.USUAL_CENTURY
            )
        if name in self.centuries:
            return centuries.latest_century(name, self.centuries[name])
        short = dates.to_times(
            text.filter(~text.str.contains(r"\d{4}")).unique(), order, centuries.USUAL_CENTURY
        )
        return centuries.century_for(short.dt.year().drop_nulls().unique().to_list(), name)

    def read(self, batch: Batch, name: str) -> pl.Series:
        text = cells.present(as_digits(batch.frame[name]))
        style = self._style(name, text)
        text = digit_dates.with_marks(text, style == "months")
        order, short = self._order(batch, name, text, style), dates.has_short_years(text)
        century = self._century(name, text, order) if short else centuries.USUAL_CENTURY
        times = dates.to_times(text, order, century, style == "spans")
        self._require_read(batch, name, times, text, "time such as 2024-01-31 14:30")
        if short and batch.lines[0] == self.first.lines[0]:
            years = times.dt.year()
            self.options.notice(
                f"{name} has two-digit years, which were read as {years.min()!s} to {years.max()!s}. "
                "If that is wrong, write them out."
            )
        if batch.frame[name].head(50).cast(pl.Float64, strict=False).count():
            self.options.notice(f"{name} holds dates as digits, and was read as dates.")
        return times
