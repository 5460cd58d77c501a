"""The HTML report, in a real browser."""

import re
import shlex
from base64 import b64decode
from html import unescape

import polars as pl
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import batten
from batten.present import report
from tests.present.test_calculator import entered, table
from tests.support import cli, cli_json, example

pytestmark = pytest.mark.filterwarnings("ignore::batten.BattenWarning")

ODD = ["</script><script>document.title='x'</script>", "<!--<script>", '"><b id=odd>*/\u2028&amp;']


def test_users_text_stays_text_and_the_page_fits_a_phone(chromium, tmp_path):
    page = chromium
    rows = table(40, 0).select("a", pl.col("site").replace({"n": ODD[0], "s": ODD[1]}), "y")
    rows.columns = [ODD[1], ODD[2], ODD[0] + "W" * 60]
    fit = batten.fit(rows, rows.columns[2], model="linear", report=tmp_path / "r.html")
    page.open(tmp_path / "r.html", width=375)
    assert_allclose(entered(page, rows)["value"][:, 0], fit.predict(rows), rtol=5e-6)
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
    text = " ".join(unescape(re.sub("<(?!img)[^>]*>", " ", html.replace("<wbr>", ""))).split())
    parts = [fit.equation(), f"about {fit.error.estimate:.3g}", "<img", "Coefficients", "SHA-256", "Ladder"]
    assert (places := list(map(text.index, parts))) == sorted(places)
    assert fit.provenance["sha256"] in text and "<h2>" not in html.partition("How it was chosen")[2]


def test_a_smooth_model_is_told_in_words_and_a_curve_in_a_whole_sentence(tmp_path, no_pictures):
    batten.fit(example("motorcycle"), "acceleration_g", model="smooth", cv=2, report=tmp_path / "r.html")
    top = (tmp_path / "r.html").read_text().partition("<h2>")[0]
    assert (
        re.search(r"acceleration_g falls from \S+ to -1[12]\d at 21\.\d, then rises", top)
        and "s(time" not in top
    )
    batten.fit(example("dnase"), "density", curve="hill", report=tmp_path / "r.html")
    assert "from concentration. Its form is density = vmax" in (tmp_path / "r.html").read_text()


@pytest.mark.parametrize("features", ["a", "a,b"])
def test_groups_share_one_plot_before_their_chapters(features, tmp_path, monkeypatch):
    drawn = []
    monkeypatch.setattr(report, "_picture", lambda panel, among: (drawn.append(panel), ("data:,", ""))[1])
    batten.fit(table(60, 0), "y", features=features, degree=1, by="site", cv=2, report=tmp_path / "r.html")
    top = (tmp_path / "r.html").read_text().partition("<article>")[0]
    assert top.count("<img") == 1 and "<table>" in top
    drawn[0](ax := Figure().add_subplot())
    assert sorted(text.get_text() for text in ax.get_legend().get_texts()) == ["n", "s"]


def test_the_answers_are_in_the_report(tmp_path, no_pictures):
    fit = batten.fit(example("reaction"), "yield", degree=2, report=tmp_path / "r.html")
    html = (tmp_path / "r.html").read_text()
    for answer in fit.optimum(), fit.anova(), fit.lack_of_fit():
        assert answer._repr_html_() in html
    assert "What matters" in html and "###" not in html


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
