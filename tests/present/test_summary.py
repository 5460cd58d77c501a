"""The summary answers first, and the details have the rest."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import batten
from tests.support import EXAMPLES, cli, cli_json, quiet


def words(text):
    return " ".join(str(text).split())


@pytest.mark.parametrize(
    ("name", "target"), [("trees", "volume_ft3"), ("cars", "distance_ft"), ("reaction", "yield")]
)
def test_a_typical_fit_takes_one_screen(name, target):
    lines = cli("fit", EXAMPLES / f"{name}.csv", "--target", target).stdout.splitlines()
    assert len(lines) <= 25
    assert max(map(len, lines)) <= 80
    assert [line for line in lines if line in ("Equation", "Error on new rows", "Coefficients")] == [
        "Equation",
        "Error on new rows",
        "Coefficients",
    ]
    assert lines[-1].startswith("--details")


def test_the_details_and_the_json_have_the_rest():
    fit = batten.fit(EXAMPLES / "trees.csv", "volume_ft3")
    brief, full = fit.summary(), fit.summary(details=True)
    for part in ("Kinds of model", "log-likelihood", "nested", "Confidence bands"):
        assert part in words(full) and part not in words(brief)
    assert (brief.terms == full.terms).all() and brief.statistics == full.statistics
    found = fit.to_dict()
    assert found["statistics"]["aic"] == full.statistics["aic"]
    assert found["remarks"] and all(remark in words(full) for remark in found["remarks"])


def test_the_cost_of_a_shorter_model_is_stated():
    fit = batten.fit(EXAMPLES / "dnase.csv", "density")
    errors = fit.candidates["error"]
    own, least = errors[fit.candidates["chosen"]][0], errors.min()
    assert own > 1.1 * least
    assert f"{own / least - 1:.0%} greater" in words(fit) and f"({own:.3g} against {least:.3g})" in words(fit)


def test_a_fault_is_named_once():
    x = np.arange(120.0)
    with quiet():
        fit = batten.fit(
            {"year": 1900 + x, "y": x + 9 * np.sin(x / 4)}, "y", degree=1, covariance="classical"
        )
    assert words(fit).count("are autocorrelated") == 1


def test_odds_and_rate_ratios():
    """R: exp(cbind(coef(m), confint.default(m))) for glm(died ~ sex + log2(dose), binomial, weights = moths)."""
    command = "fit", EXAMPLES / "budworm.csv", "--formula", "died ~ sex + log2(dose)", "--weight", "moths"
    found = cli_json(*command, "--loss", "binomial")["ratios"]
    assert found["kind"] == "odds ratio"
    assert_allclose(list(found["terms"]["sex[male]"].values()), [3.0064000, 1.4968082, 6.0384764], rtol=1e-5)
    assert "odds ratio" in cli(*command, "--loss", "binomial").stdout
    counts = {"g": ["a", "b"] * 6, "n": [2, 6, 3, 5, 1, 7, 2, 6, 3, 5, 1, 7]}
    fit = batten.fit(counts, "n ~ g", loss="poisson")
    assert "rate ratio" in repr(fit) and fit.to_dict()["ratios"]["terms"]["g[b]"][
        "estimate"
    ] == pytest.approx(3)
    assert "ratios" not in batten.fit(counts, "n ~ g").to_dict()


def test_a_laws_rounding_is_told_once():
    fit = batten.fit(EXAMPLES / "trees.csv", "volume_ft3")
    assert [words(fit.summary(details=full)).count("Rounded, as") for full in (False, True)] == [1, 1]


def test_many_levels_are_listed_once():
    rng, site = np.random.default_rng(0), np.tile([f"site_{k}" for k in range(12)], 4)
    fit = batten.fit(
        {"site": site, "x": rng.normal(size=48), "y": rng.normal(np.arange(48) % 12)}, "y ~ site + x"
    )
    assert " + site[…] " in words(fit) and words(fit).count("site[site_7]") == 1
    assert words(fit.equation()) in words(fit.summary(details=True))


def test_groups_have_one_table_and_it_comes_first(tmp_path, no_pictures):
    fits = batten.fit(
        EXAMPLES / "mustard.csv", "dry_matter", curve="4pl", by="herbicide", report=tmp_path / "r.html"
    )
    lines = str(fits.summary()).splitlines()
    assert lines[2].startswith("Groups") and "Coefficients" not in lines and max(map(len, lines)) <= 80
    head = (tmp_path / "r.html").read_text().partition("<article>")[0]
    assert head.count("<table>") == 1 and "ec50" in head and "error on new rows" in head


def test_blanked_inputs_do_not_make_a_saved_model_look_designed(tmp_path):
    rng, g = np.random.default_rng(0), np.tile(["a", "b", "c"], 15)
    data = {"g": g, "idle": rng.normal(size=45), "y": rng.normal(5 * (g == "a"))}
    fit = batten.fit(data, "y", model="equation", cv=2, save=tmp_path / "m", rows=True)
    assert batten.load(tmp_path / "m").to_dict().keys() == fit.to_dict().keys()


X = np.arange(1.0, 11)


@pytest.mark.parametrize(
    ("y", "equation"), [(12 / X, "12*x^(-1)"), (np.log(X), "log(x)"), (X**2, "x^2"), (2 * X + 1, "1 + 2*x")]
)
def test_an_exact_table_shows_no_rounding(y, equation):
    fit = batten.fit({"x": X, "y": y}, "y")
    text = words(fit.summary())
    assert fit.equation() == f"y = {equation}"
    assert "fits every row exactly" in text and "e-" not in text and "std. error" not in text


def test_slightly_uneven_noise_is_left_to_the_details():
    x = np.linspace(1, 10, 600)
    fit = batten.fit({"x": x, "y": x + np.random.default_rng(0).normal(0, 0.3 + 0.1 * x)}, "y ~ x")
    assert "The noise grows" in words(fit.summary(details=True)) and "The noise grows" not in words(
        fit.summary()
    )
