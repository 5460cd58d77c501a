"""Save results, and read them from a file of any format."""

import os
from collections.abc import Mapping
from dataclasses import field, replace
from typing import Any

import numpy as np

from batten.arrays import Array
from batten.models.result import Result
from batten.records import stored
from batten.store import format_1, format_2
from batten.store.archive import Arrays, read_archive, write_archive
from batten.store.codec import Encoder, decode
from batten.values import frozen

_MOST_LISTED = 10_000


@stored("configured", "name settings")
@frozen
class Configured:
    """A solver or a splitter among the settings: its class and its constructor's arguments."""

    name: str
    settings: dict[str, Any]


@stored("saved", "estimator settings result assessed")
@frozen
class Saved:
    """`estimator` names the class that `load` gives, and is None for a `Fit`.

    `assessed` holds what an estimator's `result_` adds to its result: `error` and `held_classes`.
    """

    estimator: str | None
    settings: dict[str, Any]
    result: Result
    assessed: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if len(self.result.schema.names) != len(self.result.model.survey.low):
            raise ValueError("the columns do not match the fit")

    @property
    def with_error(self) -> Result:
        return replace(self.result, **self.assessed)


def _listing(result: Result) -> dict[str, Any]:
    """The terms and their coefficients in the user's units, for other programs. batten does not read it."""
    model = result.model
    found = model.coefficients(result.schema) if result.schema.count <= _MOST_LISTED else None
    listing: dict[str, Any] = {"kind": model.kind, "outputs": list(result.outputs)}
    if found is not None:
        numbers = {"coefficients": found.estimates, "standard_errors": found.errors}
        listing |= {"terms": list(found.names)}
        listing |= {key: np.where(np.isfinite(v), v, np.array(None)).T.tolist() for key, v in numbers.items()}
    return listing


def write_models(path: str | os.PathLike[str], by: str | None, models: Mapping[str, Saved]) -> None:
    """A single model stands under the level ""."""
    arrays: list[Array] = []
    content = {
        "by": by,
        "listing": {level: _listing(saved.result) for level, saved in models.items()},
        "models": {level: Encoder(arrays)(saved) for level, saved in models.items()},
    }
    write_archive(path, content, arrays)


def _read(document: dict[str, Any], arrays: Arrays) -> tuple[str | None, dict[str, Saved]]:
    version = document["format"]
    if version < 2:
        document = format_1.upgraded(document, arrays)
    if version < 3:
        document, arrays = format_2.upgraded(document, arrays)
    models = {level: decode(node, arrays) for level, node in document["models"].items()}
    if not models or not all(isinstance(saved, Saved) for saved in models.values()):
        raise ValueError("it holds no model")
    return document["by"], models


def read_models(path: str | os.PathLike[str]) -> tuple[str | None, dict[str, Saved]]:
    return read_archive(path, _read)
