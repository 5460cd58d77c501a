"""The methods that a `Fit` and the estimators share. Each reads a frozen `Result`."""

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from copy import copy, deepcopy
from dataclasses import replace
from functools import partial, wraps
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, TypeVar, cast, overload

import numpy as np

from batten import threads
from batten.answers.inverse import calibration_of, inverse_limits
from batten.answers.new_weights import AssumedWeight, complete_weights
from batten.answers.settings import held_values
from batten.api import filled
from batten.api.new_rows import own_weights
from batten.api.options import Format, IntervalKind, PlotKind
from batten.api.origin import Origin
from batten.api.withholding import save, without_rows
from batten.arrays import Array, Matrix, dense
from batten.data import checks
from batten.data.frames import as_polars
from batten.data.lazy import paired, require_paired
from batten.data.overwriting import require_replaceable
from batten.data.pairing import weight_column
from batten.data.schema import Schema
from batten.data.untidy import all_rows, read_rows, spread
from batten.errors import (
    BattenWarning,
    InputError,
    UnavailableError,
    collect_warnings,
    require_choice,
    require_fraction,
    warn,
)
from batten.models.base import INTERVALS, Model
from batten.models.result import Result
from batten.present.equations import equation
from batten.present.summary import Summary, summary
from batten.rows import Chunk
from batten.store.model_file import Saved
from batten.wording import option

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Method = TypeVar("Method", bound=Callable[..., Any])


def _with_state(kind: Any, state: dict[str, Any]) -> Any:
    vars(model := kind.__new__(kind)).update(state)
    return model


def _call(
    frozen: tuple, name: str, item: int | None, arguments: tuple, options: dict[str, Any], X: Any
) -> Array:
    result = getattr(_with_state(*frozen), name)(X, *arguments, **options)
    return result if item is None else result[item]


def _lazily(method: Method) -> Method:
    """Make a method of X return Dask arrays when X is a Dask collection."""

    @wraps(method)
    def call(self: "FittedModel", X: Any, *arguments: Any, **options: Any) -> Any:
        if not checks.is_lazy(X):
            with threads.single_blas:
                return method(self, X, *arguments, **options)
        from batten.data.distributed import map_rows

        result, weight = self._fitted, options.get("sample_weight")
        schema, named = result.schema, isinstance(weight, str)
        if checks.is_lazy(weight) or (weight is not None and np.ndim(weight)):
            raise InputError("With a Dask collection, sample_weight must be one number, or a column's name.")
        column = weight if isinstance(weight, str) else ""
        found = partial(weight_column, getattr(X, "_meta", None), required=named)
        in_column = (own_weights(schema, found, 0) if weight is None else found(column)) is not None
        if hasattr(X, "columns"):
            checks.encode_inputs(X._meta, schema, type(self).__name__)
        else:
            checks.encode_inputs(np.zeros((1, *X.shape[1:])), Schema(schema.table.count), type(self).__name__)
        with collect_warnings() as raised:
            trial = options | {"sample_weight": 1.0} if named else options
            like = method(self, checks.Encoded(result.model.survey.any_row), *arguments, **trial)
        for warning in raised:
            if isinstance(warning, AssumedWeight) and not in_column:
                warn(warning)
        state = {"_result": replace(result, running=None), "_origin": None, "_fit_object": None}
        frozen = type(self), vars(self) | state  # a later refit must not change the answer

        def mapped(item: int | None, sample: Array) -> Any:
            return map_rows(partial(_call, frozen, method.__name__, item, arguments, options), X, sample)

        return (
            tuple(mapped(*pair) for pair in enumerate(like))
            if isinstance(like, tuple)
            else mapped(None, like)
        )

    return cast(Method, call)


def _given_weights(sample_weight: Any, n: int) -> Array:
    weights = checks.check_weights(sample_weight, n or 1)
    if weights is None or not weights.all():
        raise InputError("A new observation's sample_weight must be above 0.")
    return weights


