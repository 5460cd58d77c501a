"""batten curves"""

from batten.cli import options
from batten.cli.console import print_json


def curves(json: options.Json = False) -> None:
    """List the named curves that --curve takes."""
    from batten.curves.catalogue import CATALOGUE
    from batten.terms.expression import parameters_of
    from batten.terms.parser import parse

    listed = [
        {
            "name": entry.name,
            "description": entry.heading,
            "formula": entry.formula,
            "parameters": parameters_of(parse(entry.formula, ["x"])),
            "domain": entry.domain,
            "aliases": list(entry.aliases),
        }
        for entry in CATALOGUE.values()
    ]
    if json:
        print_json({"curves": listed})
        return
    width = max(map(len, CATALOGUE)) + 2
    for entry in CATALOGUE.values():
        domain = "" if entry.domain == "any" else f", for {entry.domain}"
        print(f"{entry.name:{width}}{entry.heading}{domain}\n{'':{width}}  {entry.formula}")
