"""Turn what users pass into checked arrays."""

from collections.abc import Collection
from contextlib import suppress
from typing import Any

import narwhals as nw
import numpy as np

from batten import threads
from batten.arrays import Array, Matrix, contiguous, dense
from batten.data.column_sample import MAX_LEVELS
from batten.data.columns import as_frame, declared_orders, refuse_gap, require_finite, require_unmasked
from batten.data.labelled import LabelledArray
from batten.data.pairing import require_no_times
from batten.data.schema import Column, Schema, group_keys
from batten.data.training import Data
from batten.errors import InputError
from batten.rows import Chunk
from batten.values import frozen


def is_lazy(values: Any) -> bool:
    return hasattr(type(values), "__dask_graph__")


def _is_mixed(X: Any, schema: Schema | None) -> bool:
    if not isinstance(X, np.ndarray) or X.ndim != 2:
        return False
    return X.dtype.kind in "Mm" or (schema is not None and not schema.numeric)


def _numbers(values: Any, what: str, dimensions: tuple[int, ...]) -> Array:
    """Convert to floats. The refusals hold the phrases that scikit-learn's checks look for."""
    try:
        if nw.dependencies.is_pandas_like_series(values) or nw.dependencies.is_pandas_like_dataframe(values):
            values = values.astype(object).where(values.notna(), np.nan) if np.any(values.isna()) else values
        if hasattr(values, "tocsr"):
            raise ValueError("it is sparse. Convert it with .toarray().")
        array = np.asarray(values)
        if array.dtype.kind == "c":
            raise ValueError("Complex data not supported.")
        array = array if array.dtype == np.float32 else array.astype(np.float64, copy=False)
    except ValueError as error:
        hint = (
            " Pass a pandas or polars frame to use text as categories."
            if what == "X" and "string" in str(error)
            else ""
        )
        raise InputError(f"{what} cannot be used: {error}{hint}") from error
    if array.ndim not in dimensions:
        hint = " Reshape your data: X.reshape(-1, 1) is one input, and X.reshape(1, -1) is one row."
        raise InputError(
            f"{what} cannot be used: Expected {dimensions[-1]}D array, got {array.ndim}D array instead."
            + hint * (what == "X" and array.ndim < 2)
        )
    _require_cells(array.shape, what)
    return array


def _require_cells(shape: tuple[int, ...], what: str) -> None:
    if 0 in shape:
        lacking = "feature" if shape[0] else "sample"
        raise InputError(f"{what} has 0 {lacking}(s) (shape={shape}) while a minimum of 1 is required.")


def _matrix(X: Any, sparse: bool) -> Matrix:
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "fiub":
        return X  # converted block by block, so there is no copy
    if not hasattr(X, "tocsr"):
        return _numbers(X, "X", (2,))
    if not sparse:
        raise InputError("Only LinearRegression takes sparse X. Convert it with X.toarray().")
    from scipy.sparse import csr_array

    if X.ndim != 2 or X.dtype.kind == "c":
        raise InputError("Sparse X must be a real matrix of rows and columns. Complex data not supported.")
    _require_cells(X.shape, "X")
    X = csr_array(X, dtype=np.float64)
    checks = lambda: X.has_canonical_format, lambda: require_finite(X, "X")
    if not (threads.both(*checks) if X.nnz > 1e6 else [check() for check in checks])[0]:
        X = X.copy()
        X.sum_duplicates()
    return X


def learn_inputs(
    X: Any,
    *,
    intercept: bool = True,
    sparse: bool = False,
    finite: bool = True,
    ordered: bool = False,
    coded: bool = False,
) -> tuple[Schema, Matrix]:
    """Return the schema and the numeric inputs of training data. `ordered` keeps declared orders of levels.

    `coded` inputs have one number for each column, and may have gaps.
    """
    require_unmasked(X, "X")
    if is_lazy(X):
        raise InputError(
            "This needs its rows in memory. Compute the Dask collection first, or take a sample of it."
        )
    table = X if _is_mixed(X, None) else as_frame(X)
    if table is not None:
        return Schema.of(table, intercept, finite, declared_orders(table) if ordered else None, coded)
    labels = X.labels if isinstance(X, LabelledArray) else ()
    X = _matrix(X, sparse)
    if finite and isinstance(X, np.ndarray):
        require_finite(X, "X", gaps=coded)
    if len(set(labels)) == X.shape[1]:
        return Schema(X.shape[1], tuple(map(Column, labels)), named=True), X
    return Schema(X.shape[1]), X


