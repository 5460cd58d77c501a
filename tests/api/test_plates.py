"""`by` for a plate: its table, its methods, its layouts, and the stacks against fits made one at a time."""

import copy
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import batten
from batten.api import plates
from batten.errors import InputError
from tests.support import EXAMPLES, cli, cli_error, example, quiet

DOSES = np.array([0, 0.01, 0.03, 0.1, 0.3, 1, 3, 10])
PUROMYCIN = example("puromycin")


def plate(count, noise=4.0, seed=0):
    """Every other compound falls."""
    rng, dose = np.random.default_rng(seed), np.tile(DOSES, 3)
    share = 1 / (1 + (dose / 10 ** rng.uniform(-1, 0, (count, 1))) ** rng.uniform(0.8, 2, (count, 1)))
    y = rng.normal(100 * np.where(np.arange(count)[:, None] % 2, share, 1 - share), noise)
    names = np.repeat([f"c{i}" for i in range(count)], 24)
    return pl.DataFrame({"compound": names, "dose": np.tile(dose, count), "y": y.ravel()})


@pytest.mark.parametrize(
    "options",
    [
        {"curve": "4pl", "derive": "ec90=ec50*9^(1/abs(hill))"},
        {"curve": "4pl", "fixed": {"top": 100, "bottom": 0}, "weight": "w"},
        {"model": "linear"},
        {"formula": "y ~ dose"},
    ],
)
def test_the_stacks_agree_with_fits_made_one_at_a_time(options, monkeypatch):
    data = plate(16, 7.0).with_columns(w=1 + pl.col("dose") / 20)
    if "curve" not in options:
        data = data.with_columns(y=3 * pl.col("dose") + np.random.default_rng(0).normal(size=data.height))
    data = data.with_columns(data["y"].scatter(30, 900)).filter(pl.int_range(pl.len()) % 50 > 0)
    options = options | ({} if "formula" in options else {"features": "dose"})
    with quiet():
        fits = batten.fit(data, "y", by="compound", **options)
        fast = fits.to_frame("group")
        monkeypatch.setattr(plates, "_FEWEST_GROUPS", 100)
        plain = batten.fit(data, "y", by="compound", **options).to_frame("group")
    assert len(fits.models.figures(0.95)) >= 5 and plain["status"][1] != "ok"
    assert fast[:, :3].equals(plain[:, :3]) and set(fast.columns) == set(plain.columns)
    assert_allclose(fast[plain.columns[3:]].to_numpy(), plain[:, 3:].to_numpy(), rtol=1e-4, atol=1e-4)


def test_the_stacks_allow_for_uneven_scatter_as_each_fit_does(monkeypatch):
    rng, dose = np.random.default_rng(1), np.tile(np.linspace(1, 10, 60), 14)
    data = {"g": np.repeat(np.arange(14), 60), "dose": dose, "y": rng.normal(50 + dose, 0.02 * dose**2)}
    fits = batten.fit(data, "y", by="g", model="linear")
    fast, classical = (
        fits.to_frame("group"),
        batten.fit(data, "y", by="g", model="linear", covariance="classical"),
    )
    monkeypatch.setattr(plates, "_FEWEST_GROUPS", 100)
    plain = batten.fit(data, "y", by="g", model="linear").to_frame("group")
    assert_allclose(fast[:, 3:].to_numpy(), plain[:, 3:].to_numpy(), rtol=1e-7)
    widened = fast["dose_high"] > classical.to_frame("group")["dose_high"] + 1e-6
    assert sum(widened[int(level)] for level in fits.models.figures(0.95)) >= 2


def test_a_plate_is_a_mapping_like_any_other():
    fits = batten.fit(plate(12), "y", curve="4pl", by="compound")
    assert list(fits.models)[:2] == ["c0", "c1"] and "c3" in fits.models and fits.models.get("x") is None
    table = fits.to_frame("group")
    assert_allclose(fits.derive("2*ec50")["estimate"], 2 * table["ec50"], rtol=1e-6)
    assert_allclose(copy.deepcopy(fits).to_frame("group")["ec50_low"], table["ec50_low"], rtol=1e-4)
    assert (
        pickle.loads(pickle.dumps(plates.Plate({"c0": 24}, {}, [], fits.models.get, None)))["c0"].kind
        == "curve"
    )


