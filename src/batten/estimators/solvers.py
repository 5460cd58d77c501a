"""The configurable solvers, with scikit-learn's `get_params` and `set_params`."""

from sklearn.base import BaseEstimator

from batten.models import solvers


class BatchGD(solvers.BatchGD, BaseEstimator):
    __doc__ = solvers.BatchGD.__doc__


class SGD(solvers.SGD, BaseEstimator):
    __doc__ = solvers.SGD.__doc__


class PLA(solvers.PLA, BaseEstimator):
    __doc__ = solvers.PLA.__doc__


class Pocket(solvers.Pocket, BaseEstimator):
    __doc__ = solvers.Pocket.__doc__
