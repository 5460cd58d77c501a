"""The flags that put a question to a model, for `batten fit` and `batten show`."""

from typing import Annotated, Any

from typer import Option

from batten.errors import InputError
from batten.values import frozen

Means = Annotated[
    list[str] | None, Option(metavar="COL", help="Add the adjusted mean at each level of this category.")
]
Contrasts = Annotated[
    list[str] | None, Option(metavar="COL", help="Add the difference between each pair of its levels.")
]
Slopes = Annotated[bool, Option("--slopes", help="Add each numeric input's slope, averaged over the rows.")]
At = Annotated[
    str | None, Option(metavar="A=1,B=X", help="Inputs to hold fixed for --means, --contrasts and --slopes.")
]


@frozen
class Questions:
    means: list[str]
    contrasts: list[str]
    slopes: bool
    at: dict[str, str]

    @staticmethod
    def of(means: list[str] | None, contrasts: list[str] | None, slopes: bool, at: str | None) -> "Questions":
        from batten.api.roles import names_in

        pairs = [item.partition("=") for item in names_in(at)]
        if not all(sign for _, sign, _ in pairs):
            raise InputError(f"--at takes names with their values, such as dose=2,site=north, not {at!r}.")
        if pairs and not (means or contrasts or slopes):
            raise InputError("--at goes with --means, --contrasts or --slopes. Add one of them.")
        return Questions(means or [], contrasts or [], slopes, {k.strip(): v.strip() for k, _, v in pairs})

    def put(self, fitted: Any) -> dict[str, dict[str, Any]]:
        """Each group's answers, by their fields in the JSON object. A single model stands under an empty level."""
        found = {}
        for level, fit in getattr(fitted, "models", {"": fitted}).items():
            answers = {
                "means": {name: fit.means(name, self.at) for name in self.means},
                "contrasts": {name: fit.contrasts(name, self.at) for name in self.contrasts},
                "slopes": fit.slopes(self.at or None) if self.slopes else {},
            }
            found[level] = {key: own for key, own in answers.items() if own != {}}
        return found


def texts(fitted: Any, answers: dict[str, dict[str, Any]]) -> list[str]:
    from batten.tables import printable

    return [
        (f"{printable(f'{fitted.by} = {level}')}: " if level else "") + repr(answer)
        for level, own in answers.items()
        for item in own.values()
        for answer in (item.values() if isinstance(item, dict) else [item])
    ]


def add_fields(whole: dict[str, Any], answers: dict[str, dict[str, Any]]) -> dict[str, Any]:
    for level, own in answers.items():
        for key, item in own.items():
            fields = (
                {name: one.to_dict() for name, one in item.items()}
                if isinstance(item, dict)
                else item.to_dict()
            )
            (whole["groups"][level] if level else whole)[key] = fields
    return whole
