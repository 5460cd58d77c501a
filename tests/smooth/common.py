"""Ways to fit and question models that the tests of splines share."""

from dataclasses import dataclass, replace
from functools import reduce

import narwhals as nw
import numpy as np

from batten.arrays import spans
from batten.data.schema import Schema
from batten.data.training import Data
from batten.models.objective import Objective
from batten.rows import Chunk, merge
from batten.selection.given import FormulaSpec
from batten.terms.calculus import evaluate
from batten.terms.formula import Formula
from batten.terms.inputs import Inputs


def data_of(frame, target="y", weights=None, groups=None, classes=False):
    schema, X = Schema.of(nw.from_native(frame.drop(target)))
    y, labels = frame[target].to_numpy(), None
    if classes:
        labels, y = np.unique(y, return_inverse=True)
    weights, groups = (None if part is None else np.asarray(part, float) for part in (weights, groups))
    rows = Chunk(np.array(X), y.astype(float)[:, None], weights, groups)
    return Data(schema, rows, (target,), grouped=groups is not None, classes=labels)


def by_formula(text, frame, covariance="auto", **options):
    formula = Formula.read(text)
    return (
        FormulaSpec(Objective(covariance=covariance), formula)
        .fit(data_of(frame, formula.target, **options))
        .model
    )


def encoded(model, frame):
    return model.design.schema.encode(nw.from_native(frame))


def exported(model, X):
    """The values of the model's expressions, rows by outputs."""
    schema = model.design.schema
    written = model.written(schema, "python").expressions
    return np.stack([np.broadcast_to(evaluate(item, Inputs(schema, X)), len(X)) for item in written], axis=1)


@dataclass(frozen=True)
class Stream:
    rows: Chunk
    size: int

    @property
    def width(self):
        return self.rows.width

    def reduce(self, summarise):
        return reduce(merge, (summarise(self.rows.take(part)) for part in spans(len(self.rows), self.size)))


def streamed(data, size):
    return replace(data, rows=Stream(data.rows, size))


def rms(gaps):
    return float(np.sqrt(np.mean(np.square(gaps))))
