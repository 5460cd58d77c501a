import os
import signal
import threading
import time

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import batten
from batten import LinearRegression, LocalRegression, PolynomialClassifier, PolynomialRegression
from tests.support import cli_json, quiet

dask = pytest.importorskip("dask")
da, dd = pytest.importorskip("dask.array"), pytest.importorskip("dask.dataframe")
distributed = pytest.importorskip("dask.distributed")

CUTS = (0, 7, 0, 3000, 1, 2500, 492, 0)


@pytest.fixture(scope="module")
def client():
    closed = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    settings = {"processes": True, "host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": closed}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **settings) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def sorted_and_correlated():
    rng = np.random.default_rng(0)
    first = np.sort(rng.lognormal(0, 0.5, 6000))
    X = np.c_[1000 + first, first + 1e-3 * rng.normal(size=6000)]
    return X, first**3 / 50 - first + 0.1 * rng.normal(size=6000), rng.integers(0, 3, 6000).astype(float)


def lazy(values, cuts=CUTS):
    return da.from_array(values, chunks=(cuts, *[1] * (values.ndim - 1)))


@pytest.mark.parametrize(
    "model",
    [LinearRegression(), LinearRegression("auto"), PolynomialRegression(), PolynomialRegression(5)],
    ids=repr,
)
def test_arrays_equal_the_fit_in_memory(client, model):
    X, y, w = sorted_and_correlated()
    local, spread = clone(model).fit(X, y, w), clone(model).fit(lazy(X), lazy(y, (6000,)), w)
    assert_allclose(spread.predict(X), local.predict(X), rtol=0, atol=1e-10)
    if local.ladder_ is not None:
        assert_array_equal(spread.ladder_["chosen"], local.ladder_["chosen"])
        assert_allclose(spread.ladder_["cv_error"][:7], local.ladder_["cv_error"][:7], rtol=1e-6)


def test_logistic_classifier(client):
    X, y, _ = sorted_and_correlated()
    labels, model = np.where(y > -0.9, "high", "low"), PolynomialClassifier(max_degree=2, alpha=0.01, cv=3)
    with quiet(batten.SelectionWarning):
        local, spread = (
            clone(model).fit(X, labels),
            clone(model).fit(lazy(X, (0, 100, 5900)), lazy(labels, (0, 100, 5900))),
        )
    assert_allclose(spread.predict_proba(lazy(X)).compute(), local.predict_proba(X), rtol=0, atol=1e-10)
    assert_array_equal(spread.predict(lazy(X)).compute(), local.predict(X))


def test_frames_with_dates_categories_groups_and_empty_partitions(client):
    X, y, w = sorted_and_correlated()
    table = pd.DataFrame(
        {
            "x": X[:, 1],
            "site": np.repeat(["a", "b", "c"], 2000),
            "day": pd.date_range("2020", periods=6000),
            "y": y,
            "w": w,
            "lot": np.arange(6000) // 50,
        }
    )
    frame, names = dd.from_pandas(table, npartitions=6), ["x", "site", "day"]
    frame, table = frame[(frame.lot < 20) | (frame.lot >= 40)], table[(table.lot < 20) | (table.lot >= 40)]
    local = PolynomialRegression(max_degree=4).fit(table[names], table.y, table.w, table.lot)
    spread = PolynomialRegression(max_degree=4).fit(frame[names], frame.y, frame.w, frame.lot)
    assert_allclose(spread.predict(frame).compute(), local.predict(table), rtol=0, atol=1e-10)
    assert spread.equation() == local.equation()


def keyed_table():
    rng = np.random.default_rng(0)
    x, lot = rng.normal(size=900), rng.integers(0, 30, 900)
    y = 2 * x + lot / 30 + 0.1 * rng.normal(size=900)
    return pd.DataFrame(
        {"x": x, "y": y, "w": rng.lognormal(size=900), "lot": lot, "k": rng.integers(0, 9, 900)}
    )


REORDERINGS = {
    "shuffle": lambda frame: frame.shuffle("k"),
    "sort": lambda frame: frame.sort_values("k"),
    "index": lambda frame: frame.set_index("k"),
    "merge": lambda frame: frame.merge(dd.from_pandas(pd.DataFrame({"k": range(9), "z": 1}), 4), on="k"),
}


def assert_paired(frame, table):
    local = LinearRegression().fit(table[["x"]], table.y, table.w, table.lot)
    spread = LinearRegression().fit(frame[["x"]], frame.y, frame.w, frame.lot)
    assert_allclose([spread.coef_, spread.coef_se_], [local.coef_, local.coef_se_], rtol=1e-9)
    return local


