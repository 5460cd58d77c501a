"""Whatever befalls a fork, `forks.gather` gives what a plain loop gives."""

import os
import signal
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import batten
from batten import forks
from batten.errors import BattenWarning, InputError, collect_warnings, warn
from tests.support import EXAMPLES

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
ITEMS = list(range(6))


@pytest.fixture(autouse=True)
def three_cores(monkeypatch):
    """A test runner's own threads would rule out forks."""
    monkeypatch.setenv("BATTEN_NUM_THREADS", "3")
    own = threading.current_thread()
    monkeypatch.setattr(threading, "main_thread", lambda: own)
    monkeypatch.setattr(threading, "enumerate", lambda: [threading.main_thread()])


def process_of(item):
    time.sleep(0.05)
    return os.getpid()


def assert_ended(processes):
    for process in set(processes) - {os.getpid()}:
        with pytest.raises(ProcessLookupError):
            os.kill(process, 0)


@pytest.mark.parametrize("slow", [True, False])
def test_forks_share_long_work_and_then_end(slow):
    processes = forks.gather(process_of, ITEMS, slow)
    assert len(set(processes)) > 1
    assert_ended(processes)


def test_quick_work_nested_work_and_other_threads_do_not_fork():
    assert set(forks.gather(lambda _: os.getpid(), ITEMS)) == {os.getpid()}
    assert forks.gather(lambda _: forks.available(), ITEMS, slow=True) == [0] * 6
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(forks.available).result() == 0


@pytest.mark.parametrize(
    "mishap",
    [
        lambda: os.kill(os.getpid(), signal.SIGKILL),
        lambda: time.sleep(600),
        lambda: 1 / 0,
        lambda: lambda: "cannot be pickled",
        lambda: warnings.warn("not batten's own", stacklevel=1),
    ],
)
def test_the_caller_does_what_a_fork_does_not_deliver(monkeypatch, mishap):
    monkeypatch.setattr(forks, "_LEAST_WAIT", 0.1)
    caller = os.getpid()

    def square(item):
        time.sleep(0.02)
        return item**2 if os.getpid() == caller else mishap()

    assert forks.gather(square, ITEMS, slow=True) == [item**2 for item in ITEMS]


def test_a_refused_fork_changes_nothing(monkeypatch):
    def refuse():
        raise BlockingIOError

    monkeypatch.setattr(os, "fork", refuse)
    assert forks.gather(abs, ITEMS, slow=True) == ITEMS


def test_warnings_and_the_first_error_come_in_order():
    def work(item):
        time.sleep(0.02 * (6 - item))
        warn(BattenWarning(str(item)))
        if item >= 3:
            raise InputError(f"item {item}")

    with collect_warnings() as raised, pytest.raises(InputError, match="item 3"):
        forks.gather(work, ITEMS, slow=True)
    assert list(map(str, raised)) == ["0", "1", "2", "3"]


@pytest.mark.parametrize(("name", "target"), [("cars", "distance_ft"), ("iris", "species")])
def test_the_error_does_not_depend_on_the_cores(monkeypatch, name, target):
    def assessed():
        found = batten.fit(EXAMPLES / f"{name}.csv", target).to_dict()
        return repr({key: value for key, value in found.items() if key != "provenance"})

    shared = assessed()
    monkeypatch.setenv("BATTEN_NUM_THREADS", "1")
    assert assessed() == shared


def test_known_objects_come_back_as_themselves():
    large = [0.0] * 1000
    results = forks.gather(lambda item: (process_of(item), large), ITEMS, slow=True, known=[large])
    assert len({process for process, _ in results}) > 1 and all(own is large for _, own in results)


@pytest.mark.parametrize("options", [{}, {"formula": "y ~ log(x)"}, {"model": "local"}, {"loss": "robust"}])
def test_groups_do_not_depend_on_the_cores_and_forks_deliver_them(monkeypatch, options):
    rng, delivered = np.random.default_rng(0), []
    table = {"g": np.repeat(list("abcdef"), 25), "x": np.append(rng.uniform(1, 9, 149), -1.0)}
    table["y"] = np.sqrt(abs(table["x"])) + 0.05 * rng.normal(size=150)

    def fitted():
        with collect_warnings() as raised:
            fit = batten.fit(table, "y", by="g", **options)
        return (
            [own.predict({"x": [2.0, 5.0]}).tolist() for own in fit.models.values()],
            fit.skipped,
            list(map(str, raised)),
        )

    def leave_all_to_the_forks(work, report):
        delivered.append(work)
        return 60.0

    def results(work, whole=forks._Work.results):
        assert len(work.done) == len(work.items)
        return whole(work)

    monkeypatch.setattr(forks, "_WORTH_A_FORK", 1e-9)
    monkeypatch.setattr(forks._Work, "take_part", leave_all_to_the_forks)
    monkeypatch.setattr(forks._Work, "results", results)
    shared = fitted()
    monkeypatch.setenv("BATTEN_NUM_THREADS", "1")
    assert delivered and fitted() == shared
