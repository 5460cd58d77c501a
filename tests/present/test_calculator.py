"""The report's calculator, in Chromium, and with --full in Firefox too."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import batten
from tests.support import example

pytestmark = [
    pytest.mark.filterwarnings("ignore::batten.BattenWarning"),
    pytest.mark.usefixtures("no_pictures"),
]

ENTER = """(rows, part) => rows.map(row => {
    const root = document.querySelector(part), texts = css => [...root.querySelectorAll(css)].map(e => e.textContent);
    for (const label of root.querySelectorAll("label")) {
        label.control.value = row[label.textContent];
        if (label.control.type === "text") label.control.dispatchEvent(new Event("input"));
    }
    root.dispatchEvent(new Event("input", {bubbles: true}));
    return {value: texts("output b"), prediction: texts(".prediction data"), confidence: texts(".confidence data"),
        limits: texts(".limits data"), flag: texts(".flag")[0], message: texts(".message").join("")};
})"""


@pytest.fixture(params=["chromium", "gecko"])
def page(request):
    return request.getfixturevalue(request.param)


def table(n, seed, spread=1.0):
    rng = np.random.default_rng(seed)
    a, b, site = 5 + spread * rng.uniform(-3, 3, n), rng.normal(size=n) * spread, rng.choice(["n", "s"], n)
    day = np.datetime64("2020-01-01") + (500 * spread * rng.uniform(-1, 1, n)).astype(int)
    y = np.exp(a / 4 + np.sin(b) + (site == "s") / 2 + rng.normal(size=n) / 10)
    return pl.DataFrame({"a": a, "b": b + a, "site": site, "day": day, "y": y})


def with_targets(rows):
    rng, (a, b, y) = np.random.default_rng(2), rows["a", "b", "y"].to_numpy().T
    return rows.with_columns(
        even=a + b + rng.normal(size=len(a)),
        power=a**2 + rng.normal(size=len(a)),
        n=rng.poisson(y),
        amount=y * rng.poisson(1, len(a)),
        high=np.log(y) + rng.normal(size=len(a)) / 2 > 1.5,
        w=1 / a**2,
        lot=np.arange(len(a)) % 9,
        gappy=pl.when(pl.col("y") < np.quantile(y, 0.8)).then("b"),
    )


def entered(page, frame, part="#calculator1 .forward"):
    """Each part of the answer for each row, as numbers where it holds them."""
    found, columns = page.run(ENTER, frame.cast(pl.String).to_dicts(), part), {}
    for key in found[0]:
        texts = [own[key] for own in found]
        try:
            columns[key] = np.char.replace(np.array(texts, str), "∞", "inf").astype(float)
        except ValueError:
            columns[key] = np.array(texts, object)
    return columns


INPUTS = {"features": ["a", "b", "site"]}
MODELS = {
    "plane": {"target": "even ~ a + b"},
    "polynomial": {"target": "y", "degree": 3, **INPUTS},
    "splines": {"target": "log(y) ~ s(a) + s(b) + site + harmonic(day, period=365)"},
    "uneven scatter": {"target": "y ~ a + b"},
    "curve": {"target": "y", "curve": "k*exp(r*a) + c*b"},
    "search": {"target": "y", **INPUTS},
    "short equation": {"target": "power", "features": ["a", "b"]},
    "gaps": {"target": "y", "features": ["a", "gappy"]},
    "average": {"target": "y", "prefer": "accurate", **INPUTS},
    "weights": {"target": "even ~ a + b", "weight": "w"},
    "known errors": {"target": "even ~ a + b", "sigma": "y"},
    "clusters": {"target": "even ~ a + b", "group": "lot"},
    "series": {"target": "even ~ a + day", "covariance": "HAC"},
    "robust": {"target": "even ~ a + b", "loss": "robust"},
    "quantile": {"target": "y ~ a + b", "quantile": 0.8},
    "minimax": {"target": "y ~ a + b", "loss": "minimax"},
    "poisson": {"target": "n ~ a + b + site", "loss": "poisson"},
    "negative binomial": {"target": "n ~ a + b", "loss": "negative-binomial"},
    "gamma": {"target": "y ~ a + b", "loss": "gamma"},
    "tweedie": {"target": "amount ~ a + b", "loss": "tweedie"},
    "local without rows": {"target": "y", "features": ["a", "site"], "span": 0.8},
    "local": {"target": "y", "model": "local", **INPUTS},
    "local, narrow": {"target": "y", "features": ["a", "b"], "span": 0.12, "degree": 2, "group": "lot"},
    "local, robust": {"target": "y", "features": ["a", "b"], "bandwidth": 1.0, "robust": 2, "weight": "w"},
    "local counts": {"target": "n", "features": ["a", "b"], "span": 0.7, "loss": "poisson"},
}


@pytest.mark.parametrize("name", MODELS)
def test_the_numbers_are_pythons(page, name, tmp_path):
    rows, new = with_targets(table(90, 0)), with_targets(table(12, 1, 1.1)).drop_nulls()
    fit = batten.fit(
        rows,
        cv=2,
        report=tmp_path / "r.html",
        rows=name not in ("uneven scatter", "clusters", "local without rows"),
        **MODELS[name],
    )
    page.open(tmp_path / "r.html")
    found, slack = entered(page, new), 5e-3 * (name == "local without rows")
    assert_allclose(found["value"][:, 0], fit.predict(new), 5e-6, slack)
    for kind in {"prediction", "confidence"} - {
        {"quantile": "prediction", "minimax": "confidence"}.get(name)
    }:
        assert_allclose(
            found[kind], fit.predict_interval(new.drop("w", "y"), kind=kind), 6e-6, slack, err_msg=kind
        )


def test_a_blank_is_filled_as_predict_fills_it(page, tmp_path):
    rows = table(150, 0).drop("day")
    rows = rows.with_columns(
        pl.when(pl.int_range(150) % k > 0).then(name) for k, name in ((4, "b"), (7, "site"))
    )
    fit = batten.fit(rows, "y", model="equation", cv=2, report=tmp_path / "r.html")
    page.open(tmp_path / "r.html")
    found = entered(page, rows[:30].cast(pl.String).fill_null(""))
    assert_allclose(found["value"][:, 0], fit.predict(rows[:30]), rtol=5e-6)
    assert_allclose(found["prediction"], fit.predict_interval(rows[:30], kind="prediction"), rtol=6e-6)


@pytest.mark.parametrize(
    ("count", "settings"),
    [(2, {"alpha": 1.0}), (3, {"alpha": 1.0}), (2, {"span": 1.0, "loss": "binomial"})],
)
def test_classes_and_their_probabilities(page, count, settings, tmp_path):
    iris = example("iris").tail(50 * count)
    fit = batten.fit(iris, "species", degree=1, cv=2, report=tmp_path / "r.html", **settings)
    page.open(tmp_path / "r.html")
    found = entered(page, iris[::5])
    assert (found["value"][:, 0] == fit.predict(iris[::5])).all()
    assert_allclose(found["value"][:, 1:].astype(float), fit.predict_proba(iris[::5]), atol=5.1e-5)
    if count == 2:
        assert_allclose(found["confidence"], fit.predict_interval(iris[::5]), atol=5.1e-5)


def test_extrapolations_are_flagged_as_python_flags_them(page, tmp_path):
    rows, new = table(90, 0), table(60, 1, 1.3)
    fit = batten.fit(rows, "y ~ a + b", cv=2, report=tmp_path / "r.html")
    page.open(tmp_path / "r.html")
    assert ((entered(page, new)["flag"] != "") == fit.extrapolating(new)).all()
    assert (entered(page, rows)["flag"] == "").all()


@pytest.mark.parametrize("settings", [{"curve": "4pl"}, {}, {"degree": 2, "weight": "w"}], ids=str)
def test_a_reading_gives_the_concentration_with_its_limits(page, settings, tmp_path):
    standards = example("dnase").with_columns(w=1 / (1 + pl.col("concentration")))
    fit = batten.fit(standards, "density", features="concentration", report=tmp_path / "r.html", **settings)
    page.open(tmp_path / "r.html")
    readings = [0.15, 0.5, 0.9, 1.5]
    found, expected = entered(page, pl.DataFrame({"density": readings}), ".reverse"), fit.invert(readings)
    assert_allclose(found["value"][:, 0], expected.estimate, rtol=6e-6)
    assert_allclose(found["limits"], np.c_[expected.lower, expected.upper], rtol=6e-6)
    assert "nowhere" in entered(page, pl.DataFrame({"density": [9]}), ".reverse")["flag"][0]


def typed(page, text):
    found = {key: own[0] for key, own in entered(page, pl.DataFrame({"x": [text]})).items()}
    return found["message"] or found["value"][0]


def test_numbers_are_read_as_they_were_meant(page, tmp_path):
    x = np.array([1 / 3, 1, 2, 3, 2000 / 3])
    batten.fit({"x": x, "y": x}, "y ~ x", report=tmp_path / "r.html")
    page.open(tmp_path / "r.html")
    meant = {
        "0,5": 0.5,
        " 12 ": 12,
        "1.234,5": 1234.5,
        "1,234.5": 1234.5,
        "1 234": 1234,
        "\u22122e1": -20,
        "1.234": 1.234,
    }
    assert {text: typed(page, text) for text in meant} == meant
    assert (
        "12o5" in typed(page, "12o5")
        and "not a number" in typed(page, "1,2,3")
        and "value" in typed(page, "")
    )
    assert "could be either" in typed(page, "1,234")
    ends = page.run("() => [...document.querySelectorAll('.track small')].map(end => end.textContent)")
    flags = entered(page, pl.DataFrame({"x": [*ends, "0.33"]}))["flag"]
    assert ends == ["0.333333", "666.667"] and [flag != "" for flag in flags] == [False, False, True]


def test_a_decimal_comma_locale(chromium, tmp_path):
    batten.fit({"x": [0, 1, 2, 3], "y": [0, 1, 2, 3]}, "y ~ x", report=tmp_path / "r.html")
    chromium.ask("Emulation.setLocaleOverride", locale="de-DE")
    try:
        chromium.open(tmp_path / "r.html")
        assert [typed(chromium, text) for text in ("0,5", "1,234", "0.5")] == [0.5, 1.234, 0.5]
    finally:
        chromium.ask("Emulation.setLocaleOverride")


def test_one_click_tries_the_best_setting(page, tmp_path):
    fit = batten.fit(example("reaction"), "yield", degree=2, report=tmp_path / "r.html")
    page.open(tmp_path / "r.html")
    found = page.run("""() => {
        document.querySelector("button.best").click();
        return [...document.querySelectorAll(".forward [type=text], output b")].map(e => e.value ?? e.textContent);
    }""")
    assert_allclose(np.array(found, float), [*fit.optimum().at.values(), fit.optimum().value], rtol=5e-6)


def test_a_slider_shows_its_value_and_moves_its_own_group(page, tmp_path):
    fits = batten.fit(
        example("whiteside"), "gas", model="linear", by="insulation", report=tmp_path / "r.html"
    )
    page.open(tmp_path / "r.html")
    slide = """position => {
        const root = document.getElementById("calculator2"), slider = root.querySelector("[type=range]");
        slider.value = position;
        slider.dispatchEvent(new Event("input", {bubbles: true}));
        const texts = ["b", ".flag"].map(css => root.querySelector(css).textContent);
        return [root.querySelector("input").value, slider.getAttribute("aria-valuetext"), ...texts];
    }"""
    for position in (0, 300, 1000):
        x, spoken, y, flag = page.run(slide, position)
        assert float(y) == pytest.approx(fits.models["after"].predict({"temperature": [float(x)]})[0], 5e-6)
        assert spoken == x and not flag


def test_an_export_is_copied_by_keyboard(chromium, tmp_path):
    fit = batten.fit(example("cars"), "distance_ft", degree=1, report=tmp_path / "r.html")
    chromium.open(tmp_path / "r.html")
    advice = chromium.run("""() => {
        const part = [...document.querySelectorAll("details")].find(own => own.textContent.startsWith("Excel"));
        navigator.clipboard.writeText = async text => { window.copied = text; };
        part.open = true;
        part.querySelector("summary").focus();
        return part.querySelector("p").textContent;
    }""")
    for key, code, text in ("Tab", 9, ""), ("Enter", 13, "\r"):
        chromium.ask("Input.dispatchKeyEvent", type="keyDown", key=key, windowsVirtualKeyCode=code, text=text)
    status = chromium.run("() => [window.copied, document.activeElement.nextElementSibling.textContent]")
    assert status == [fit.equation("excel"), "Copied."]
    assert "speed_mph in A2" in advice and "into B2" in advice