@pytest.mark.parametrize(
    ("scheduler", "method", "reorder"),
    [
        *(("threads", method, name) for method in ("disk", "tasks") for name in REORDERINGS),
        (None, "p2p", "merge"),
    ],
)
def test_rows_stay_paired_after_reordering(client, reorder, scheduler, method):
    table = keyed_table()
    with dask.config.set({"scheduler": scheduler or client, "dataframe.shuffle.method": method}):
        frame = REORDERINGS[reorder](dd.from_pandas(table, npartitions=4))
        model = assert_paired(frame, table).fit(table[["x"]] + 0.01, table.y)
        held = batten.Holdout(frame[["x"]], frame.y).score(model).estimate
        rows = frame.assign(predicted=model.predict(frame)).compute()
    assert held == pytest.approx(batten.Holdout(table[["x"]], table.y).score(model).estimate)
    assert_allclose(rows.predicted, model.predict(rows))


@pytest.mark.parametrize(("scheduler", "method"), [("threads", "disk"), ("threads", "tasks"), (None, "p2p")])
def test_shuffled_rows_are_paired_or_refused(client, scheduler, method):
    table = keyed_table()
    line = LinearRegression().fit(table[["x"]], table.y)
    with dask.config.set({"scheduler": scheduler or client, "dataframe.shuffle.method": method}):
        whole = dd.from_pandas(table, npartitions=4)
        frame = REORDERINGS["merge"](whole)
        for X, y in [
            (frame[["x"]].to_dask_array(lengths=True), frame.y.to_dask_array(lengths=True)),
            (frame[["x"]], frame.y.values),
            (frame[["x"]], table.y.to_numpy()),
            (table[["x"]], frame.y),
            (frame[["x"]], whole.y),
            (frame[["x"]], whole.shuffle("lot").y),
            (frame[["x"]], frame.y.repartition(npartitions=2)),
        ]:
            for door in (LinearRegression().fit, LinearRegression().partial_fit, line.score, batten.Holdout):
                with pytest.raises(batten.InputError, match=r"no fixed order.*persist"):
                    door(X, y)
        kept = frame.persist()
        slopes = [
            LinearRegression().fit(kept[["x"]].values, kept.y.values).coef_[0],
            LinearRegression().partial_fit(frame[["x"]], frame.y).coef_[0],
            batten.fit({"x": frame.x, "y": frame.y}, "y", model="linear").coefficients["x"],
            batten.fit(frame[["x", "y"]], "y", model="linear").coefficients["x"],
        ]
        assert_allclose(slopes, line.coef_[0])
        assert line.score(frame[["x"]], frame.y) == pytest.approx(line.score(table[["x"]], table.y))


def test_indexes_of_separate_frames_must_agree():
    table = keyed_table()[::-1]
    with dask.config.set({"scheduler": "threads", "dataframe.shuffle.method": "tasks"}):
        ascending = dd.from_pandas(table[["x"]], npartitions=3)  # which sorts by the index
        single = dd.from_pandas(table, npartitions=1)
        for X, y in [
            (ascending, table.y),
            (ascending, dd.from_pandas(table.y, npartitions=3, sort=False)),
            (single.sort_values("x")[["x"]], single.y),
        ]:
            with pytest.raises(batten.InputError, match="same labels in another order"):
                LinearRegression().fit(X, y)
        found = LinearRegression().fit(ascending, dd.from_pandas(table.y, npartitions=5))
    assert_allclose(found.coef_, LinearRegression().fit(table[["x"]], table.y).coef_)


def test_groups_predict_beside_shuffled_rows():
    table = keyed_table()[["x", "y", "k"]]
    with quiet():
        fits = batten.fit(table, "y ~ x", by="k")
    with dask.config.set({"scheduler": "threads", "dataframe.shuffle.method": "disk"}):
        frame = dd.from_pandas(table, npartitions=3).shuffle("k")
        rows = frame.assign(predicted=fits.predict(frame)).compute()
    assert_allclose(rows.predicted, fits.predict(rows))


def test_a_frame_from_parquet_files(tmp_path):
    table = keyed_table()
    with dask.config.set(scheduler="threads"):
        dd.from_pandas(table, npartitions=6).to_parquet(tmp_path)
        frame = dd.read_parquet(tmp_path)
        assert_paired(frame[frame.k > 2], table[table.k > 2])
        model = assert_paired(frame, table)
        limits = model.predict_interval(frame, kind="prediction", sample_weight="w").compute()
    assert_allclose(limits, model.predict_interval(table, kind="prediction", sample_weight=table.w))


