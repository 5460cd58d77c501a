"""batten show"""

from typing import Annotated

from typer import Option

from batten.cli import asking, options
from batten.errors import InputError, UnavailableError, require_choice


def show(
    model: options.ModelPath,
    equation: Annotated[
        str | None,
        Option(
            metavar="FORMAT",
            help="Print only the equation: text, latex, python, excel, c, c32, sql, postgresql, "
            "javascript or sympy.",
        ),
    ] = None,
    means: asking.Means = None,
    contrasts: asking.Contrasts = None,
    slopes: asking.Slopes = False,
    at: asking.At = None,
    details: options.Details = False,
) -> None:
    """Describe a saved model, or print its equation."""
    from batten.api.grouped import members
    from batten.api.using import result_of
    from batten.cli.console import print_equation, say
    from batten.cli.files import as_text, open_model
    from batten.present.dialects.excel import excel_cells
    from batten.present.export import FORMATS

    saved = open_model(model)
    if answers := asking.texts(saved, asking.Questions.of(means, contrasts, slopes, at).put(saved)):
        if equation is not None:
            raise InputError(
                "--equation prints only the equation. Ask the other questions in a second command."
            )
        print(*answers, sep="\n\n")
        return
    if equation is None:
        print(as_text(saved, details, warned=False))
        return
    require_choice("--equation", equation, FORMATS)
    for heading, member in members(saved).items():
        try:
            written = member.equation(equation)
        except UnavailableError as error:
            if not heading:
                raise
            written = str(error)
        print_equation((f"== {heading} ==\n" if heading else "") + written)
    if equation == "excel":
        say("Note", f"The formula reads {excel_cells(result_of(member).schema.table.all_columns)}.")