@frozen
class Encoded:
    """Inputs that are a model's own numbers already. If any was filled in, `coded` has the rows as they came."""

    X: Matrix
    coded: Array | None = None

    def take(self, kept: Array) -> "Encoded":
        return Encoded(self.X[kept], None if self.coded is None else self.coded[kept])


def encode_inputs(X: Any, schema: Schema, owner: str, *, sparse: bool = False) -> Matrix:
    """Return the numeric inputs of new data."""
    return encoded(X, schema, owner, sparse=sparse).X


def encoded(X: Any, schema: Schema, owner: str, *, sparse: bool = False) -> Encoded:
    """After a search, gaps and unseen levels are filled in."""
    if isinstance(X, Encoded):
        return X
    if (filling := schema.filling) is None:
        return Encoded(_as_numbers(X, schema, owner, sparse))
    if filling.is_plain:
        with suppress(InputError):
            return Encoded(_as_numbers(X, schema, owner, sparse))
    if isinstance(X, np.ma.MaskedArray) and X.dtype.kind in "fiu":
        X = np.ma.filled(X.astype(np.float64), np.nan)
    coded = coded_inputs(X, schema.table, owner, filling.optional)
    if filling.drops and (lacking := np.argwhere(filling.lacking(coded))).size:
        row, at = lacking[0].tolist()
        refuse_gap("X", row, filling.columns[at].name, "a gap or a level that the fit never saw")
    return Encoded(filling.inputs(coded), coded)


def coded_inputs(X: Any, table: Schema, owner: str, optional: Collection[str] = ()) -> Array:
    """One number for each cell, and NaN for a gap."""
    return dense(_as_numbers(X, table, owner, False, optional))


def _as_numbers(
    X: Any, schema: Schema, owner: str, sparse: bool, optional: Collection[str] | None = None
) -> Matrix:
    """The rows are coded if some or no columns are named as `optional`."""
    require_unmasked(X, "X")
    if isinstance(X, list) and not schema.numeric:
        X = np.array(X, dtype=object)
    table = X if _is_mixed(X, schema) else as_frame(X)
    if table is not None:
        return schema.encode(table) if optional is None else schema.coded(table, optional)
    X = _matrix(X, sparse)
    if X.shape[1] != schema.count:
        raise InputError(
            f"X has {X.shape[1]} features, but {owner} is expecting {schema.count} features as input."
        )
    if isinstance(X, np.ndarray):
        require_finite(X, "X", schema.names if schema.named else None, optional is not None)
    return X


def column_of(values: Any, what: str, n: int) -> Array:
    """Return one value for each row, of any type, refusing gaps."""
    require_unmasked(values, what)
    series = nw.from_native(values, series_only=True, pass_through=True)
    if isinstance(series, nw.Series) and series.null_count():
        refuse_gap(what, int(series.is_null().to_numpy().argmax()), None, "a missing value (null or NaN)")
    column = np.asarray(values)
    if column.shape != (n,):
        raise InputError(
            f"{what} has shape {column.shape}, but X has {n:,} rows. Give one value for each row."
        )
    if column.dtype.kind == "f":
        require_finite(column, what)
    elif column.dtype == object:
        for row, item in enumerate(column):
            if item is None or item != item:
                refuse_gap(what, row, None, "a missing value (None or NaN)")
    return column


def check_weights(weights: Any, n: int) -> Array | None:
    if weights is None:
        return None
    column = np.full(n, weights) if np.isscalar(weights) else column_of(weights, "sample_weight", n)
    require_no_times(column, "sample_weight")
    column = contiguous(_numbers(column, "sample_weight", (1,)))
    require_finite(column, "sample_weight")
    if (column < 0).any():
        row = int((column < 0).argmax())
        raise InputError(f"sample_weight is {column[row]:g} at row {row}. Weights cannot be negative.")
    if not column.any():
        raise InputError("Every weight in sample_weight is zero. Give at least one row a positive weight.")
    return column


