import os
import random
import signal
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import replace
from multiprocessing import get_context

import numpy as np
import pytest
from distributed import Client, LocalCluster
from problems import shifted, tilt_models

import bayesfc as bf
from bayesfc._base.parallel import tensorflow_and_keras
from bayesfc.models.simulation import as_source, as_sources


def global_generators():
    return lambda n, rng: np.random.normal(size=(n, 2)) + random.random()  # noqa: NPY002


def reseeding(n, rng):
    np.random.seed(0)  # noqa: NPY002
    return np.random.normal(size=(n, 2)) + rng.random((n, 1))  # noqa: NPY002


def repeated_parameters(n, rng):
    amp = np.random.default_rng(1).random(n)
    return amp[:, None] + rng.random((n, 2)), {"amp": amp}


def sometimes_nan(n, rng):
    amp = rng.random(n)
    return np.where(amp > 0.999, np.nan, amp)[:, None], {"amp": amp}


@pytest.mark.parametrize(
    "model, cause",
    [
        (lambda n, rng: 1 / 0, "ZeroDivisionError"),
        (lambda n: np.zeros(n), r"simulate\(n, rng\)"),
        (lambda n, rng: rng.random((3, n)), "must have 7 rows"),
        (lambda n, rng: rng.random((n, n)), "changed from"),
        (lambda n, rng: rng.random((n, 2)) * 1j, "real numbers"),
        (lambda n, rng: (rng.random((n, 2)), {"a": [1, 2]}), "rows of parameters"),
        (sometimes_nan, "NaN or infinity.*'amp': 0.999"),
        (np.array([[1.0], [np.inf]] * 5000), "row 1 "),
        (lambda n, rng: np.random.default_rng(0).random((n, 2)), "repeats"),
        (lambda n, rng: np.random.default_rng(0).poisson(1, (n, 2)), "repeats"),
        (bf.one_at_a_time(lambda rng: np.random.default_rng(0).random(2)), "repeats"),
        (reseeding, "repeats"),
        (repeated_parameters, "repeats"),
    ],
)
def test_faulty_simulators_are_refused(model, cause):
    with pytest.raises(ValueError, match=cause):
        bf.simulate(model, 10_000)


@pytest.mark.parametrize("chance", [0.0, 0.001, 0.5])
def test_coin_flips_are_not_mistaken_for_repeats(chance):
    data = bf.simulate(lambda n, rng: rng.random((n, 1)) < chance, 20_000).data
    assert abs(data.mean() - chance) < 0.015


def test_models_must_agree_in_shape():
    with pytest.raises(ValueError, match=r"different shapes: \(3,\) and \(4,\)"):
        as_sources(bf.GaussianNoise(1, 3), bf.GaussianNoise(1, 4))


def test_too_large_a_request_is_refused_before_it_starts():
    for request in (lambda: bf.simulate(shifted(0), 1e11), lambda: bf.forecast(np.ravel, shifted(0), 1e10)):
        with pytest.raises(ValueError, match="limit of 4 GB"):
            request()
    with pytest.raises(ValueError, match="temporary disk"):
        bf.train(shifted(0), shifted(1), n=1e15)


def test_global_generators_are_left_as_they_were():
    before = np.random.get_state()[1].copy(), random.getstate()  # noqa: NPY002
    bf.simulate(global_generators(), 1000)
    assert np.array_equal(np.random.get_state()[1], before[0]) and random.getstate() == before[1]  # noqa: NPY002


@pytest.mark.parametrize(
    "pool",
    [
        lambda: ThreadPoolExecutor(3),
        lambda: bf.workers(2),
        lambda: ProcessPoolExecutor(2, get_context("fork")),
    ],
)
def test_workers_give_the_same_draws_after_tensorflow_has_loaded(pool):
    tensorflow_and_keras()[0].ones(2).numpy()
    with pool() as executor:
        for model in (global_generators(), tilt_models()[1]):
            shared = bf.simulate(model, 3000, seed=4, executor=executor).data
            assert np.array_equal(shared, bf.simulate(model, 3000, seed=4).data)
            assert len(np.unique(shared, axis=0)) == 3000


def test_workers_that_copy_one_private_generator_are_caught():
    private = np.random.default_rng(0)
    with bf.workers(2) as pool, pytest.raises(ValueError, match="repeats"):
        bf.simulate(lambda n, rng: time.sleep(0.1) or private.random((n, 2)), 1000, executor=pool)


def test_a_dask_cluster_survives_a_worker_killed_midway(tmp_path):
    tensorflow_and_keras()
    parent, killed = os.getpid(), tmp_path / "killed"

    def fragile(n, rng):
        data = rng.standard_normal((n, 3))
        if os.getpid() != parent and data[0, 0] > 1 and not killed.exists():
            killed.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return data

    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        executor = client.get_executor(pure=False)
        assert np.array_equal(
            bf.simulate(fragile, 2000, executor=executor).data, bf.simulate(fragile, 2000).data
        )
        assert killed.exists()
        sweeps = [
            bf.sweep(tilt_models, bf.sigma(3), {"noise": [1, 2]}, method=bf.reference, n=2000, executor=e)
            for e in (executor, None)
        ]
        assert sweeps[0].table.equals(sweeps[1].table)


def test_slow_batches_are_kept_and_reused(tmp_path):
    calls = []

    def slow(n, rng):
        calls.append(time.sleep(0.002))
        if len(calls) == 20:
            raise KeyboardInterrupt
        return rng.random((n, 2)), {"kind": rng.choice(["a", "b"], n)}

    source = replace(as_source(slow), cache=tmp_path)
    with pytest.raises(KeyboardInterrupt):
        bf.simulate(source, 640)
    resumed = bf.simulate(source, 640)
    assert len(calls) == 3 + 32 + 1  # the probe, each batch once, and the one that was interrupted
    fresh = bf.simulate(slow, 640)
    assert np.array_equal(resumed.data, fresh.data) and resumed.params.equals(fresh.params)
