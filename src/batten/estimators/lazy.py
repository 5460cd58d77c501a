"""Training data and predictions for Dask collections. Dask is imported only once one turns up."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, wraps
from typing import Any, TypeVar, cast

import numpy as np

from batten.arrays import Array
from batten.data.columns import as_frame
from batten.data.glimpse import Glimpse
from batten.data.pairing import weight_column
from batten.data.schema import Schema
from batten.errors import InputError, collect_warnings, warn
from batten.estimators.validation import (
    Data,
    Encoded,
    check_groups,
    check_labels,
    check_targets,
    check_weights,
    classes_of,
    encode_inputs,
    is_lazy,
    require_target,
    target_names,
)
from batten.rows import Chunk, Summary, require_rows
from batten.selection.new_weights import AssumedWeight

Method = TypeVar("Method", bound=Callable[..., Any])


@dataclass(frozen=True)
class _Labels:
    classes: Array

    def __add__(self, other: "_Labels") -> "_Labels":
        return _Labels(classes_of(np.concatenate([self.classes, other.classes]))[0])


def _look(
    frames: bool, labelled: bool, X: Any, y: Any, *_: Any
) -> tuple[Glimpse | None, _Labels | None] | None:
    if not X.shape[0]:
        return None
    labels = _Labels(classes_of(check_labels(y, X.shape[0]))[0]) if labelled else None
    return Glimpse.of(X if isinstance(X, np.ndarray) else as_frame(X)) if frames else None, labels


def _summarise(
    schema: Schema,
    classes: Array | None,
    summarise: Callable[[Chunk], Summary],
    X: Any,
    y: Any,
    weights: Any,
    groups: Any,
) -> Summary | None:
    n = X.shape[0]
    if any(part is not None and len(part) != n for part in (y, weights, groups)):
        raise InputError(
            "X and the other columns are cut differently. Take them from one frame, or rechunk them alike."
        )
    if not n or (weights is not None and not np.any(weights)):
        return None
    targets = (
        check_targets(y, n) if classes is None else np.searchsorted(classes, check_labels(y, n)).astype(float)
    )
    inputs = encode_inputs(X, schema, "the model")
    return Chunk(
        inputs,
        targets.reshape(n, -1),
        check_weights(weights, n),
        check_groups(groups, n),
    ).summarise(summarise)


@dataclass(frozen=True)
class _LazyRows:
    partitions: Any
    schema: Schema
    classes: Array | None

    @property
    def width(self) -> int:
        return len(self.schema.names)

    def reduce(self, summarise: Callable[[Chunk], Summary]) -> Summary:
        return require_rows(self.partitions.total(partial(_summarise, self.schema, self.classes, summarise)))


def lazy_data(
    X: Any, y: Any, weights: Any, groups: Any, *, intercept: bool = True, labelled: bool = False
) -> Data:
    """Categories, dates and class labels cost one pass; plain numbers none."""
    from batten.distributed import aligned

    require_target(y)
    if np.isscalar(weights):
        raise InputError("With a Dask collection, sample_weight needs one value for each row.")
    partitions = aligned(X, y=y, sample_weight=weights, groups=groups)
    framed = hasattr(X, "columns")
    numeric = all(
        getattr(dtype, "kind", "O") in ("f", "i", "u") for dtype in (X.dtypes if framed else [X.dtype])
    )
    glimpse, labels = None, None
    if labelled or not numeric:
        glimpse, labels = require_rows(partitions.total(partial(_look, not numeric, labelled)))
    if glimpse is None and framed:
        glimpse = Glimpse.whole(as_frame(X._meta))
    schema = Schema(X.shape[1]) if glimpse is None else Schema.learnt(glimpse, intercept)
    classes, flat = labels and labels.classes, labelled or np.ndim(y) == 1
    targets = ("y",) if flat and not hasattr(y, "index") else target_names(y, 1 if flat else np.shape(y)[1])
    return Data(schema, _LazyRows(partitions, schema, classes), targets, flat, groups is not None, classes)


def _call(
    model: Any, name: str, item: int | None, arguments: tuple, options: dict[str, Any], X: Any
) -> Array:
    result = getattr(model, name)(X, *arguments, **options)
    return result if item is None else result[item]


def lazily(method: Method) -> Method:
    """Make a method of X return Dask arrays when X is a Dask collection."""

    @wraps(method)
    def call(self: Any, X: Any, *arguments: Any, **options: Any) -> Any:
        if not is_lazy(X):
            return method(self, X, *arguments, **options)
        from batten.distributed import map_rows

        record = self._fitted
        weight, trial = options.get("sample_weight"), options
        if is_lazy(weight) or np.ndim(weight):
            raise InputError("With a Dask collection, sample_weight must be one number, or a column's name.")
        column = weight if isinstance(weight, str) else record.schema.weight if weight is None else ""
        in_column = weight_column(getattr(X, "_meta", None), column, isinstance(weight, str)) is not None
        if isinstance(weight, str):
            trial = options | {"sample_weight": 1.0}
        if hasattr(X, "columns"):
            record.schema.encode(as_frame(X._meta))
        else:
            encode_inputs(np.zeros((1, *X.shape[1:])), Schema(record.schema.count), type(self).__name__)
        with collect_warnings() as raised:
            like = method(self, Encoded(record.fit.survey.any_row), *arguments, **trial)
        for warning in raised:
            if isinstance(warning, AssumedWeight) and not in_column:
                warn(warning)
        frozen = type(self)(**self.get_params(deep=False))  # a later refit must not change the answer
        frozen._store(replace(record, running=None))

        def mapped(item: int | None, sample: Array) -> Any:
            return map_rows(partial(_call, frozen, method.__name__, item, arguments, options), X, sample)

        return (
            tuple(mapped(*pair) for pair in enumerate(like))
            if isinstance(like, tuple)
            else mapped(None, like)
        )

    return cast(Method, call)
