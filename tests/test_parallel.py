"""Threads and processes change nothing but the time taken."""

import _thread
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from all_forests import FORESTS, estimate, make_case
from joblib import parallel_config
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

from sklearn_grf import CausalForestRegressor, QuantileForest, RegressionForest, _growth
from sklearn_grf._parallel import JOBS_PER_THREAD, Workers, one_blas_thread

THREE_BATCHES = 300
TWO_BLOCKS = np.random.default_rng(0).random((3500, 3))


def assert_same_estimates(case, **parameters):
    one, other = (case.fit(n_estimators=THREE_BATCHES, **p) for p in ({"n_jobs": 1}, parameters))
    for X in (None, TWO_BLOCKS):
        assert_array_equal(estimate(one, X, True), estimate(other, X, True))


@pytest.mark.parametrize("forest_class", FORESTS)
def test_two_threads_give_the_bits_of_one(forest_class):
    assert_same_estimates(make_case(forest_class), n_jobs=2)


@pytest.mark.parametrize("forest_class", [CausalForestRegressor, QuantileForest])
def test_processes_give_the_bits_of_one_thread(forest_class):
    with parallel_config(backend="loky", max_nbytes=0):  # every array arrives read-only
        assert_same_estimates(make_case(forest_class), n_jobs=2)


@pytest.mark.parametrize("forest_class", FORESTS)
def test_several_threads_can_predict_at_once(forest_class):
    forest, parts = make_case(forest_class).fit(), np.split(TWO_BLOCKS, 7)
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda X: estimate(forest, X, True), parts))
    assert_array_equal(together, [estimate(forest, X, True) for X in parts])


def test_the_threading_backend_sets_the_number_of_threads():
    both_running = threading.Barrier(2, timeout=60)
    with parallel_config(backend="threading", n_jobs=2):
        arrivals = Workers().map(lambda barrier, _: barrier.wait(), both_running, range(2), "")
    assert sorted(arrivals) == [0, 1]


def test_threads_keep_few_results_waiting():
    started = []
    results = Workers(2).map(lambda log, job: log.append(job) or job, started, range(200), "")
    for consumed, result in enumerate(results):
        assert result == consumed
        assert len(started) <= consumed + 1 + 2 * JOBS_PER_THREAD
    assert len(started) == 200


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_an_error_in_a_job_reaches_the_caller(n_jobs):
    with pytest.raises(ZeroDivisionError):
        list(Workers(n_jobs).map(divmod, 1, [2, 1, 0, 1], ""))


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_an_interrupt_stops_a_fit_and_keeps_the_earlier_one(n_jobs, monkeypatch):
    case = make_case(RegressionForest)
    forest = case.fit(n_jobs=n_jobs)
    before = forest.predict(case.X)
    first, batches, grow_batch = threading.Lock(), [], _growth._grow_batch

    def interrupted(job, table):
        batches.append(table)
        if first.acquire(blocking=False):
            _thread.interrupt_main()
        return grow_batch(job, table)

    monkeypatch.setattr(_growth, "_grow_batch", interrupted)
    with pytest.raises(KeyboardInterrupt):
        forest.set_params(n_estimators=20_000).fit(case.X, -case.y)
    assert len(batches) < 10
    assert_array_equal(forest.predict(case.X), before)


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_only_verbose_shows_progress(n_jobs, capsys):
    case = make_case(RegressionForest).with_parameters(n_estimators=THREE_BATCHES, n_jobs=n_jobs)
    case.fit()
    assert capsys.readouterr() == ("", "")
    case.fit(verbose=1)
    assert "Growing trees: 100%" in capsys.readouterr().err


def test_overlapping_fits_restore_the_blas_threads():
    def blas_threads():
        return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]

    with threadpool_limits(2, "blas"):
        before, first, second = blas_threads(), one_blas_thread(), one_blas_thread()
        first.__enter__()
        with second:
            first.__exit__(None, None, None)
            assert blas_threads() == [1] * len(before)
        assert blas_threads() == before
