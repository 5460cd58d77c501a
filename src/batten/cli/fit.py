"""batten fit"""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from batten.cli import asking, options
from batten.cli.console import print_json, progress_bar, say

_NOT_KEYWORDS = ("file", "target", "json", "details", "means", "contrasts", "slopes", "at")


def fit(
    file: options.File,
    target: Annotated[
        str | None,
        Option(metavar="COL", help="The column to predict, or replicates to stack: A,B or rep* or A..D."),
    ] = None,
    formula: Annotated[
        str | None, Option(metavar="'Y ~ A + B'", help="The model in R's notation, in place of --target.")
    ] = None,
    features: Annotated[
        str | None, Option(metavar="A,B", help="The inputs. By default, every other usable column.")
    ] = None,
    exclude: Annotated[str | None, Option(metavar="A,B", help="Columns that are not inputs.")] = None,
    gaps: Annotated[
        str, Option(metavar="WAY", help="auto, by which a search fills gaps in the inputs, or drop.")
    ] = "auto",
    model: Annotated[
        str,
        Option(
            metavar="KIND",
            help="auto, linear, polynomial, equation, curve, law, smooth, local or classifier.",
        ),
    ] = "auto",
    curve: Annotated[
        str | None,
        Option(
            metavar="NAME", help="A curve that `batten curves` lists, or an expression such as 'a*exp(-b*t)'."
        ),
    ] = None,
    start: Annotated[
        str | None, Option(metavar="A=1,B=2", help="Starting values for a curve. None is needed.")
    ] = None,
    bounds: Annotated[
        str | None,
        Option(metavar="A=0:1,B=0:", help="Limits on a curve's parameters. An end may be left open."),
    ] = None,
    fixed: Annotated[str | None, Option(metavar="A=0", help="Parameters of a curve that are known.")] = None,
    shared: Annotated[
        str | None,
        Option(metavar="A,B", help="Parameters of a curve that the levels of a category have in common."),
    ] = None,
    prefer: Annotated[
        str, Option(metavar="GOAL", help="simple, the shortest adequate model, or accurate, the least error.")
    ] = "simple",
    alternative: Annotated[
        int | None, Option(metavar="K", help="Take the Kth of the alternatives that the summary lists.")
    ] = None,
    degree: Annotated[
        str | None, Option(metavar="Q", help="The degree, or auto. With --model local, the local degree.")
    ] = None,
    loss: Annotated[
        str,
        Option(
            metavar="NAME",
            help="squared, robust, minimax, poisson, binomial, negative-binomial, gamma or tweedie.",
        ),
    ] = "squared",
    quantile: Annotated[
        float | None, Option(metavar="P", help="Fit this quantile, such as 0.5 or 0.9.")
    ] = None,
    shape: Annotated[str | None, Option(metavar="WAY", help="increasing or decreasing.")] = None,
    tolerance: Annotated[
        float | None, Option(metavar="E", help="Find the lowest degree whose largest miss is within this.")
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
    sigma: Annotated[
        str | None,
        Option(metavar="COL", help="The target's known standard deviations: a column, or one number."),
    ] = None,
    x_sigma: Annotated[
        list[str] | None, Option(metavar="X=COL", help="An input's known standard deviations. It may repeat.")
    ] = None,
    derive: Annotated[
        list[str] | None,
        Option(
            metavar="NAME=EXPR",
            help="A function of the coefficients, such as half_life=log(2)/k. It may repeat.",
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
            help="classical, HC0 to HC3, cluster, HAC or quasi. auto is cluster with --group, HAC with "
            "--cv blocked, and otherwise classical.",
        ),
    ] = "auto",
    by: options.By = None,
    categories: Annotated[
        str | None,
        Option(metavar="A,B", help="Columns to treat as categories, though they look like numbers."),
    ] = None,
    cv: options.Cv = None,
    random_state: Annotated[int, Option(metavar="SEED", help="The seed of the folds.")] = 0,
    save: Annotated[Path | None, Option(metavar="MODEL", help="Save the model here.")] = None,
    rows: Annotated[
        bool | None,
        Option(
            "--rows/--no-rows",
            help="--rows keeps training rows in the saved model. --no-rows keeps them out of the report too.",
            show_default=False,
        ),
    ] = None,
    report: Annotated[
        Path | None, Option(metavar="OUT.html", help="Write a self-contained report here.")
    ] = None,
    means: asking.Means = None,
    contrasts: asking.Contrasts = None,
    slopes: asking.Slopes = False,
    at: asking.At = None,
    details: options.Details = False,
    table: Annotated[
        Path | None,
        Option(metavar="OUT.csv", help="Write the estimates here: with --by, one row for each group."),
    ] = None,
    plot: Annotated[
        Path | None, Option(metavar="OUT.svg", help="Draw the fit here, as SVG, PDF or PNG.")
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
    given = locals() | options.window_settings(span, bandwidth) | options.curve_settings(start, bounds, fixed)
    given["degree"], given["alpha"] = (
        options.value_of("--degree", degree, int),
        options.value_of("--alpha", alpha, float),
    )
    given["x_sigma"], given["derive"] = options.input_sigmas(x_sigma), derive or None
    given["cv"] = options.value_of("--cv", cv, int, "blocked")
    _fit(
        file,
        target or "",
        {name: value for name, value in given.items() if name not in _NOT_KEYWORDS},
        json,
        details,
        asking.Questions.of(means, contrasts, slopes, at),
    )


def _fit(
    file: str, target: str, keywords: dict[str, Any], json: bool, details: bool, questions: asking.Questions
) -> None:
    from batten.api.entry import fit_table, recipe_of
    from batten.api.grouped import formula_of, notes_of
    from batten.api.outputs import write_outputs
    from batten.cli.files import as_text, save_model

    save, report, rows = keywords["save"], keywords["report"], keywords["rows"]
    with progress_bar("Fitting"):
        fitted = fit_table(file, target, keywords, assess=True, say=partial(say, "Note"))
        answers = questions.put(fitted)
        if save:
            recipe = recipe_of(keywords)
            settings = {"model": keywords["model"], "random_state": recipe.seed, **recipe.settings}
            settings |= {"formula": text} if (text := formula_of(fitted)) else {}
            save_model(fitted, save, settings, rows)
        if report:
            fitted.report(report, rows=rows is None or rows)
        write_outputs(fitted, keywords)
    for note in notes_of(fitted):
        say("Note", note)
    if json:
        print_json(asking.add_fields(fitted.to_dict(), answers))
    else:
        print(as_text(fitted, details, warned=True), *asking.texts(fitted, answers), sep="\n\n")
