"""The HTML report, in a real browser."""

import re
import shlex
from base64 import b64decode
from html import unescape

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import batten
from batten.present import report
from tests.present.browser import browser
from tests.support import cli, cli_json, example

pytestmark = pytest.mark.filterwarnings("ignore::batten.BattenWarning")

ENTER = """(rows, id) => rows.map(row => {
    const root = document.getElementById(id);
    for (const label of root.querySelectorAll("label")) {
        label.control.value = row[label.textContent];
        label.control.dispatchEvent(new Event("input", {bubbles: true}));
    }
    return [[...root.querySelectorAll("b")].map(b => b.textContent), root.querySelector(".flag").textContent];
})"""
ODD = ["</script><script>document.title='x'</script>", "<!--<script>", '"><b id=odd>*/\u2028&amp;']


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    with browser(tmp_path_factory.mktemp("profile")) as opened:
        yield opened


@pytest.fixture
def no_pictures(monkeypatch):
    """Drawing takes most of a report's time."""
    monkeypatch.setattr(report, "_picture", lambda panel, among: ("data:,", ""))


def table(n, seed, spread=1.0):
    rng = np.random.default_rng(seed)
    a, b, site = 5 + spread * rng.uniform(-3, 3, n), rng.normal(size=n) * spread, rng.choice(["n", "s"], n)
    day = np.datetime64("2020-01-01") + (500 * spread * rng.uniform(-1, 1, n)).astype(int)
    y = np.exp(a / 4 + np.sin(b) + (site == "s") / 2 + rng.normal(size=n) / 10)
    return pl.DataFrame({"a": a, "b": b + a, "site": site, "day": day, "y": y})


def entered(page, frame, id="calculator1"):
    texts, flags = zip(*page.run(ENTER, frame.cast(pl.String).to_dicts(), id), strict=True)
    return np.array(texts), np.array(flags) != ""


@pytest.mark.parametrize(
    "settings",
    [
        {"target": "y", "degree": 2},
        {"target": "log(y) ~ s(a) + s(b) + site + harmonic(day, period=365)"},
        {"target": "y", "curve": "k*exp(r*a) + c*b"},
        {"target": "y", "features": ["a", "b"], "model": "linear"},
    ],
    ids=["polynomial", "splines", "curve", "plane"],
)
def test_the_calculator_gives_what_predict_gives(page, settings, tmp_path, no_pictures):
    rows, new = table(90, 0), table(60, 1, 1.3)
    fit = batten.fit(rows, cv=2, report=tmp_path / "r.html", **settings)
    page.open(tmp_path / "r.html")
    texts, flags = entered(page, new)
    assert_allclose(texts[:, 0].astype(float), fit.predict(new), rtol=5e-6)
    assert not entered(page, rows)[1].any()
    assert flags[(new["a"] < rows["a"].min()) | (new["a"] > rows["a"].max())].all()
    if settings.get("model") == "linear":
        assert (flags == fit.extrapolating(new)).all()
        assert entered(page, pl.DataFrame({"a": [rows["a"].min()], "b": [rows["b"].max()]}))[1].all()


def test_the_calculator_fills_a_blank_as_predict_does(page, tmp_path, no_pictures):
    rows = table(150, 0).drop("day")
    rows = rows.with_columns(
        pl.when(pl.int_range(150) % k > 0).then(name) for k, name in ((4, "b"), (7, "site"))
    )
    fit = batten.fit(rows, "y", model="equation", cv=2, report=tmp_path / "r.html")
    page.open(tmp_path / "r.html")
    texts, _ = entered(page, rows[:30].cast(pl.String).fill_null(""))
    assert_allclose(texts[:, 0].astype(float), fit.predict(rows[:30]), rtol=5e-6)


@pytest.mark.parametrize("count", [2, 3])
def test_the_calculator_gives_classes_and_their_probabilities(page, count, tmp_path, no_pictures):
    iris = example("iris").tail(50 * count)
    fit = batten.fit(iris, "species", degree=1, alpha=1.0, cv=2, report=tmp_path / "r.html")
    page.open(tmp_path / "r.html")
    texts = entered(page, iris)[0]
    assert (texts[:, 0] == fit.predict(iris)).all()
    assert_allclose(texts[:, 1:].astype(float), fit.predict_proba(iris), atol=5.1e-5)