def check_groups(groups: Any, n: int) -> Array | None:
    return None if groups is None else group_keys(column_of(groups, "groups", n))


def require_target(y: Any) -> None:
    if y is None:
        raise InputError("This estimator requires y to be passed, but the target y is None.")


def target_names(y: Any, count: int) -> tuple[str, ...]:
    names = list(y.columns) if hasattr(y, "columns") else [getattr(y, "name", None)]
    if len(names) == count and all(isinstance(name, str) and name for name in names):
        return tuple(map(str, names))
    return ("y",) if count == 1 else tuple(f"y{j}" for j in range(count))


def in_order(y: Any, targets: tuple[str, ...]) -> Any:
    """Put a frame's targets in the model's order, where their names are the model's."""
    return y[list(targets)] if hasattr(y, "columns") and set(y.columns) == set(targets) else y


def check_targets(y: Any, n: int) -> Array:
    """Return numeric targets, one- or two-dimensional as given."""
    require_target(y)
    require_unmasked(y, "y")
    if np.isscalar(y):
        raise InputError(f"y is the single value {y!r}. Give one target for each row, as a list or an array.")
    plain = type(y) is np.ndarray and y.ndim in (1, 2) and y.size and y.dtype.kind in "fiub"
    if not plain:
        require_no_times(y, "y")
    values = contiguous(y if plain else _numbers(y, "y", (1, 2)))
    if len(values) != n:
        raise InputError(f"y has {len(values):,} rows, but X has {n:,}. Give one target for each row.")
    require_finite(values, "y", target_names(y, values.shape[1]) if hasattr(y, "columns") else None)
    return values


def regression_data(schema: Schema, X: Matrix, y: Any, weights: Any, groups: Any) -> Data:
    n = X.shape[0]
    values = check_targets(y, n)
    rows = Chunk(X, values.reshape(n, -1), check_weights(weights, n), check_groups(groups, n))
    return Data(schema, rows, target_names(y, rows.y.shape[1]), values.ndim == 1, groups is not None)


def check_labels(y: Any, n: int) -> Array:
    """Return one class label for each row."""
    require_target(y)
    if len(getattr(y, "shape", ())) == 2 or (isinstance(y, list) and y and isinstance(y[0], list)):
        require_unmasked(y, "y")
        if np.shape(y)[1] != 1:
            raise InputError(f"y should be a 1d array of class labels, but has shape {np.shape(y)}.")
        y = np.asarray(y)[:, 0]
    return column_of(y, "y", n)


def classes_of(labels: Array) -> tuple[Array, Array]:
    """The sorted classes, and each label's place among them."""
    try:
        classes, codes = np.unique(labels, return_inverse=True)
    except TypeError as error:
        raise InputError("y mixes labels of different types. Convert them all to text.") from error
    if classes.dtype.kind == "c" or (classes.dtype.kind == "f" and len(classes) > 2 and (classes % 1).any()):
        raise InputError("Unknown label type: continuous. Fit a regression, or convert the classes to text.")
    if len(classes) > MAX_LEVELS:
        raise InputError(
            f"y has {len(classes):,} classes, above the limit of {MAX_LEVELS:,}. Is it a quantity?"
        )
    return classes, codes


def classification_data(schema: Schema, X: Matrix, y: Any, weights: Any, groups: Any) -> Data:
    n = X.shape[0]
    classes, codes = classes_of(check_labels(y, n))
    rows = Chunk(
        X,
        codes.astype(np.float64)[:, None],
        check_weights(weights, n),
        check_groups(groups, n),
    )
    return Data(schema, rows, target_names(y, 1), True, groups is not None, classes)


def check_seed(random_state: Any) -> int:
    """None draws from NumPy's global generator, as in scikit-learn."""
    if isinstance(random_state, int | np.integer) and 0 <= random_state < 2**63:
        return int(random_state)
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31))
    if random_state is None or random_state is np.random or isinstance(random_state, np.random.RandomState):
        return int((random_state or np.random).randint(2**31))
    raise InputError(f"random_state must be None or a whole number of at least 0, not {random_state!r}.")


def is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def check_flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} must be True or False, not {value!r}.")
    return bool(value)
