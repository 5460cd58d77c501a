"""Whatever a release offered still works. The snapshot was taken by that release's own code."""

import platform
import re

import pytest

from tests.fixtures import make_snapshot as now
from tests.support import quiet, r_answers

THEN = r_answers("release_0.1.0")
NEW_DEFAULTS = {("covariance", "'classical'"): "'auto'", ("kind", "'prediction'"): "None"}
"""Each means what the old default did, wherever that applied."""


def assert_holds(new, old, values=True, place=""):
    """`new` has every field of `old`, with the same type and, if asked, the same value."""
    if isinstance(old, dict):
        assert isinstance(new, dict), place
        for key in (
            old if values or not place.endswith(("coefficients", "standard_errors", "intercept")) else ()
        ):
            assert key in new, f"{place}.{key}"
            assert_holds(new[key], old[key], values and key not in now.CROSS_VALIDATED, f"{place}.{key}")
    elif isinstance(old, list):
        assert isinstance(new, list) and (len(new) == len(old) or not values), place
        for ours, theirs in zip(new, old, strict=False):
            assert_holds(ours, theirs, values, place)
    elif old is None and "standard_error" in place:  # a classifier of many classes had none
        assert new is None or new > 0, place
    elif values:
        assert new == (
            pytest.approx(old, rel=1e-9, abs=1e-13, nan_ok=True) if isinstance(old, float) else old
        ), place
    elif old is not None and not (new is None and place.endswith((".degree", ".boundary"))):
        assert type(new) is type(old) or {type(new), type(old)} == {int, float}, place


def test_every_name_takes_the_arguments_that_it_took():
    found = now.interface()
    for name, arguments in THEN["interface"].items():
        positional = [item for item in arguments if item[1] != "KEYWORD_ONLY"]
        assert found[name][: len(positional)] == positional, name
        for argument, kind, default in arguments:
            assert [argument, kind, NEW_DEFAULTS.get((argument, default), default)] in found[name], name


def test_every_flag_remains():
    for command, flags in now.flags().items():
        assert set(flags) >= set(THEN["flags"][command])


@pytest.mark.parametrize("name", now.FIXED)
def test_a_named_model_gives_the_same_json(name):
    assert_holds(
        now.fitted(now.FIXED[name] + " --covariance classical" * (name == "polynomial")),
        THEN["commands"][name],
    )


@pytest.mark.parametrize("name", now.CHOSEN)
def test_the_search_gives_the_same_fields(name):
    assert_holds(now.fitted(now.CHOSEN[name]), THEN["commands"][name], values=False)


def test_format_1_gives_the_same_attributes_intervals_and_statistics():
    with quiet():
        found = now.saved_models()
    for own in found.values():  # these files hold the covariance that was the default then
        own["class"] = re.sub(r"covariance='classical',\s*|(,\s*)?covariance='classical'", "", own["class"])
    for name, old in THEN["files"].items():
        assert found[name].pop("class").split() == old["class"].split()
        omitted = {"class"}
        if name == "local" and platform.machine() not in ("x86_64", "AMD64"):
            omitted.add("simultaneous")  # its draws follow `np.argpartition`, whose order is the processor's
        assert_holds(found[name], {key: old[key] for key in old if key not in omitted}, place=name)
