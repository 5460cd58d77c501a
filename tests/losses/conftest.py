import polars as pl
import pytest

from tests.support import r_answers


@pytest.fixture(scope="session")
def r():
    return r_answers("losses")


@pytest.fixture(scope="session")
def tables(r):
    return {name: pl.DataFrame(columns, strict=False) for name, columns in r["data"].items()}