def test_bad_wells_stop_nothing(tmp_path):
    data = plate(12).with_columns(pl.col("y").cast(pl.String))
    data = data.with_columns(data["y"].scatter(5, "OVRFLW"), data["dose"].scatter(30, -1))
    extra = pl.DataFrame({"compound": ["=lone"], "dose": [1.0], "y": ["3"]})
    pl.concat([data, extra]).write_csv(path := tmp_path / "d.csv")
    files = ["--table", tmp_path / "t.csv", "--plot", tmp_path / "p.svg"]
    printed = cli("fit", path, "--target", "y", "--curve", "4pl", "--by", "compound", *files)
    table = pl.read_csv(tmp_path / "t.csv")
    assert table.columns[:6] == ["compound", "rows", "status", "top", "top_low", "top_high"]
    assert (table["status"] == "ok").sum() == 11 and table["rows"].to_list() == [23, *[24] * 11, 1]
    assert "x ≥ 0" in table["status"][1] and table["compound"][-1] == "'=lone"
    assert "OVRFLW" in printed.stderr and "Groups, with 95% intervals" in printed.stdout
    assert ">c11</text>" in (tmp_path / "p.svg").read_text()


def test_outputs_replace_no_data(tmp_path):
    fit = ["fit", EXAMPLES / "dnase.csv", "--target", "density", "--curve", "4pl"]
    PUROMYCIN.write_csv(other := tmp_path / "other.csv")
    assert "not a table of estimates" in cli_error(*fit, "--table", other)
    assert "ends in one of" in cli_error(*fit, "--plot", tmp_path / "p.doc")
    for _ in range(2):
        cli(*fit, "--table", tmp_path / "t.csv", "--plot", tmp_path / "p.pdf")
    assert (tmp_path / "p.pdf").read_bytes().startswith(b"%PDF") and pl.read_csv(
        tmp_path / "t.csv"
    ).height == 4


def test_every_method_for_new_rows_goes_to_the_rows_group():
    fits = batten.fit(PUROMYCIN, "rate", curve="michaelis-menten", by="state")
    new = pd.DataFrame({"state": ["untreated", "treated"], "concentration": [0.2, 0.5], "rate": [100.0, 150]})
    asked = [
        lambda fit, rows: fit.predict_interval(rows, 0.9, "prediction", sample_weight=np.full(len(rows), 2)),
        lambda fit, rows: np.column_stack(fit.predict(rows, return_std=True)),
        lambda fit, rows: fit.gradient(rows),
        lambda fit, rows: fit.extrapolating(rows),
        lambda fit, rows: fit.explain(rows)["concentration"],
        lambda fit, rows: fit.to_frame("row", rows)["residual"].to_numpy(),
        lambda fit, rows: fit.invert(rows if fit is fits else rows["rate"])["lower"],
        lambda fit, rows: fit.inverse_predict(rows if fit is fits else rows["rate"], True)[1],
    ]
    for ask in asked:
        each = [ask(fits.models[level], new[i : i + 1]) for i, level in enumerate(new["state"])]
        assert_allclose(ask(fits, new), np.concatenate(each))
    assert fits.invert(100)["state"].tolist() == ["treated", "untreated"]
    with pytest.warns(batten.BattenWarning, match="other has no model"):
        assert np.isnan(fits.predict_interval(new.assign(state=["other", "treated"]))[0]).all()


def test_the_groups_chances_line_up():
    x = np.tile(np.arange(20.0), 2)
    data = {"g": np.repeat(["a", "b"], 20), "x": x, "y": np.where(x % 3 == 0, np.repeat(["p", "r"], 20), "q")}
    chances = batten.fit(data, "y ~ x", by="g").predict_proba(data)
    assert_allclose(chances.sum(axis=1), 1)
    assert not chances[:20, 2].any() and not chances[20:, 0].any()