def test_a_slider_moves_the_prediction_of_its_own_group(page, tmp_path, no_pictures):
    house = example("whiteside")
    fits = batten.fit(house, "gas", model="linear", by="insulation", report=tmp_path / "r.html")
    page.open(tmp_path / "r.html")
    slide = """position => {
        const root = document.getElementById("calculator2"), slider = root.querySelector("[type=range]");
        slider.value = position;
        slider.dispatchEvent(new Event("input", {bubbles: true}));
        return [root.querySelector("input").value, root.querySelector("b").textContent, root.innerText];
    }"""
    for position in (0, 300, 700, 1000):
        x, y, text = page.run(slide, position)
        assert float(y) == pytest.approx(fits.models["after"].predict({"temperature": [float(x)]})[0], 5e-6)
        assert ("Extrapolation. temperature is outside" in text) == (position in (0, 1000))
    assert not entered(page, pl.DataFrame({"temperature": [""]}))[0].size


def test_users_text_stays_text_and_the_page_fits_a_phone(page, tmp_path):
    rows = table(40, 0).select("a", pl.col("site").replace({"n": ODD[0], "s": ODD[1]}), "y")
    rows.columns = [ODD[1], ODD[2], ODD[0] + "W" * 60]
    fit = batten.fit(rows, rows.columns[2], model="linear", report=tmp_path / "r.html")
    page.open(tmp_path / "r.html", width=360)
    assert_allclose(entered(page, rows)[0][:, 0].astype(float), fit.predict(rows), rtol=5e-6)
    assert page.run("() => [document.scripts.length, document.getElementById('odd')]") == [1, None]
    assert page.run("() => document.title").startswith(ODD[0])
    assert page.run("() => document.documentElement.scrollWidth <= innerWidth")
    assert page.run("() => [...document.images].every(image => image.naturalWidth > 0)")
    asked = {event["request"]["url"] for event in page.announced("Network.requestWillBeSent")}
    assert {url for url in asked if not url.startswith("data:")} == {(tmp_path / "r.html").as_uri()}
    assert 1 <= len(re.findall(rb"/Type /Page\b", b64decode(page.ask("Page.printToPDF")["data"]))) <= 4


def test_the_answer_comes_first_and_the_ladder_last(tmp_path, no_pictures):
    fit = batten.fit(example("cars"), "distance_ft", model="polynomial", report=tmp_path / "r.html")
    html = (tmp_path / "r.html").read_text().partition("<body>")[2]
    text = " ".join(unescape(re.sub("<(?!img)[^>]*>", " ", html)).split())
    parts = [fit.equation(), f"about {fit.error.estimate:.3g}", "<img", "Coefficients", "SHA-256", "Ladder"]
    assert (places := list(map(text.index, parts))) == sorted(places)
    assert fit.provenance["sha256"] in text and "<h2>" not in html.partition("How it was chosen")[2]


def test_the_answers_are_in_the_report(tmp_path, no_pictures):
    fit = batten.fit(example("reaction"), "yield", degree=2, report=tmp_path / "r.html")
    html = (tmp_path / "r.html").read_text()
    for answer in fit.optimum(), fit.anova(), fit.lack_of_fit():
        assert answer._repr_html_() in html
    assert "What matters" in html and "###" not in html


def test_a_local_fit_has_no_script(tmp_path, no_pictures):
    batten.fit(example("cars"), "distance_ft", span=0.7, report=tmp_path / "r.html")
    assert "script" not in (tmp_path / "r.html").read_text()


@pytest.mark.parametrize(
    "words",
    [
        """--target y --features '"it'"'"'s, $a",b' --degree 2 --no-intercept --weight w --cv 3 --random-state 4""",
        "--formula 'log(y) ~ b + site' --covariance HC3",
        "--target y --curve 'k*exp(r*b) + c' --start k=1,r=0.3 --bounds r=0: --fixed c=0 --cv 2",
        "--target y --features b --bandwidth 1.5 --by site --missing -99",
    ],
)
def test_the_commands_in_the_report_reproduce_the_fit(words, tmp_path, monkeypatch, no_pictures):
    monkeypatch.chdir(tmp_path)
    table(40, 0).with_columns(w=1 / pl.col("a")).rename({"a": "it's, $a"}).write_csv("my data.csv")
    first = cli_json("fit", "my data.csv", *shlex.split(words), "--report", "r.html")
    shell, python = map(unescape, re.findall('"command">(.*?)</pre>', (tmp_path / "r.html").read_text()))
    assert cli_json(*shlex.split(shell)[1:]) == first == eval(python).to_dict()


def test_the_report_names_no_folder_of_an_absolute_path(tmp_path, no_pictures):
    table(20, 0).write_csv(tmp_path / "d.csv")
    cli("fit", tmp_path / "d.csv", "--formula", "y ~ a", "--report", tmp_path / "r.html")
    html = (tmp_path / "r.html").read_text()
    assert "batten fit d.csv --formula" in html and tmp_path.name not in html