class FittedModel:
    """A `lenient` model gives NaN for a row that it cannot predict, where others raise an error."""

    _result: Result
    _origin: Origin | None = None
    _lenient: ClassVar[bool] = False
    _takes_sparse: ClassVar[bool] = False

    @property
    def _fitted(self) -> Result:
        return self._result

    def _saved(self) -> Saved:
        raise NotImplementedError

    def _to_save(self) -> Saved:
        """With all that can only be worked out from the rows."""
        return self._saved()

    def _restore(self, saved: Saved) -> None:
        raise NotImplementedError

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds what a model file does, and so no rows."""
        public = self
        if "_result" in vars(self):
            with collect_warnings():
                saved = self._to_save()
            public = copy(self)
            public._restore(replace(saved, result=without_rows(saved.result)))
        return super(FittedModel, public).__getstate__()  # type: ignore[return-value]

    def __copy__(self) -> Self:
        return _with_state(type(self), vars(self))

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        memo[id(self)] = twin = _with_state(type(self), {})
        vars(twin).update(deepcopy(vars(self), memo))
        return twin

    def _with_provenance(self) -> Result:
        result, origin = self._fitted, self._origin
        if origin is not None and "sha256" not in result.provenance:
            self._result = result = replace(
                result, provenance=result.provenance | {"sha256": origin.digest()}
            )
        return result

    def _all_rows(self, X: Any) -> checks.Encoded:
        X = as_polars(X) if isinstance(X, dict) and not hasattr(X, "tocsr") else X
        return all_rows(X, self._fitted.schema, type(self).__name__, sparse=self._takes_sparse)

    def _inputs(self, X: Any) -> Matrix:
        return self._all_rows(X).X

    def _usable(self, X: Any) -> tuple[Matrix, Array | None]:
        """The inputs of the rows that can be predicted, and a flag for each row unless all can."""
        inputs, usable = self._read(X)
        return inputs.X, usable

    def _read(self, X: Any) -> tuple[checks.Encoded, Array | None]:
        """As `_usable`, with what was filled in."""
        inputs, usable = self._leniently(X) if self._lenient else (self._all_rows(X), None)
        if self._lenient and not isinstance(X, checks.Encoded):
            filled.warn_of_novelty(self._fitted, inputs)
        return inputs, usable

    def _leniently(self, X: Any) -> tuple[checks.Encoded, Array | None]:
        with suppress(InputError, TypeError):
            if not (schema := self._fitted.schema).has_codes:
                inputs = checks.encoded(X, schema, type(self).__name__, sparse=self._takes_sparse)
                if self._fitted.model.knows(inputs.X).all():
                    return inputs, None
        if isinstance(X, checks.Encoded):
            inputs, usable, causes = X, np.ones(len(X.X), bool), {}
        else:
            inputs, usable, counted = read_rows(X, self._fitted.schema)
            causes = dict(counted)
        if not (known := self._fitted.model.knows(inputs.X)).all():
            usable[usable], causes["the model is not defined"] = known, int((~known).sum())
        if not usable.all():
            reasons = "; ".join(f"{cause} in {count:,}" for cause, count in causes.items())
            warn(BattenWarning(f"{(~usable).sum():,} of {len(usable):,} rows have no prediction: {reasons}."))
        return inputs.take(known), None if usable.all() else usable

    def _each_row(self, X: Any, compute: Callable[[Matrix], Array], filler: Any = np.nan) -> Array:
        inputs, usable = self._usable(X)
        return compute(inputs) if usable is None else spread(compute(inputs), usable, filler)

    @_lazily
    def extrapolating(self, X: Any) -> Array:
        """Flag rows outside the training data: beyond an input's range, an unseen level or an unseen combination."""
        with collect_warnings():
            inputs, usable = self._read(X)
            flags = filled.extrapolating(self._fitted, inputs)
        return flags if usable is None else spread(flags, usable, True)

    def summary(self, level: float = 0.95, *, details: bool = True) -> Summary:
        """The equation, the coefficients with intervals at `level`, the statistics, and how the model was chosen."""
        with threads.single_blas:
            return summary(self._fitted, level, (), details)

    def plot(
        self,
        ax: "Axes | None" = None,
        *,
        kind: PlotKind = "fit",
        X: Any = None,
        y: Any = None,
        at: Any = None,
    ) -> "Axes | Array":
        """Draw on matplotlib Axes, and return them: one, or an array for a plot of several panels.

        `kind` is "fit", "effects", "surface", "predicted", "candidates", "ladder" or "residuals"; "terms" for a
        formula or a smooth model; "calibration" for a classifier; "descent" or "loss" after an iterative solver;
        "weights" for a local fit `at` one query; or "lift" for a classifier of two inputs. Without `X` and `y`,
        the points are the training rows, or an even sample of them. `at`, such as {"site": "north"}, holds inputs
        at those values in place of their typical ones.
        """
        from batten.present.plots.canvas import draw
        from batten.present.plots.panels import panels

        result = self._saved().result if kind == "calibration" else self._fitted
        X, y = paired(X, y=y)
        rows = None if X is None else labelled_rows(self._fitted, self._inputs(X), y)
        query: Any = None
        if isinstance(at, Mapping):
            query = held_values(
                self._fitted.schema,
                {name: np.ravel(v).tolist()[0] if np.shape(v) == (1,) else v for name, v in at.items()},
            )
        elif at is not None:
            query = dense(self._inputs(at if np.ndim(at) == 2 else np.reshape(at, (1, -1))))[0] * 1.0
        with collect_warnings(), threads.single_blas:
            return draw(panels(result, kind, rows, query), ax)

    def save(self, path: str | os.PathLike[str], *, rows: bool | None = None) -> None:
        """Write the model to a file that `batten.load` opens. A failed save leaves the old file intact.

        It holds no training rows, unless the fit is local, which `rows=False` refuses. `rows=True` keeps up to
        2,000 rows of the model's own columns. An existing file is replaced only if it is a model.
        """
        require_replaceable(path, "model")
        save(path, None, {"": self._to_save()}, rows)