def test_assess_does_not_depend_on_the_partitioning(client):
    X, y, _ = sorted_and_correlated()
    model = PolynomialRegression(max_degree=4)
    assert batten.assess(model, lazy(X), lazy(y)).high == pytest.approx(
        batten.assess(model, X, y).high, rel=1e-9
    )


def test_every_model_predicts_lazily(client):
    X, y, _ = sorted_and_correlated()
    model = LocalRegression(0.3).fit(X[:, :1], y)
    mean, error = model.predict(lazy(X[:, :1]), return_std=True)
    limits, expected = model.predict_interval(lazy(X[:, :1]), 0.9), model.predict_interval(X[:, :1], 0.9)
    assert isinstance(mean, da.Array) and limits.shape == (6000, 2)
    assert_allclose(np.array(da.compute(mean, error)), model.predict(X[:, :1], True), atol=1e-10)
    model.fit(X[:, :1], -y)
    assert_allclose(limits.compute(), expected, atol=1e-9)


def test_bad_input_names_its_partition(client):
    X, y, _ = sorted_and_correlated()
    X[10, 1] = np.nan
    with pytest.raises(batten.InputError, match=r"partition 3.*row 3, column 1"):
        LinearRegression().fit(lazy(X), lazy(y))
    with pytest.raises(batten.InputError, match="6,000 rows"):
        LinearRegression().fit(lazy(X), y[:-1])
    with pytest.raises(batten.InputError, match="in memory"):
        LocalRegression().fit(lazy(X), lazy(y))


def test_the_command_line_uses_the_cluster(client, tmp_path):
    X, y, _ = sorted_and_correlated()
    table = pd.DataFrame({"a": X[:, 1], "site": np.repeat(["p", "q"], 3000), "y": np.where(y > 1, np.nan, y)})
    table[:2000].to_parquet(tmp_path / "1.parquet")
    table[2000:].to_csv(tmp_path / "2.csv", index=False)
    local, spread = (
        cli_json("fit", tmp_path, "--target", "y", *more)
        for more in ([], ["--scheduler", client.scheduler.address])
    )
    assert spread["coefficients"] == pytest.approx(local["coefficients"], rel=1e-9)
    assert spread["error"]["high"] == pytest.approx(local["error"]["high"], rel=1e-9)
    assert spread["rows_dropped"] == local["rows_dropped"] == (y > 1).sum()


def test_formulas_on_the_cluster(client):
    X, y, _ = sorted_and_correlated()
    table = pd.DataFrame({"a": X[:, 1], "site": np.tile(["p", "q"], 3000), "y": y})
    frame, formulas = dd.from_pandas(table, npartitions=3), ["y ~ log(a)", "y ~ s(a) + site"]
    spread, local = (batten.fit(rows, formulas[1]) for rows in (frame, table))
    assert_allclose(
        spread.predict(frame).compute(), local.predict(table), atol=5e-3
    )  # the knots follow a sample
    models = [batten.BattenRegressor(formula) for formula in formulas]
    spread, local = (batten.compare(models, rows, rows.y, cv=2).table for rows in (frame, table))
    assert_allclose(spread["estimate"], local["estimate"], rtol=0.01)


def test_a_killed_worker_changes_nothing(client, tmp_path):
    X, y, _ = sorted_and_correlated()
    workers, marker, killed = set(client.run(os.getpid).values()), tmp_path / "busy", []

    def stall_once(block, block_info=None):
        if block_info[0]["chunk-location"][0] == 5 and not marker.exists():
            (tmp_path / "pid").write_text(str(os.getpid()))
            (tmp_path / "pid").rename(marker)
            time.sleep(30)
        return block

    def kill():
        for _ in range(600):
            if marker.exists() and int(marker.read_text()) in workers:
                killed.append(int(marker.read_text()))
                return os.kill(killed[0], signal.SIGKILL)
            time.sleep(0.05)
        return None

    killer = threading.Thread(target=kill)
    killer.start()
    rows = da.from_array(X, chunks=(500, 2)).map_blocks(stall_once, meta=X[:0])
    survivor = PolynomialRegression().fit(rows, y)
    killer.join()
    assert killed
    assert_allclose(survivor.predict(X), PolynomialRegression().fit(X, y).predict(X), rtol=0, atol=1e-10)
