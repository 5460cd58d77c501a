"""A plain run takes a fixed quarter of each large grid of cases, and leaves out the longest tests. `--full` runs all.

Small data go to the NumPy twins, so the numerical tests run twice: on the twins, and on the kernels.
"""

import math
import os
import sys
from collections import Counter
from zlib import crc32

import pytest

from batten.kernels.jit import policy

# Tests compare bits, so no twin may stand in for a kernel, here or in the processes that they start.
policy.waits, os.environ["BATTEN_COMPILE"] = True, "wait"

ON_BOTH_ROUTES = {
    "basis/test_lift.py",
    "linear/test_accuracy.py",
    "linear/test_hard_cases.py",
    "linear/test_published.py",
    "local/test_hard_cases.py",
    "local/test_paths.py",
    "local/test_published.py",
}


LARGE_GRID = 8
ALWAYS_WHOLE = (
    "test_docs.py",
    "test_calculator.py",
    "test_marginal.py",
    "test_published.py",
    "test_hard_cases.py",
    "test_layouts.py",
    "test_released.py",
)
ONLY_IN_FULL = {
    "test_a_stream_gets_the_curve_of_the_same_rows_in_memory",
    "test_outputs_replace_no_data",
    "test_the_groups_chances_line_up",
    "test_a_killed_worker_changes_nothing",
    "test_frames_with_dates_categories_groups_and_empty_partitions",
    "test_logistic_classifier",
    "test_formulas_on_the_cluster",
    "test_arrays_equal_the_fit_in_memory",
    "test_bands_cover_under_changing_noise",
    "test_interpolation_meets_its_tolerance",
    "test_the_coin_flips_catch_a_biased_estimator",
    "test_python_threads_fork_and_joblib",
    "test_standard_errors_take_linear_memory",
    "test_error_intervals_cover_on_tied_inputs",
    "test_intervals_cover",
    "test_a_search_holds",
    "test_pocket_mean_test_error",
    "test_fits_run_with_the_compiler_switched_off",
    "test_a_model_file_answers_alike",
    "test_a_streamed_file_and_dask_give_the_model_in_memory",
    "test_small_fits_never_import_numba",
    "test_the_command_line_uses_the_cluster",
    "test_every_model_predicts_lazily",
    "test_a_damaged_or_stale_entry_is_compiled_again",
    "test_gaussian_leverages_among_many_rows",
    "test_a_useless_classifier_says_so_once",
    "test_skewed_and_correlated_inputs",
    "test_coin_flips_stay_coin_flips",
    "test_a_terminal_shows_progress_and_ctrl_c_stops_the_fit",
}


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="run every test, on every case")


def pytest_collection_modifyitems(config, items):
    if config.getoption("--full"):
        return
    sizes = Counter((item.path, item.originalname) for item in items)

    def is_left_out(item):
        thinned = sizes[item.path, item.originalname] >= LARGE_GRID and item.path.name not in ALWAYS_WHOLE
        return item.originalname in ONLY_IN_FULL or (thinned and crc32(item.name.encode()) % 4 > 0)

    config.hook.pytest_deselected(items=list(filter(is_left_out, items)))
    items[:] = [item for item in items if not is_left_out(item)]


def pytest_generate_tests(metafunc):
    if "/".join(metafunc.definition.path.parts[-2:]) in ON_BOTH_ROUTES:
        metafunc.fixturenames.append("route")
        metafunc.parametrize("route", ["twins", "kernels"], indirect=True)


@pytest.fixture
def route(request):
    policy.use_twins, policy.twin_seconds = request.param == "twins", math.inf
    yield
    policy.use_twins, policy.twin_seconds = True, 0.0


@pytest.fixture(autouse=True)
def closing_figures():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")
