"""cbind(successes, failures) is a binomial fit of the shares."""

import polars as pl
import pytest
from numpy.testing import assert_allclose

import batten
from batten import InputError
from tests.support import cli, cli_json, example, quiet

SHARES = example("budworm")
DEAD = (pl.col("died") * pl.col("moths")).round()
COUNTS = SHARES.select("sex", "dose", "moths", dead=DEAD, alive=pl.col("moths") - DEAD)
RIGHT = "~ sex + log(dose, base=2)"


@pytest.mark.parametrize("left", ["cbind(dead, alive)", "cbind(dead, moths - dead)"])
def test_the_fit_is_that_of_r_s_glm(left):
    empty = COUNTS[:1].with_columns(pl.col("moths", "dead", "alive") * 0)
    fit = batten.fit(pl.concat([COUNTS, empty]), f"{left} {RIGHT}")
    terms = fit.to_frame()
    assert_allclose(terms["estimate"], [-3.473155, 1.100743, 1.064214], atol=1e-6)
    assert_allclose(terms["std_error"], [0.468520, 0.355827, 0.131077], atol=1e-6)
    assert fit.to_dict()["rows_used"] == 12


def test_a_dot_leaves_out_both_counts():
    with quiet():
        fit = batten.fit(COUNTS.drop("moths"), "cbind(dead, alive) ~ .")
    assert list(fit.coefficients) == ["sex[male]", "dose"]


def test_the_command_scores_on_counts(tmp_path):
    uneven = COUNTS.with_columns(pl.col("alive") + pl.int_range(12))
    trials = pl.col("dead") + pl.col("alive")
    COUNTS.write_csv(old := tmp_path / "old.csv")
    uneven.write_csv(counts := tmp_path / "counts.csv")
    uneven.select("sex", "dose", p=pl.col("dead") / trials, n=trials).write_csv(
        shares := tmp_path / "shares.csv"
    )
    cli("fit", old, "--formula", f"cbind(dead, alive) {RIGHT}", "--save", model := tmp_path / "m")
    assert cli_json("score", model, counts) == cli_json(
        "score", model, shares, "--target", "p", "--weight", "n"
    )


@pytest.mark.parametrize(
    ("left", "options", "message"),
    [
        ("cbind(dead/7, alive)", {}, "whole numbers"),
        ("cbind(dead, alive - moths)", {}, "whole numbers"),
        ("cbind(dead, alive)", {"loss": "poisson"}, "binomial fit of shares"),
    ],
)
def test_what_are_not_counts_are_refused(left, options, message):
    with pytest.raises(InputError, match=message):
        batten.fit(COUNTS, f"{left} {RIGHT}", **options)
