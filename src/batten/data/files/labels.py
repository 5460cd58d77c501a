"""What a column is: an input, a label written as a number, or a name or a row's number that is no input."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from batten.data.column_sample import MAX_LEVELS, MAX_SHRUNK_LEVELS
from batten.data.files import cells
from batten.data.files.batch import folded
from batten.data.files.relevance import Relevance
from batten.data.files.selection import first_values
from batten.data.files.source import Source
from batten.data.files.typed import Typer
from batten.errors import InputError, listing
from batten.wording import option

_ROW_NAME = re.compile(r"index|idx|row( ?(no|number|names?))?|#|no\.?|unnamed: \d+|index level \d+")
_IDENTIFIER = re.compile(rf"(.*[ .])?(id|uuid|key)|{_ROW_NAME.pattern}")
_COUNTER = re.compile(
    r"((std|standard|run|trial|test) ?order|(run|trial|obs|observation|sample|exp|experiment|case|record|"
    r"serial|subject|specimen|item|entry|line|seq|sequence|std|order) ?(no\.?|nr\.?|num|number|#)?)"
)
_PEOPLE = "subject|subj|patient|participant"
_THINGS = (
    "individual|animal|rat|mouse|chick|pig|cow|dog|tree|plant|seed|litter|plot|block|batch|plate|run|site|lab|"
    "operator|machine|specimen|store|shop|branch|region|district|county|state|country|city|village|hospital|clinic|"
    "firm|company|team|station|department|dept|occupation|industry|product|customer"
)
_POSTAL = re.compile(
    r"(.*[ .])?((zip|post|postal|area|fips|sic|naics)[ .]?code|zip\d?|postal|plz|fips|naics|sku)"
)
_NUMBERED = (
    f"{_PEOPLE}|{_THINGS}|lot|school|person|child|student|teacher|class|user|family|fam|household|hh|mother|mom|"
    "pat|sub|resp|case|group|cluster|unit|item"
)
_SURE = re.compile(
    rf"{_PEOPLE}|(.*[ .])?id|({_NUMBERED})[ .]?(id|no\.?|nr\.?|number|#|code)|{_POSTAL.pattern}"
)
_LIKELY = re.compile(rf"{_THINGS}|.*[ .]code")
"""These may be measurements, so they count only where each value recurs."""

DEVIATION = re.compile(
    r"\b(sd|st(d|andard)? ?(dev|deviation|err|error)|std|sigma|σ|se|sem|"
    r"[xy]?err|errors?|deviation|uncertainty|unc|[ds]y)\b"
)

_TALLY = re.compile(r"freq(uency)?|counts?|n|cases")

_FEW_LEVELS = 20
_CONSTANT, _EMPTY, _NAMES, _ERROR = "constant", "empty", "names", "error"
_REASONS = {
    _ERROR: ("it looks like the target's known error", "they look like the target's known errors"),
    _CONSTANT: ("it is constant", "they are constant"),
    _EMPTY: ("it is empty", "they are empty"),
    _NAMES: (
        "it looks like an identifier, a row number or free text",
        "they look like identifiers, row numbers or free text",
    ),
}


def _in_words(name: str) -> str:
    """Folded, and with a closing ID or Code set apart: patientID is "patient id"."""
    return folded(re.sub("(?<=[a-z])(?=(I[Dd]|Code)$)", " ", name))


def words_of(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[_.]", " ", name).casefold()


def _is_error_of(name: str, target: str) -> bool:
    """As counts_sd is of counts, "error in mass (g)" of "mass (g)", and dy of y."""
    plain, count = DEVIATION.subn(" ", re.sub(r"^([ds]y|yerr)$", "y err", words_of(name)))
    words, whole = (re.findall(r"\w+", text) for text in (plain, words_of(target)))
    return bool(count and whole and whole[0] in words and set(words) <= {*whole, "of", "in"})


def _is_whole(column: pl.Series) -> bool:
    return column.dtype == pl.Float64 and bool((column == column.round()).all())


def _counts_rows(values: pl.Series) -> bool:
    """Whether a column holds consecutive whole numbers in any order, or most of them."""
    if len(values) < 3 or not _is_whole(values):
        return False
    steps = np.diff(values.sort().to_numpy())
    return bool((steps >= 1).all() and (steps == 1).mean() >= 0.6)


class _Columns:
    """Judges each column by the table's first batch."""

    def __init__(self, source: Source, target: str, names: Sequence[str], searched: bool) -> None:
        self.source, self.typer, self.target, self.searched = source, source.first, target, searched
        self.headed = "column_2" not in self.typer.first.frame.columns
        self.relevance = Relevance(self.typer, target, names)

    def _column(self, name: str) -> pl.Series:
        return self.typer.read(self.typer.first, name, self.typer.kind(name))

    def _values(self, name: str) -> pl.Series:
        column = self._column(name)
        return (column.fill_nan(None) if column.dtype == pl.Float64 else column).drop_nulls()

    def _is_varied(self, name: str) -> bool:
        """A quick look, which settles most numbers."""
        if (head := self._column(name).head(1000)).dtype != pl.Float64:
            return head.drop_nulls().n_unique() > 1
        numbers = head.to_numpy()
        return bool(np.fmin.reduce(numbers, initial=np.inf) < np.fmax.reduce(numbers, initial=-np.inf))

    def _is_text(self, name: str) -> bool:
        values = self._values(name)
        distinct = values.n_unique()
        if distinct > (MAX_SHRUNK_LEVELS if self.searched else MAX_LEVELS) or distinct == len(values):
            return True
        return distinct > max(_FEW_LEVELS, len(values) / 2) and not (
            self.searched and self.relevance.levels_predict(name)
        )

    def _is_identifier(self, name: str, alone: bool) -> bool:
        """It takes both a name and values like an identifier's. A column that predicts is none."""
        plain = _in_words(name)
        of_rows = (self.headed and name == "column_1") or _ROW_NAME.fullmatch(plain)
        named, labels = _IDENTIFIER.fullmatch(plain), self.searched and not alone and _SURE.fullmatch(plain)
        counter = not alone and _COUNTER.fullmatch(plain)
        if not (of_rows or named or labels or counter) or not _is_whole(values := self._values(name)):
            return False
        distinct, counts = values.n_unique(), _counts_rows(values)
        if distinct == len(values) and (of_rows or (counts and counter)):
            return True
        if not ((named and distinct == len(values)) or (labels and distinct > max(len(values) / 2, 2))):
            return False
        if self.searched and self.relevance.levels_predict(name):
            return False
        return not self.relevance.number_predicts(name, counts)

    def fault(self, name: str, alone: bool = False) -> str | None:
        """Why a column cannot be an input, as a key of `_REASONS`. `alone` says that there is no other."""
        kind = self.typer.kind(name)
        if not self._is_varied(name) and (distinct := self._values(name).n_unique()) <= 1:
            if len(first_values(self.source, name, kind, 2)) > 1:
                return None
            return _CONSTANT if distinct else _EMPTY
        if self.searched and not alone and kind == "number" and _is_error_of(name, self.target):
            return _ERROR
        useless = self._is_text(name) if kind == "category" else self._is_identifier(name, alone)
        return _NAMES if useless else None

    def levels(self, name: str) -> int:
        """How many labels the column's numbers stand for, or 0. With two, a number and a category give one fit."""
        plain = _in_words(name)
        if not (_SURE.fullmatch(plain) or _LIKELY.fullmatch(plain)) or not _is_whole(
            values := self._values(name)
        ):
            return 0
        levels = values.n_unique()
        if levels <= 2 or (levels > len(values) / 2 and not self.relevance.levels_predict(name)):
            return 0
        return 0 if not _POSTAL.fullmatch(plain) and self.relevance.is_a_measure(name) else levels


