"""Tables as studies lay them out: numbered subjects, nested factors, gaps, sorted rows and lone extremes."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import batten
from batten.answers.residual_tests import _squares_without
from batten.linear.series import is_sorted_by_target
from tests.support import quiet


def said(fit):
    return " ".join(str(fit.summary()).split())


def study(name="Subject"):
    rng, subject, time = np.random.default_rng(0), np.repeat(np.arange(1, 9), 6), np.tile(np.arange(6.0), 8)
    y = 10 + 3 * rng.normal(size=9)[subject] + time + 0.3 * rng.normal(size=48)
    return pd.DataFrame({name: subject, "time": time, "y": y})


def notes(fit):
    return " ".join(fit.provenance["notes"])


@pytest.mark.parametrize("name", ["Subject", "patient_id", "block", "Batch No."])
def test_numbered_labels_fit_as_their_names_would(name):
    frame = study(name)
    with quiet():
        numbered, worded = (
            batten.fit(frame, "y"),
            batten.fit(frame.assign(**{name: "s" + frame[name].astype(str)}), "y"),
        )
    assert f"{name}[2]" in numbered.coefficients and "used as a category" in notes(numbered)
    assert_allclose(list(numbered.coefficients.values()), list(worded.coefficients.values()))


def test_a_named_model_or_input_keeps_the_number():
    with quiet():
        line, named = (
            batten.fit(study(), "y", model="linear"),
            batten.fit(study(), "y", features=["Subject", "time"]),
        )
    assert "Subject" in line.coefficients and "is used as a number" in notes(line)
    assert not notes(named) and np.isfinite(named.predict({"Subject": [2.5], "time": [1]})).all()


def test_an_identifier_with_repeats_is_left_out_but_a_measurement_stays():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"ID": rng.integers(100, size=40), "batch": rng.integers(200, size=40)})
    with quiet():
        fit = batten.fit(frame.assign(y=frame.batch + rng.normal(size=40)), "y")
    assert fit.to_dict()["features"] == ["batch"] and "ID was left out" in notes(fit)


def test_an_input_within_a_category_brings_a_warning():
    frame = study().assign(treated=lambda rows: rows.Subject > 4)
    with pytest.warns(batten.BattenWarning, match="'treated' never varies within a level of 'Subject'"):
        batten.fit(frame, "y")
    with quiet():
        assert "never varies" not in said(batten.fit(frame, "y", group="Subject"))


def test_what_the_gaps_cost_is_said():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"x": rng.normal(size=60), "idle": rng.normal(size=60), "kind": ["car", "bus", "van"] * 20}
    )
    frame["y"] = frame.x + (frame.kind == "bus") + 0.1 * rng.normal(size=60)
    frame.loc[frame.kind == "van", "idle"] = np.nan
    with quiet():
        text = notes(batten.fit(frame, "y", model="linear"))
        assert "no row whose kind is 'van'" in text
        assert "'idle' cost no rows" in notes(batten.fit(frame, "y", gaps="drop"))


def test_rows_sorted_by_the_target_are_no_series():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=150)})
    fit = batten.fit(frame.assign(y=frame.x + rng.normal(size=150)).sort_values("y"), "y", model="linear")
    assert "autocorrelated" not in said(fit)
    t = np.arange(50.0)
    assert not is_sorted_by_target(t[:, None], t**2)


def test_a_season_may_grow_with_the_level():
    rng, t = np.random.default_rng(0), np.arange(120) / 12
    y = 100 * np.exp(0.15 * t + 0.2 * np.sin(2 * np.pi * t) + 0.02 * rng.normal(size=120))
    frame = pd.DataFrame({"date": pd.date_range("2000-01-01", periods=120, freq="MS"), "y": y})
    fit = batten.fit(frame, "y")
    assert fit.coefficients["date"] == pytest.approx(0.15, abs=0.003)
    assert np.std(np.log(fit.predict(frame) / y)) < 0.022


def test_a_trend_names_what_it_holds_fixed():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"year": np.arange(1990, 2020), "price": rng.normal(size=30)})
    fit = batten.fit(frame.assign(y=frame.year + frame.price + rng.normal(size=30)), "y ~ year + price")
    assert "With price held fixed, y rises" in said(fit)


def test_standards_read_back_through_a_steep_curve():
    x = np.array([0.25, 0.5, 0.75, 1, 1.25, 2, 3, 4, 5, 6, 8])
    y = 5.5 * np.exp(-5.8 * x) + 1.7 * np.exp(-0.66 * x)
    with quiet():
        fit = batten.fit({"x": x, "y": y * (1 + 1e-4 * (-1) ** np.arange(11))}, "y", curve="two-exponentials")
    assert_allclose([standard.found for standard in fit.recovery().standards], x, rtol=0.01)
    limits = fit.detection_limits()
    assert limits.decision < limits.detection <= limits.quantification


def test_a_peak_that_may_be_a_plateau():
    dose, noise = np.repeat([0.5, 1, 2], 10), np.random.default_rng(0).normal(size=30)
    level, peak = (
        batten.fit({"dose": dose, "y": np.repeat(means, 10) + noise}, "y ~ poly(dose, degree=2)")
        for means in ([10, 19, 24], [10, 19, 8])
    )
    assert level.optimum().flat == ("dose",) and "true maximum" not in str(level.optimum())
    assert peak.optimum().flat == () and "true maximum" in str(peak.optimum())


def test_one_category_gives_its_means():
    kind = np.repeat(["a", "b"], 80)
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"kind": kind, "y": rng.gamma(1.5, np.where(kind == "a", 3, 9))})
    with quiet():
        fit = batten.fit(frame, "y", model="equation")
    assert fit.intercept == pytest.approx(frame.y[:80].mean()) and "exp" not in fit.equation()


def test_a_fold_that_decides_the_error_is_named():
    x = np.r_[np.linspace(0, 1, 30), 3]
    y = np.sin(4 * x) + 0.05 * np.random.default_rng(0).normal(size=31)
    with quiet():
        fit = batten.fit({"x": x, "y": y}, "y", degree=2, cv=5)
        assert fit.error.estimate > 3 and "One of the 5 folds decides" in said(fit)


def test_a_polynomial_through_lone_rows_does_not_win():
    body = np.r_[np.geomspace(0.1, 500, 23), 2547, 6654, 9400, 11700]
    brain = np.polyval([8.16e-12, -1.651e-7, 7.4825e-4, 0.768, 130.6], body)
    brain *= np.exp(np.random.default_rng(0).normal(size=27) * np.where(body < 1000, 0.5, 0.01))
    with quiet():
        fit = batten.fit({"body": body, "brain": np.abs(brain)}, "brain")
    assert fit.predict({"body": np.linspace(1, 11700, 200)}).min() > -300


def test_squares_without_a_row_under_a_penalty():
    rng = np.random.default_rng(0)
    Z, y, penalty = rng.normal(size=(12, 8)), rng.normal(size=12), 0.7 * np.eye(8)
    Q = Z @ np.linalg.cholesky(np.linalg.inv(Z.T @ Z + penalty))

    def refitted(row):
        A, b = np.delete(Z, row, 0), np.delete(y, row)
        return np.sum(np.square(b - A @ np.linalg.solve(A.T @ A + penalty, A.T @ b)))

    found = _squares_without(y - Q @ (y @ Q), Q, 1 - np.square(Q).sum(axis=1), np.arange(12))
    assert_allclose(found, [refitted(row) for row in range(12)])


def test_rows_set_aside_are_named_by_their_lines(tmp_path):
    x = np.arange(20.0)
    y = np.where(x == 7, 90, x + 0.1 * np.sin(5 * x))
    pd.DataFrame({"x": x, "y": y}).to_csv(tmp_path / "rows.csv", index=False)
    fit = batten.fit(tmp_path / "rows.csv", "y ~ x", loss="robust")
    assert "1 of 20: line 9" in said(fit) and fit.to_dict()["set_aside"] == [7]


@pytest.mark.parametrize("size", [8, 400])
@pytest.mark.parametrize("arms", [["1st", "2nd", "3rd", "4th", "Crew"], ["Crew", "1st", "2nd", "3rd", "4th"]])
def test_a_word_among_labels_that_start_with_digits_is_data(arms, size, tmp_path):
    rng, n = np.random.default_rng(0), 5 * size
    frame = pd.DataFrame(
        {"arm": np.repeat(arms, size), "sex": rng.choice(["F", "M"], n), "y": rng.choice(["no", "yes"], n)}
    )
    (tmp_path / "rows.csv").write_text(frame.to_csv(index=False) + "Source: the ship's lists\n")
    with quiet():
        fit = batten.fit(tmp_path / "rows.csv", "y ~ arm + sex")
    assert fit.provenance["rows"] == n and "arm[Crew]" in fit.coefficients and f"line {n + 2}" in notes(fit)


def test_column_numbers_and_closing_statistics_are_no_data(tmp_path):
    x = np.arange(1, 21)
    y = np.round(3 + 2 * x + 0.2 * np.sin(7 * x), 2)
    rows = "".join(f"S{a},{a},{b}\n" for a, b in zip(x, y, strict=True))
    closing = f"Mean,10.5,{y.mean():.2f}\nSD,5.92,{y.std(ddof=1):.2f}\nCV%,56.3,49.0\nn,20,20\n"
    (tmp_path / "rows.csv").write_text("sample,x,y\n(1),(2),(3)\n" + rows + closing)
    fit = batten.fit(tmp_path / "rows.csv", "y ~ x")
    assert fit.provenance["rows"] == 20 and fit.coefficients["x"] == pytest.approx(np.polyfit(x, y, 1)[0])


def test_a_level_named_like_a_statistic_stays(tmp_path):
    rows = "".join(
        f"{state},{j},{2 * j + j % 3}\n" for j, state in enumerate(["WA", "OR", "ND", "MN", "TX", "SD"])
    )
    (tmp_path / "rows.csv").write_text("state,x,y\n" + rows.replace("SD", "SE") + "N,9,20\n")
    assert batten.fit(tmp_path / "rows.csv", "y ~ x").provenance["rows"] == 7


def test_a_tally_gives_the_error_of_its_cases():
    tally = pd.DataFrame({"site": list("aabbcc"), "y": ["no", "yes"] * 3, "n": [90, 10, 30, 70, 55, 45]})
    with quiet():
        counted = batten.fit(tally, "y ~ site", weight="n")
        single = batten.fit(tally.loc[tally.index.repeat(tally.n)], "y ~ site")
        assert (
            counted.error.estimate == pytest.approx(single.error.estimate) and counted.error.estimate < 0.35
        )


def test_classes_as_numbers_get_a_hint():
    x = np.random.default_rng(0).normal(size=60)
    with quiet():
        fit = batten.fit({"x": x, "y": np.digitize(x, [-0.5, 0.5])}, "y")
    assert 'model="classifier"' in notes(fit)


def test_a_robust_search_finds_a_power_law():
    rng = np.random.default_rng(0)
    x = 10 ** rng.uniform(-2, 3, 80)
    y = 8 * x**0.75 * np.exp(0.3 * rng.normal(size=80)) * np.where(np.arange(80) < 4, 100, 1)
    fit = batten.fit({"x": x, "y": y}, "y", loss="robust")
    powers = np.diff(np.log10(fit.predict({"x": [0.1, 1, 10, 100]})))
    assert powers == pytest.approx([0.75] * 3, abs=0.03) and np.ptp(powers) < 1e-9
    assert fit.predict({"x": [1.0]}) == pytest.approx(8, rel=0.1)


def test_monthly_counts_keep_their_season():
    t, months = np.arange(96) / 12, pd.Series(pd.period_range("2010-01", periods=96, freq="M"))
    mean = 40 * np.exp(0.1 * t + 0.4 * np.sin(2 * np.pi * t))
    frame = pd.DataFrame({"month": months, "y": np.random.default_rng(0).poisson(mean)})
    misses = np.log(batten.fit(frame, "y", loss="poisson").predict(frame) / mean)
    assert misses.std() < 0.08  # a bare trend gives 0.28
