"""Forests on a cluster of worker processes on the loopback interface."""

import copy
import os
from types import SimpleNamespace

import numpy as np
import pytest
from all_forests import FORESTS, estimate, make_case
from distributed import Client, LocalCluster
from joblib import parallel_config
from numpy.testing import assert_array_equal
from sklearn.model_selection import GridSearchCV

from sklearn_grf import CausalForestRegressor, _growth
from sklearn_grf._parallel import Workers

THREE_BATCHES = 300


@pytest.fixture(scope="module")
def client():
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # its health routes, on a free port
    )
    with cluster, Client(cluster) as client:
        yield client


def jobs_run(client):
    """Return the number of tasks that each worker has finished."""
    counts = client.run(lambda dask_worker: dask_worker.state.executed_count)
    return np.array([counts[address] for address in sorted(counts)])


@pytest.mark.parametrize("forest_class", FORESTS)
def test_a_cluster_gives_the_bits_of_a_local_fit(client, forest_class):
    case = make_case(forest_class).with_parameters(n_estimators=THREE_BATCHES)
    before = jobs_run(client)
    with parallel_config(backend="dask"):
        remote = case.fit()
    assert jobs_run(client).sum() >= before.sum() + 3
    assert_array_equal(estimate(remote, case.X, True), estimate(case.fit(), case.X, True))


def test_arrays_are_aligned_after_every_journey(client):
    def padded(length):  # the first array of a message follows its pickled bytes
        return SimpleNamespace(array=np.zeros(1000), padding="x" * length)

    def inspect(shared, job):
        return shared.array.flags.aligned, job.array.flags.aligned, job

    for length in range(4):
        with parallel_config(backend="dask"):
            results = list(Workers().map(inspect, padded(length), [padded(length)] * 2, ""))
        for shared_aligned, job_aligned, returned in results:
            assert shared_aligned
            assert job_aligned
            assert returned.array.flags.aligned


def test_large_predictions_use_every_worker(client):
    forest = make_case(CausalForestRegressor).fit()
    X = np.random.default_rng(0).random((50_000, 3))
    before = jobs_run(client)
    with parallel_config(backend="dask"):
        remote = forest.predict(X, return_std=True)
    assert (jobs_run(client) > before).all()
    assert_array_equal(remote, forest.predict(X, return_std=True))


def test_a_search_gives_the_local_scores(client):
    case = make_case(CausalForestRegressor)
    forest = case.make(n_estimators=THREE_BATCHES, refine=False)
    search = GridSearchCV(forest, {"min_samples_leaf": [3, 9]}, cv=2, error_score="raise")
    local = search.fit(case.X, case.target()).cv_results_["mean_test_score"]
    before = jobs_run(client)
    with parallel_config(backend="dask"):
        remote = search.fit(case.X, case.target()).cv_results_["mean_test_score"]
    assert (jobs_run(client) > before).all()
    assert_array_equal(remote, local)


def test_the_training_data_reach_each_worker_once(client, monkeypatch, tmp_path):
    grow_batch = _growth._grow_batch

    class Counted(_growth.Task):  # it travels with the data
        def __setstate__(self, state):
            vars(self).update(state)
            with (tmp_path / f"copies-{os.getpid()}").open("a") as file:
                file.write("x")

        def __deepcopy__(self, memo):  # a copy within a process has not travelled
            twin = object.__new__(Counted)
            vars(twin).update(copy.deepcopy(vars(self), memo))
            return twin

    def marked_batch(job, table):
        (tmp_path / f"worker-{os.getpid()}").touch()
        return grow_batch(job, table)

    monkeypatch.setattr(_growth, "Task", Counted)
    monkeypatch.setattr(_growth, "_grow_batch", marked_batch)
    case = make_case(CausalForestRegressor).with_data(outcome_hat=0.0, treatment_hat=0.5)
    client.amm.stop()  # dask's memory manager would take the copy from a worker that idles
    with parallel_config(backend="dask"):
        case.fit(n_estimators=1280, refine=False)
    client.amm.start()
    for pid in client.run(os.getpid).values():
        assert (tmp_path / f"worker-{pid}").exists()
        assert (tmp_path / f"copies-{pid}").read_text() == "x"


def test_a_fit_survives_the_death_of_a_worker(client, monkeypatch, tmp_path):
    case = make_case(CausalForestRegressor).with_parameters(n_estimators=1280)
    local, grow_batch, this_process = case.fit(), _growth._grow_batch, os.getpid()

    def fatal_once(job, table):
        if os.getpid() == this_process:  # a forest of one batch is not sent away
            return grow_batch(job, table)
        try:
            (tmp_path / "died").touch(exist_ok=False)
        except FileExistsError:
            return grow_batch(job, table)
        os._exit(1)

    monkeypatch.setattr(_growth, "_grow_batch", fatal_once)
    with parallel_config(backend="dask"):
        remote = case.fit()
    assert (tmp_path / "died").exists()
    assert_array_equal(remote.predict(case.X, True), local.predict(case.X, True))