LAYOUTS = {
    "numbered": (["dose", "A_1", "A_2", "A_3", "B_1", "B_2", "B_3"], {}),
    "prism": (["dose", "A:Y1", "A:Y2", "A:Y3", "B:Y1", "B:Y2", "B:Y3"], {"target": "A:Y1..B:Y3"}),
    "repeated": (["dose", "A", "A", "A", "B", "B", "B"], {}),
    "repeated and named": (["dose", "A", "A", "A", "B", "B", "B"], {"target": "A,B"}),
    "as pandas repeats": (["dose", "A", "A.1", "A.2", "B", "B.1", "B.2"], {}),
    "blank": (["dose", "A", "", "", "B", "", ""], {"by": "drug"}),
    "doses": (["drug", *map(str, DOSES)], {}),
    "units": (["drug", "0", "0.01 uM", "30 nM", "100 nM", "300 nM", "1 uM", "3 uM", "10 uM"], {}),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_wide_tables_need_no_reshaping(layout, tmp_path):
    long, (heads, options) = plate(2), LAYOUTS[layout]
    y = long["y"].to_numpy().reshape(6, 8)
    rows = np.c_[DOSES, y.T] if heads[0] == "dose" else np.c_[np.repeat(["A", "B"], 3), y]
    (path := tmp_path / "d.csv").write_text("\n".join(",".join(map(str, row)) for row in [heads, *rows]))
    table = batten.fit(path, curve="4pl", **options).to_frame("group")
    assert table[:, 0].to_list() == ["A", "B"]
    assert_allclose(
        table["ec50"], batten.fit(long, "y", curve="4pl", by="compound").to_frame("group")["ec50"]
    )
    joint = batten.fit(path, curve="4pl", shared="top,bottom", target=options.get("target", ""))
    assert joint.coefficients["ec50[B]"] == pytest.approx(table["ec50"][1], rel=0.2)


def test_replicates_of_one_curve():
    y = plate(1)["y"].to_numpy().reshape(3, 8)
    wide = {"dose": DOSES, "y1": y[0], "y2": y[1], "y3": y[2]}
    expected = batten.fit(plate(1), "y", curve="4pl", features="dose").equation()
    for target in ("y*", ["y1", "y2", "y3"], ""):
        assert batten.fit(wide, target, curve="4pl").equation() == expected
    with pytest.raises(InputError, match="Name the column"):
        batten.fit(example("dnase"), curve="4pl")


@pytest.mark.parametrize("names", [("Drug 1", "Drug 2"), ("GSK104", "GSK217")])
def test_numbered_compounds_are_no_replicates(names):
    y = plate(2)["y"].to_numpy().reshape(6, 8)
    assert tuple(batten.fit({"dose": DOSES, names[0]: y[0], names[1]: y[3]}, curve="4pl").models) == names


def test_plots_of_groups_and_of_known_errors():
    fits = batten.fit(plate(3), "y", curve="4pl", by="compound")
    grid, together = fits.plot(), fits.plot(together=True)
    assert [ax.get_title("left") for ax in grid] == ["c0", "c1", "c2"] and grid[0].get_xscale() == "symlog"
    assert len({line.get_color() for line in together.lines}) == 3
    ax = batten.fit(plate(1), "y", curve="4pl", features="dose", sigma=4).plot()
    assert_allclose(np.ptp(ax.containers[0][2][0].get_segments(), axis=1)[:, 1], 8)
    assert ax.child_axes[0].get_ylabel() == "residual / σ"


def test_an_open_band_does_not_stretch_its_panel():
    dose, noise = np.tile(DOSES, 3), np.random.default_rng(3).normal(0, 4, 24)
    with quiet():
        low, high = (
            batten.fit({"dose": dose, "y": 100 - 3 * dose**0.7 + noise}, "y", curve="4pl").plot().get_ylim()
        )
    assert 0 < low < high < 200
