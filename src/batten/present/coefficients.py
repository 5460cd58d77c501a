"""The coefficients as an array, and as the tables of a summary."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import special

from batten.answers.ratios import ratio_name
from batten.arrays import Array
from batten.linear.statistics import t_quantile
from batten.models.base import Coefficients
from batten.models.result import Result
from batten.selection.rule import table
from batten.tables import Section, Table, number, probability

_MOST_TERMS, MOST_BRIEF_TERMS = 200, 30
_OPEN = 5.0
"""A logarithm with so great a standard error says nothing of its ratio, as where classes are separated."""


def term_table(found: Coefficients, outputs: Sequence[str], level: float) -> Array:
    """One row for each output and term. The test is z where the degrees of freedom are infinite."""
    df, normal = np.broadcast_to(found.df, found.estimates.shape), bool(np.isinf(found.df).all())
    with np.errstate(divide="ignore", invalid="ignore"):
        errors = found.errors if found.robust is None else found.robust[1]
        errors = errors if found.untested is None else np.where(found.untested, np.nan, errors)
        ratio, reach = found.estimates / errors, t_quantile(df, level) * errors
    low, high = (
        (found.estimates - reach, found.estimates + reach)
        if found.limits is None
        else found.limits.transpose(2, 0, 1)
    )
    chances = 2 * (special.ndtr(-np.abs(ratio)) if normal else special.stdtr(df, -np.abs(ratio)))
    columns = {
        "estimate": found.estimates,
        "std_error": found.errors,
        "z" if normal else "t": ratio,
        "p": chances if found.p_values is None else found.p_values,
        "low": low,
        "high": high,
        "df": df,
    }
    return table(
        target=np.repeat(outputs, len(found.names)),
        term=np.tile(np.array(found.names, str), len(outputs)),
        **{name: values.T.ravel() for name, values in columns.items()},
    )


def weakened(terms: Array) -> list[str]:
    """The terms whose p is far from what their standard errors suggest, since a search picked them."""
    plain = 2 * special.stdtr(terms["df"], -np.abs(terms[(terms.dtype.names or ())[4]]))
    return list(dict.fromkeys(terms["term"][terms["p"] > np.maximum(3 * plain, 0.01)].tolist()))


def _table(title: str, names: Array, columns: dict[str, list[str]], most: int) -> Table:
    rows = [[str(name), *cells] for name, *cells in zip(names[:most], *columns.values(), strict=True)]
    more = [[f"and {len(names) - len(rows):,} more", *[""] * len(columns)]] if len(names) > len(rows) else []
    return Table(title, ["term", *columns], rows + more)


def _error_header(covariance: str) -> str:
    return "std. error" + (f" ({covariance})" if covariance != "classical" else "")


def _full_columns(own: Array, covariance: str, level: float) -> dict[str, list[str]]:
    test = (own.dtype.names or ())[4]
    shown = {
        "estimate": ("estimate", 10),
        _error_header(covariance): ("std_error", 6),
        test: (test, 4),
        **({"df": ("df", 4)} if covariance in ("cluster", "HAC") else {}),
        "p": ("p", 3),
        f"{100 * level:g}% low": ("low", 6),
        f"{100 * level:g}% high": ("high", 6),
    }
    return {
        header: [probability(v) if name == "p" else number(v, digits) for v in own[name]]
        for header, (name, digits) in shown.items()
    }


def known_digits(value: float, error: float, fewest: int) -> str:
    """A value down to the second digit of its error."""
    known = value and math.isfinite(value) and 0 < error < math.inf
    digits = math.floor(math.log10(abs(value))) - math.floor(math.log10(error)) + 2 if known else 6
    return number(value, min(max(digits, fewest), 10))


def _brief_columns(own: Array, covariance: str, level: float, ratio: str | None) -> dict[str, list[str]]:
    """Where the coefficients are the logarithms of ratios, the limits are the ratios'."""

    def cells(name: str, fewest: int, exponential: bool = False) -> list[str]:
        values, errors = own[name], own["std_error"]
        if exponential:
            with np.errstate(over="ignore", invalid="ignore"):
                telling = (own["term"] != "intercept") & ~(errors > _OPEN)
                values = np.where(telling, np.exp(values), np.nan)
                errors = errors * values
        return [known_digits(value, error, fewest) for value, error in zip(values, errors, strict=True)]

    return {
        "estimate": cells("estimate", 6),
        _error_header(covariance): [number(value, 3) for value in own["std_error"]],
        "p": ["<0.0001" if p < 1e-4 else number(p, 2) for p in own["p"]],
        **({ratio: cells("estimate", 3, True)} if ratio else {}),
        f"{100 * level:g}% low": cells("low", 3, bool(ratio)),
        f"{100 * level:g}% high": cells("high", 3, bool(ratio)),
    }


def coefficient_tables(
    result: Result, found: Coefficients, terms: Array, level: float, details: bool
) -> list[Section]:
    """In brief, the scores of several classes stand side by side."""
    covariance, beside = found.covariance, {}
    if found.robust is not None:
        beside, terms = (
            {"classical error": [number(v, 6 if details else 3) for v in terms["std_error"]]},
            terms.copy(),
        )
        covariance, terms["std_error"] = found.robust[0], found.robust[1][:, 0]
    parts, most = np.split(terms, len(result.outputs)), _MOST_TERMS if details else MOST_BRIEF_TERMS

    def estimates(own: Array) -> list[str]:
        return [number(value, 10 if details or len(parts) == 1 else 6) for value in own["estimate"][:most]]

    if result.classes is not None and (np.isnan(terms["std_error"]).all() or (parts[1:] and not details)):
        labels = map(str, result.classes) if len(parts) > 1 else ["estimate"]
        side_by_side = {label: estimates(own) for label, own in zip(labels, parts, strict=True)}
        return [_table("Coefficients", parts[0]["term"], side_by_side, most)]
    if is_exact := result.model.is_exact and not details:
        sizes, terms = np.abs(terms["estimate"]), terms.copy()
        terms["estimate"][sizes <= np.fmax(10 * terms["std_error"], 1e-28 * sizes.max())] = 0.0
    if covariance == "none" or is_exact:
        return [_table("Coefficients", terms["term"], {"estimate": estimates(terms)}, most)]
    return [
        _table(
            "Coefficients" + (f" of {output}" if len(parts) > 1 else ""),
            own["term"],
            (
                _full_columns(own[:most], covariance, level)
                if details
                else _brief_columns(own[:most], covariance, level, ratio_name(result))
            )
            | {name: cells[:most] for name, cells in beside.items()},
            most,
        )
        for output, own in zip(result.outputs, parts, strict=True)
    ]