def _note_left_out(source: Source, faults: dict[str, str]) -> None:
    for fault, reasons in _REASONS.items():
        if names := [name for name in faults if faults[name] == fault]:
            many, shown = (
                len(names) > 1,
                ", ".join(names[:12]) + f" and {len(names) - 12:,} more" * (len(names) > 12),
            )
            source.options.notice(
                f"{shown} {'were' if many else 'was'} left out: {reasons[many]}. Name {'one' if many else 'it'} in "
                f"{option('sigma' if fault == _ERROR else 'features')} to use it."
            )


def _settle_worded(typer: Typer, name: str) -> None:
    """Take numbers among words for levels, as in 9, 10, J and Q, or in 101 and M145B. No typo is so common."""
    head = typer.first.frame[name].head(1000)
    if head.cast(pl.Float64, strict=False).null_count() == head.null_count() or typer.kind(name) != "number":
        return
    text = cells.present(head).drop_nulls()
    words = text.filter(text.cast(pl.Float64, strict=False).is_null())
    least = max(3, len(text) / (50 if len(words) >= 3 * words.n_unique() else 20))  # a typo does not recur
    few = text.n_unique() <= min(_FEW_LEVELS, len(text) / 3) and len(words) >= least
    codes = words.filter(words.str.contains(r"^[A-Za-z]"))
    labels = _SURE.fullmatch(plain := _in_words(name)) or _LIKELY.fullmatch(plain)
    if few or (codes.n_unique() >= 5 and len(codes) >= len(text) / 20) or (labels and len(codes)):
        try:
            typer.read(typer.first, name, typer.kind(name))
        except InputError:
            typer.take_as_category(name)


