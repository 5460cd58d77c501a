"""batten show"""

from typing import Annotated

from typer import Option

from batten.cli import options
from batten.errors import InputError, require_choice


def show(
    model: options.ModelPath,
    equation: Annotated[
        str | None,
        Option(
            metavar="FORMAT",
            help="Print only the equation: text, latex, python, excel, c, sql, postgresql or javascript.",
        ),
    ] = None,
) -> None:
    """Describe a saved model, or print its equation."""
    from batten import load
    from batten.cli.console import print_equation, say
    from batten.cli.outcome import as_text
    from batten.estimators.grouped import members
    from batten.present.dialects import excel_cells
    from batten.present.equations import FORMATS

    saved = load(model)
    if equation is None:
        print(as_text(saved, {}, warnings=True))
        return
    require_choice("--equation", equation, FORMATS)
    named = members(saved)
    if not any(hasattr(member, "equation") for member in named.values()):
        raise InputError(
            "A local fit has no single equation. Use `batten predict`, or refit with --model polynomial."
        )
    for heading, member in named.items():
        written = member.equation(equation) if hasattr(member, "equation") else "A local fit has no equation."
        print_equation(f"== {heading} ==\n" * bool(heading) + written)
    if equation == "excel":
        say("Note", f"The formula reads {excel_cells(member._fitted.schema.all_columns)}.")
