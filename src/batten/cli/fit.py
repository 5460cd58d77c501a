"""batten fit"""

from pathlib import Path
from typing import Annotated

from typer import Option

from batten.cli import options
from batten.cli.console import print_json, progress_bar, say


def fit(
    file: options.File,
    target: Annotated[str, Option(metavar="COL", help="The column to predict.")],
    features: Annotated[
        str | None, Option(metavar="A,B", help="The inputs. By default, every other usable column.")
    ] = None,
    model: Annotated[
        str, Option(metavar="KIND", help="auto, linear, polynomial, local or classifier.")
    ] = "auto",
    degree: Annotated[
        str | None, Option(metavar="Q", help="The degree, or auto. With --model local, the local degree.")
    ] = None,
    max_degree: Annotated[int | None, Option(metavar="Q", help="The top of the ladder of degrees.")] = None,
    alpha: Annotated[str | None, Option(metavar="A", help="The ridge penalty, or auto.")] = None,
    intercept: Annotated[
        bool, Option(help="--no-intercept forces the fit through the origin.", show_default=False)
    ] = True,
    span: options.Span = None,
    bandwidth: options.Bandwidth = None,
    robust: options.Robust = 0,
    tol: Annotated[
        float | None,
        Option(
            metavar="E",
            help="Let a local fit in several inputs err by this share of the target's SD, for speed.",
        ),
    ] = None,
    solver: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="direct, batch or stochastic; for classes logistic, least_squares, pla or pocket.",
        ),
    ] = None,
    weight: options.Weight = None,
    weight_kind: options.WeightKind = None,
    group: Annotated[
        str | None,
        Option(metavar="COL", help="Rows with the same value here share a fold, and may be dependent."),
    ] = None,
    covariance: Annotated[
        str,
        Option(
            metavar="KIND",
            help="classical, HC0 to HC3, cluster or HAC. auto is cluster with --group, HAC with --cv blocked, "
            "and otherwise classical.",
        ),
    ] = "auto",
    by: options.By = None,
    categories: Annotated[
        str | None,
        Option(metavar="A,B", help="Columns to treat as categories, though they look like numbers."),
    ] = None,
    cv: options.Cv = None,
    save: Annotated[Path | None, Option(metavar="MODEL", help="Save the model here.")] = None,
    report: Annotated[
        Path | None, Option(metavar="OUT.html", help="Write a self-contained report here.")
    ] = None,
    json: options.Json = False,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Read and summarise the files on this Dask cluster.")
    ] = None,
    sheet: options.Sheet = None,
    separator: options.Separator = None,
    decimal: options.Decimal = None,
    dates: options.Dates = None,
    header: options.Header = None,
    missing: options.Missing = None,
    encoding: options.Encoding = None,
) -> None:
    """Fit a model, and estimate its error on new rows."""
    from batten.cli.outcome import as_json, as_text, write_report
    from batten.cli.recipe import Recipe
    from batten.cli.training import find_roles, train
    from batten.data.files.output import require_not_input
    from batten.errors import InputError

    recipe = Recipe.of(
        model,
        degree=options.value_of("--degree", degree, int),
        max_degree=max_degree,
        alpha=options.value_of("--alpha", alpha, float),
        fit_intercept=None if intercept else False,
        robust=robust or None,
        tol=tol,
        solver=solver,
        covariance=None if covariance == "auto" else covariance,
        weight_kind=None if weight_kind == "auto" else weight_kind,
        cv=options.value_of("--cv", cv, int, "blocked"),
        **(options.window_settings(span, bandwidth) if span or bandwidth else {}),
    )
    if weight is None and "weight_kind" in recipe.settings:
        raise InputError("--weight-kind describes the weights. Name their column with --weight.")
    expect = [target, *options.names_in(features), weight, group, by]
    source = options.open_source(file, expect, sheet, separator, decimal, dates, header, missing, encoding)
    for path in (save, report):
        require_not_input(path, source.paths)
    if save and report and save.resolve() == report.resolve():
        raise InputError("--save and --report name the same file. Give each its own.")
    with progress_bar("Fitting"):
        roles, by = find_roles(source, target, features, categories, weight, group, by)
        outcome = train(source, roles, by, recipe, scheduler)
        if save:
            outcome.saved.save(save)
        if report:
            write_report(outcome, report)
    for notice in outcome.notices:
        say("Note", notice)
    if json:
        print_json(as_json(outcome))
    else:
        print(as_text(outcome.saved, outcome.skipped, warnings=False))