def default_features(
    source: Source, taken: Sequence[str], categories: Sequence[str], searched: bool = False
) -> list[str]:
    """Every column that can be an input and is not `taken`, as the target is first of all."""
    names = [name for name in source.first.first.frame.columns if name not in taken]
    for name in names if searched else ():
        if source.first.first.frame[name].dtype == pl.String:
            _settle_worded(source.first, name)
    columns = _Columns(source, taken[0], [name for name in names if name not in categories], searched)
    faults = {name: fault for name in names if name not in categories and (fault := columns.fault(name))}
    if len(faults) == len(names):
        faults = {name: fault for name in names if (fault := columns.fault(name, alone=True))}
    _note_left_out(source, faults)
    if not (features := [name for name in names if name not in faults]):
        raise InputError(
            " ".join(
                [f"{source.name} has no column to fit on besides {listing(taken)}.", *source.options.notices]
            )
        )
    return features


def tally_of(source: Source, target: str, inputs: Sequence[str]) -> str | None:
    """The column that counts the cases, in a table with a row for each combination of levels and class."""
    typer, numbers = (
        source.first,
        [name for name in (target, *inputs) if source.first.kind(name) != "category"],
    )
    if (
        len(numbers) != 1
        or numbers == [target]
        or len(inputs) < 2
        or not _TALLY.fullmatch(folded(numbers[0]))
    ):
        return None
    counts = typer.read(typer.first, numbers[0], "number")
    levels = typer.first.frame.select(name for name in (target, *inputs) if name not in numbers)
    if not _is_whole(counts) or (counts < 0).any() or levels.is_duplicated().any():
        return None
    source.options.notice(
        f"{numbers[0]} was taken for the rows' weight. To use it as an input, name it in {option('features')}."
    )
    return numbers[0]


def labels_among(
    source: Source, target: str, features: Sequence[str], categories: Sequence[str], searched: bool
) -> list[str]:
    """The features whose numbers are labels. Unless the model is `searched` for, they only get a notice."""
    columns = _Columns(source, target, [name for name in features if name not in categories], searched)
    labels = {
        name: levels for name in features if name not in categories and (levels := columns.levels(name))
    }
    for name, levels in labels.items():
        source.options.notice(
            f"{name} looks like a label, so it is used as a category of {levels:,} levels. If new rows will have "
            f"others, name it in {option('group')}. To use it as a number, name it in {option('features')}."
            if searched
            else f"{name} looks like a label, but is used as a number. If it is one, name it in "
            f"{option('categories')} or {option('group')}."
        )
    return list(labels) if searched else []
