"""Training data from Dask collections. Dask is imported only once one turns up."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from batten.arrays import Array
from batten.data import checks
from batten.data.checks import check_labels, classes_of, target_names
from batten.data.coded import as_they_come, streamed_as_they_come
from batten.data.column_sample import ColumnSample
from batten.data.columns import as_frame, declared_orders
from batten.data.pairing import pandas_index, require_same_order
from batten.data.schema import Schema
from batten.data.training import Data
from batten.errors import InputError
from batten.rows import Chunk, Summary, require_rows
from batten.values import frozen


@frozen
class _Labels:
    classes: Array

    def __add__(self, other: "_Labels") -> "_Labels":
        return _Labels(classes_of(np.concatenate([self.classes, other.classes]))[0])


def _look(
    frames: bool, labelled: bool, coded: bool, X: Any, y: Any, *_: Any
) -> tuple[ColumnSample | None, _Labels | None] | None:
    if not X.shape[0]:
        return None
    labels = _Labels(classes_of(check_labels(y, X.shape[0]))[0]) if labelled else None
    return ColumnSample.of(X if isinstance(X, np.ndarray) else as_frame(X), coded) if frames else None, labels


def _summarise(
    schema: Schema,
    classes: Array | None,
    coded: bool,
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
    parts = {"X": X, "y": y, "sample_weight": weights, "groups": groups}
    require_same_order({name: pandas_index(part) for name, part in parts.items()})
    if not n or (weights is not None and not np.any(weights)):
        return None
    y = checks.check_targets(y, n) if classes is None else np.searchsorted(classes, check_labels(y, n)) * 1.0
    encode = checks.coded_inputs if coded else checks.encode_inputs
    inputs, weights = encode(X, schema, "the model"), checks.check_weights(weights, n)
    return Chunk(inputs, y.reshape(n, -1), weights, checks.check_groups(groups, n)).summarise(summarise)


@frozen
class _LazyRows:
    partitions: Any
    schema: Schema
    classes: Array | None
    coded: bool = False

    @property
    def width(self) -> int:
        return self.schema.count if self.coded else len(self.schema.names)

    def reduce(self, summarise: Callable[[Chunk], Summary]) -> Summary:
        return require_rows(
            self.partitions.total(partial(_summarise, self.schema, self.classes, self.coded, summarise))
        )


def lazy_data(
    X: Any,
    y: Any,
    weights: Any,
    groups: Any,
    *,
    intercept: bool = True,
    labelled: bool = False,
    ordered: bool = False,
    coded: bool = False,
) -> Data:
    """Categories, dates and class labels cost one pass; plain numbers none."""
    from batten.data.distributed import aligned

    checks.require_target(y)
    if np.isscalar(weights):
        raise InputError("With a Dask collection, sample_weight needs one value for each row.")
    partitions = aligned(X, y=y, sample_weight=weights, groups=groups)
    framed = hasattr(X, "columns")
    numeric = all(
        getattr(dtype, "kind", "O") in ("f", "i", "u") for dtype in (X.dtypes if framed else [X.dtype])
    )
    column_sample, labels = None, None
    if labelled or not numeric:
        column_sample, labels = require_rows(partitions.total(partial(_look, not numeric, labelled, coded)))
    if column_sample is None and framed:
        column_sample = ColumnSample.whole(as_frame(X._meta))
    orders = declared_orders(as_frame(X._meta)) if ordered and framed else None
    schema = (
        Schema(X.shape[1])
        if column_sample is None
        else Schema.learnt(column_sample, intercept, orders, coded)
    )
    classes, flat = labels and labels.classes, labelled or np.ndim(y) == 1
    targets = ("y",) if flat and not hasattr(y, "index") else target_names(y, 1 if flat else np.shape(y)[1])
    rows = _LazyRows(partitions, schema, classes, coded)
    data = Data(schema, rows, targets, flat, groups is not None, classes)
    return streamed_as_they_come(data, replace(rows, coded=False)) if coded else data


def require_paired(X: Any, **others: Any) -> None:
    """Refuse columns whose rows may not be in one order. X may be a dict of columns."""
    spread = isinstance(X, Mapping) and not hasattr(X, "tocsr")
    given = ({f"data[{name!r}]": values for name, values in X.items()} if spread else {"X": X}) | others
    columns = {name: values for name, values in given.items() if not (values is None or np.isscalar(values))}
    indexes = {name: pandas_index(values) for name, values in columns.items()}
    if len(columns) > 1 and any(map(checks.is_lazy, columns.values())):
        from batten.data.distributed import indexes_to_compare, require_fixed_pairs

        require_fixed_pairs(columns)
        indexes |= indexes_to_compare(columns)
    require_same_order(indexes)


def paired(X: Any, **others: Any) -> list[Any]:
    """The columns, safe to compute one by one: those of a shuffled Dask frame come into memory together."""
    require_paired(X, **others)
    if checks.is_lazy(X):
        from batten.data.distributed import gathered, is_shuffled

        if is_shuffled(X):
            return gathered(X, *others.values())
    return [X, *others.values()]


def training_data(
    X: Any, y: Any, weights: Any, groups: Any, labelled: bool, intercept: bool = True, **options: Any
) -> Data:
    """Check arrays, frames or Dask collections. `options` are those of `learn_inputs`."""
    ordered, coded = options.get("ordered", False), options.get("coded", False)
    if checks.is_lazy(X):
        return lazy_data(
            X, y, weights, groups, intercept=intercept, labelled=labelled, ordered=ordered, coded=coded
        )
    build = checks.classification_data if labelled else checks.regression_data
    data = build(*checks.learn_inputs(X, intercept=intercept, **options), y, weights, groups)
    return as_they_come(data) if coded else data