class Exporting(FittedModel):
    def equation(self, format: Format = "text") -> str:
        """Write what the model computes, in the user's units. A classifier's equation gives its scores.

        The formats are "text", "latex", "python", "excel", "c", "c32" (C in float32), "sql", "postgresql" and
        "javascript". "sympy" gives the right side, as text for `sympy.sympify`.
        """
        return equation(self._fitted, format)


class Regressing(FittedModel):
    def _shaped(self, values: Array) -> Array:
        """Drop the last axis, of targets or classes, if y had none or the classes are two."""
        result = self._fitted
        single = result.flat if result.classes is None else len(result.classes) <= 2
        return values[..., 0] if single else values

    @overload
    def predict(self, X: Any, return_std: Literal[False] = False) -> Array: ...
    @overload
    def predict(self, X: Any, return_std: Literal[True]) -> tuple[Array, Array]: ...
    @_lazily
    def predict(self, X: Any, return_std: bool = False) -> Array | tuple[Array, Array]:
        """Predict; with `return_std`, also give the standard error of the fitted mean."""
        model = self._fitted.model
        if not return_std:
            return self._shaped(self._each_row(X, model.predict))
        both = self._each_row(X, lambda rows: np.stack([model.mean(rows), model.standard_errors(rows)], 1))
        return self._shaped(both[:, 0]), self._shaped(both[:, 1])

    @_lazily
    def predict_interval(
        self, X: Any, level: float = 0.95, kind: IntervalKind = "confidence", *, sample_weight: Any = None
    ) -> Array:
        """Lower and upper limits, of shape (n, 2), or (n, 2, targets) for a two-dimensional y.

        "confidence" covers the mean at each row, "simultaneous" the whole curve at once, and "prediction"
        a new observation. Its weight is `sample_weight`: numbers, or the name of a column of X. By default it
        comes from the column that the fit was weighted by, or else is inferred from the training weights.
        """
        require_paired(X, sample_weight=sample_weight)
        (rows, usable), result, named = self._read(X), self._fitted, isinstance(sample_weight, str)
        inputs = rows.X
        kept, n = (slice(None), inputs.shape[0]) if usable is None else (usable, len(usable))
        if kind == "prediction" and (named or sample_weight is None):
            column = partial(weight_column, as_polars(X) if type(X) is dict else X, required=named)
            given = column(sample_weight) if named else own_weights(result.schema, column, n)
            model = result.model
            weights = complete_weights(
                model.survey, model.mean, inputs, None if given is None else given[kept]
            )
        else:
            weights = _given_weights(1.0 if named or sample_weight is None else sample_weight, n)[kept]
        limits = filled.interval(
            result, rows, require_fraction("level", level), require_choice("kind", kind, INTERVALS), weights
        )
        return self._shaped(limits if usable is None else spread(limits, usable, np.nan))

    @_lazily
    def gradient(self, X: Any) -> Array:
        """∂ŷ/∂x in the user's units, of shape (n, inputs), or (n, inputs, targets) for a two-dimensional y."""
        return self._shaped(self._each_row(X, self._fitted.model.gradient))

    @overload
    def inverse_predict(
        self, y: Any, return_interval: Literal[False] = False, *, between: Any = None
    ) -> Array: ...
    @overload
    def inverse_predict(
        self,
        y: Any,
        return_interval: Literal[True],
        *,
        level: float = 0.95,
        kind: IntervalKind | None = None,
        between: Any = None,
        sample_weight: Any = None,
    ) -> tuple[Array, Array]: ...
    def inverse_predict(
        self,
        y: Any,
        return_interval: bool = False,
        *,
        level: float = 0.95,
        kind: str | None = None,
        between: Any = None,
        sample_weight: Any = None,
    ) -> Array | tuple[Array, Array]:
        """Find the x at which a one-input curve gives each y, within the data's range or `between` two values.

        With `return_interval`, also return limits of shape (n, 2): the x whose band of that `kind` holds y.
        That is "prediction" by default, and "confidence" for a quantile, a count or a proportion.
        A limit is infinite where the interval runs off the range. No solution, or several, is an error.
        A dated input is given in its own unit, as its slope is. `sample_weight` is each reading's weight;
        by default it is inferred from the training weights.
        """
        require_paired(None, y=y, sample_weight=sample_weight)
        result, ends = self._fitted.on_numbers, None if between is None else np.reshape(between, (-1, 1))
        kind = result.model.loss.reading_interval if kind is None else kind
        require_fraction("level", level), require_choice("kind", kind, INTERVALS)
        if ends is not None and len(ends) != 2:
            raise InputError(f"between must be a pair of values of the input, not {between!r}.")
        if ends is not None:
            ends = (ends if ends.dtype.kind in "fiu" else self._inputs(ends))[:, 0]
        with threads.single_blas:
            curve, readings = calibration_of(result, ends), checks.check_targets(np.ravel(y), np.size(y))
            roots = curve.solve(readings)
            if not return_interval:
                return roots
            weights = None if sample_weight is None else _given_weights(sample_weight, len(roots))
            return roots, inverse_limits(result, curve, readings, roots, level, kind, weights)


