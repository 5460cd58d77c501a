"""`batten.fit`: the one route from data to a model, for Python and for the command."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Unpack, overload

from batten.api.call import call_of
from batten.api.fit import Fit
from batten.api.formulas import formula_columns, named_formula
from batten.api.grouped import Grouped
from batten.api.known_errors import refuse_deviations_as_weights, sigma_columns, with_sigmas
from batten.api.options import DEFAULTS, ColumnOptions, FitOptions, ReadingOptions, keyword_signature
from batten.api.outputs import check_outputs, write_outputs
from batten.api.recipe import SETTINGS, Recipe
from batten.api.roles import find_roles, names_in
from batten.api.stacking import as_plate, names_several
from batten.api.tallies import counted_target, with_counts
from batten.api.training import train
from batten.data.checks import is_lazy
from batten.data.files.batch import Options
from batten.data.files.source import Source
from batten.data.frames import FrameSource, open_table
from batten.data.overwriting import require_apart, require_replaceable
from batten.errors import InputError, suggestion
from batten.wording import option

COLUMNS = (*ColumnOptions.__annotations__, "by")
READING = tuple(ReadingOptions.__annotations__)


def open_source(data: Any, target: str, options: Mapping[str, Any], also: Sequence[str] = ()) -> Source:
    named = [target, *also, *names_in(options.get("features")), *map(options.get, ("weight", "group", "by"))]
    reading: dict[str, Any] = {name: options.get(name) for name in READING}
    wide = not also and (not target or names_several(target))
    return open_table(data, Options(**reading, expect=tuple(filter(None, named)), replicates=wide))


def _reopened(data: Any, target: str, options: Mapping[str, Any], changes: Mapping[str, Any]) -> Source:
    return open_source(data, target, {**options, **changes})


def recipe_of(options: Mapping[str, Any]) -> Recipe:
    settings = {name: options[name] for name in SETTINGS if name in options}
    settings["fit_intercept"] = options.get("intercept", options.get("fit_intercept"))
    return Recipe.of(options.get("model", "auto"), options.get("random_state", 0), **settings)


def fit_table(
    data: Any,
    target: str | Sequence[str],
    options: Mapping[str, Any],
    assess: bool,
    say: Callable[[str], None] = lambda text: None,
) -> Fit | Grouped:
    """`options` are the keywords of `fit`. The caller writes the files that they name."""
    known = [*DEFAULTS, *SETTINGS, "by"]
    for name in options.keys() - known:
        raise InputError(f"fit has no keyword {name!r}.{suggestion(name, known)}")
    if isinstance(target, list | tuple) and len(target) > 1 and all(isinstance(name, str) for name in target):
        target = ",".join('"' + name.replace('"', '""') + '"' for name in target)
    if not isinstance(target, str | int):
        raise InputError(
            f"target must be a column's name or a formula, not {type(target).__name__}. Name the column."
        )
    if target == "" and options.get("formula") is None and options.get("curve") is None:
        raise InputError(f"Name the column to predict with {option('target')}, or give {option('formula')}.")
    if options.get("rows") not in (None, True, False):
        raise InputError(
            f"rows must be True or False, not {options['rows']!r}. It says whether files hold rows."
        )
    for name in ("weight", "group", "by"):
        if not isinstance(options.get(name), str | None):
            raise InputError(
                f"{name} must be a column's name. Add the values to the data as a column, and name it."
            )
    if isinstance(options.get("features"), Iterator):
        options = {**options, "features": list(options["features"])}
    if options.get("features") is not None and not names_in(options["features"]):
        raise InputError(
            f"{option('features')} names no column. Name some, or leave it out to use them all. For a constant, "
            'fit a formula such as "y ~ 1".'
        )
    target, options = named_formula(data, str(target), options)
    call = call_of(data, target, options)
    target, options, counted = counted_target(target, options)
    recipe, sigmas = replace(recipe_of(options), call=call), dict[str, str | float]()
    formula = recipe.settings.get("formula")
    source = open_source(data, target, options, [*formula.left, *formula.columns] if formula else [])
    require_replaceable(save := options.get("save"), "model", source.paths)
    require_replaceable(report := options.get("report"), "report", source.paths)
    if save and report:
        require_apart(save, report)
    check_outputs(options, source.paths)
    if not formula and not is_lazy(data):
        source, target, options = as_plate(source, target, options, partial(_reopened, data, target, options))
    refuse_deviations_as_weights(options.get("weight"))
    if recipe.settings.keys() & {"sigma", "x_sigma"}:
        sigmas, options = sigma_columns(source, options)
    if formula:
        formula, options = formula_columns(source, formula, target, options)
        target, recipe = formula.left[0], replace(recipe, settings=recipe.settings | {"formula": formula})
    elif "curve" in recipe.settings:
        from batten.api.curves import curve_columns

        recipe, options = curve_columns(source, recipe, target, options)
    columns = {name: options.get(name) for name in COLUMNS}
    roles, by = find_roles(source, target, **columns, searched=recipe.is_search)
    if formula and formula.counts:
        roles = with_counts(roles, formula.counts)
    elif counted and counted.counts:
        counted.require_columns(source.first.first.frame.columns)
        roles, recipe = (
            with_counts(roles, counted.counts),
            replace(recipe, settings=recipe.settings | {"counts": counted}),
        )
    if sigmas:
        roles = with_sigmas(roles, sigmas, recipe)
    total = source.on_workers if isinstance(source, FrameSource) and is_lazy(data) else None
    return train(
        source, roles, by, recipe, assess=assess, scheduler=options.get("scheduler"), total=total, say=say
    )


@overload
def fit(
    data: Any, target: str | Sequence[str] = "", *, by: None = None, **options: Unpack[FitOptions]
) -> Fit: ...
@overload
def fit(
    data: Any, target: str | Sequence[str] = "", *, by: str, **options: Unpack[FitOptions]
) -> Grouped[Fit]: ...
def fit(
    data: Any, target: str | Sequence[str] = "", *, by: str | None = None, **options: Unpack[FitOptions]
) -> Fit | Grouped[Fit]:
    """Find the equation for the column `target`, or fit the formula that `target` holds, and return a `Fit`.

    `data` is a pandas, polars or Dask frame, a dict of columns, or a file's path. A search fills gaps in the inputs,
    and a named model drops such rows and counts them. Every flag of `batten fit` is a keyword of the same name.
    With `by`, the result holds one `Fit` for each level in `models`. `rows` says whether the files of `save` and
    `report` hold training rows: by default only the report does.
    """
    fitted, rows = fit_table(data, target, {**options, "by": by}, assess=False), options.get("rows")
    if save := options.get("save"):
        fitted.save(save, rows=rows)
    if report := options.get("report"):
        fitted.report(report, rows=rows is None or rows)
    write_outputs(fitted, options)
    return fitted


fit.__signature__ = keyword_signature(fit)  # type: ignore[attr-defined]
