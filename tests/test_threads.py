import threading

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from batten import threads


def blas_threads():
    return {own["num_threads"] for own in threadpool_info() if own["user_api"] == "blas"}


def test_blas_has_one_thread_until_the_last_caller_leaves():
    threads.gather(abs, [1])  # loads every BLAS
    with threadpool_limits(2, "blas"):
        before = blas_threads()
        with pytest.raises(ZeroDivisionError), threads.single_blas:
            with threads.single_blas:
                assert blas_threads() == {1}
            assert blas_threads() == {1}
            raise ZeroDivisionError
        assert blas_threads() == before


def test_both_jobs_run_at_once(monkeypatch):
    monkeypatch.setenv("BATTEN_NUM_THREADS", "2")
    meeting = threading.Barrier(2, timeout=30)
    assert threads.both(lambda: (meeting.wait(), "a")[1], lambda: (meeting.wait(), "b")[1]) == ("a", "b")


@pytest.mark.parametrize(("partitions", "alone"), [(3, 0), (4, 4)])
def test_partitions_that_fill_the_cores_start_no_threads_of_their_own(monkeypatch, partitions, alone):
    dask = pytest.importorskip("dask")
    from batten.data.distributed import Partitions

    monkeypatch.setenv("BATTEN_NUM_THREADS", "4")
    with dask.config.set(scheduler="threads"):
        assert Partitions.of_values(range(partitions)).total(lambda _: int(threads.in_worker())) == alone