class Classifying(FittedModel):
    def _classifier(self, probabilities: bool = False) -> Model:
        model = self._fitted.model
        if model.classes is None:
            raise UnavailableError("This model predicts numbers, not classes. Use predict.")
        if probabilities and not model.has_probabilities:
            raise UnavailableError(
                f"This classifier gives no probabilities. Refit it with {option('solver', 'logistic')}."
            )
        return model

    @_lazily
    def decision_function(self, X: Any) -> Array:
        """wᵀφ(x): one value a row for two classes, else one for each class."""
        scores = self._each_row(X, self._classifier().scores)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    @_lazily
    def predict(self, X: Any) -> Array:
        """The class of each row. A score of exactly 0 gives the first class."""
        model, classes = self._classifier(), np.asarray(self._fitted.classes)
        return self._each_row(X, lambda rows: classes[model.predict(rows)[:, 0].astype(np.intp)], None)

    @_lazily
    def predict_log_proba(self, X: Any) -> Array:
        logs = self._each_row(X, self._classifier(True).log_probabilities)
        return logs if np.size(self._fitted.classes) > 1 else np.zeros((len(logs), 1))  # type: ignore[arg-type]

    @_lazily
    def predict_proba(self, X: Any) -> Array:
        """Each class's probability, in the order of the classes."""
        return np.exp(self.predict_log_proba(X))


def labelled_rows(result: Result, inputs: Matrix, y: Any) -> Chunk:
    """New rows with their targets, and classes as their numbers."""
    n = inputs.shape[0]
    if result.classes is None:
        return Chunk(inputs, checks.check_targets(y, n).reshape(n, -1))
    labels = checks.check_labels(y, n)
    if not np.isin(labels, result.classes).all():
        raise InputError("y holds a class that the model does not know. Leave such rows out.")
    return Chunk(inputs, np.searchsorted(result.classes, labels)[:, None])


def result_of(model: FittedModel) -> Result:
    """The frozen result behind a `Fit` or a fitted estimator."""
    return model._fitted


def saved_form(model: FittedModel) -> Saved:
    """What a model file is made from. The error is worked out first."""
    return model._to_save()
