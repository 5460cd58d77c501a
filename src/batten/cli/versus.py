"""batten versus"""

from pathlib import Path
from typing import Annotated

from typer import Argument

from batten.cli import options
from batten.cli.console import print_json
from batten.errors import InputError


def versus(
    first: Annotated[Path, Argument(metavar="A", help="A file written by `batten fit --save`.")],
    second: Annotated[Path, Argument(metavar="B", help="Another, of the same rows.")],
    json: options.Json = False,
) -> None:
    """Compare two saved fits of the same rows, by AICc and by a test where one is nested."""
    from batten.api.fit import Fit
    from batten.cli.files import open_model
    from batten.present.json_object import plain

    mine, theirs = open_model(first), open_model(second)
    if not (isinstance(mine, Fit) and isinstance(theirs, Fit)):
        raise InputError(
            "versus compares single models, and --by saves one for each group. To let every parameter differ in one "
            "model, name the category in --features, and leave out --shared."
        )
    found = mine.versus(theirs)
    if json:
        print_json(plain(found.to_dict()))
    else:
        print(repr(found))
