"""Data and independent answers that many tests share."""

import json
import warnings
from contextlib import contextmanager
from itertools import combinations_with_replacement
from pathlib import Path

import mpmath
import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

import batten
from batten.cli import app

ROOT = Path(__file__).parent.parent
EXAMPLES = ROOT / "examples"
FIXTURES = ROOT / "tests" / "fixtures"
REFERENCE = ROOT.parent / "shared" / "reference"


def reference(name):
    """A published table or its published answers, from the fixtures (NIST's sets) or read in place."""
    path = FIXTURES / name if (FIXTURES / name).exists() else REFERENCE / name
    if not path.exists():
        pytest.skip(f"the published data {name} is not in ../shared/reference")
    return (
        json.loads(path.read_text())
        if path.suffix == ".json"
        else np.loadtxt(path, delimiter=",", skiprows=1)
    )


def example(name):
    return pl.read_csv(EXAMPLES / f"{name}.csv", try_parse_dates=True, infer_schema_length=None)


def r_answers(name):
    return json.loads((FIXTURES / f"{name}.json").read_text())


def cli(*arguments, status=0, input=None):
    """Run a command in this process, and check how it ended."""
    result = CliRunner().invoke(app, list(map(str, arguments)), input=input, catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    return result


def cli_json(*arguments, **options):
    return json.loads(cli(*arguments, "--json", **options).stdout)


def cli_error(*arguments):
    """The one message with which a command refuses."""
    result = cli(*arguments, status=2)
    assert not result.stdout and result.stderr.count("Error:") == 1
    return result.stderr


def cli_table(*arguments):
    return pl.read_csv(cli(*arguments).stdout.encode(), infer_schema_length=None)


def column(x):
    return np.asarray(x)[:, None]


def all_coefficients(model):
    return np.r_[model.intercept_, model.coef_] if model.fit_intercept else model.coef_


def all_errors(model):
    return np.r_[model.intercept_se_, model.coef_se_] if model.fit_intercept else model.coef_se_


@contextmanager
def quiet(category=batten.BattenWarning):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", category)
        yield


def monomials(X, degree):
    """The plain lift, constant first."""
    terms = [t for q in range(degree + 1) for t in combinations_with_replacement(range(X.shape[1]), q)]
    return np.stack([X[:, list(term)].prod(axis=1) for term in terms], axis=1)


def exact_fit(X, y, degree=1, weights=None, intercept=True, alpha=0.0):
    """Raw coefficients and their standard errors, from the normal equation in 150 digits."""
    with mpmath.workdps(150):
        exact = np.vectorize(lambda value: mpmath.mpf(float(value)), otypes=[object])
        Z, y = monomials(exact(X), degree)[:, int(not intercept) :], exact(y)
        w = exact(np.ones(len(y)) if weights is None else weights)
        system = mpmath.matrix(((Z.T * w) @ Z).tolist())
        for i in range(int(intercept), Z.shape[1]):
            system[i, i] += alpha
        inverse = np.array((system**-1).tolist())
        theta = inverse @ ((Z.T * w) @ y)
        variance = w @ (Z @ theta - y) ** 2 / max(len(y) - len(theta), 1)
        return theta.astype(float), np.array([float(mpmath.sqrt(variance * v)) for v in inverse.diagonal()])


def training_data(frame, target, weights=None, groups=None, classes=False):
    """The checked `Data` of a polars frame, for tests of a Spec."""
    from batten.data.checks import classification_data, learn_inputs, regression_data

    build = classification_data if classes else regression_data
    return build(*learn_inputs(frame.drop(target)), frame[target], weights, groups)
