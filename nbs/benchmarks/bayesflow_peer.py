"""Trains BayesFlow on the draws in a folder. It runs in its own environment, which needs Python 3.12."""

import os
import sys
import time
import timeit
from functools import partial
from pathlib import Path

os.environ["KERAS_BACKEND"] = "jax"

import bayesflow
import keras
import numpy as np

folder, seed, rules = Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3:]
given = dict(np.load(folder / "in.npz"))
labels = np.repeat(np.eye(2, dtype="float32"), [len(given["m0"]), len(given["m1"])], axis=0)
draws = {"x": np.vstack([given["m0"], given["m1"]]).astype("float32"), "model_indices": labels}


def log_k(workflow, data):
    return np.asarray(workflow.estimate(conditions={"x": data.astype("float32")})["log_odds"])[:, 1]


for rule in rules:
    keras.utils.set_random_seed(seed)
    start = time.perf_counter()
    workflow = bayesflow.ModelComparisonWorkflow(inference_conditions="x", scoring_rules=rule)
    workflow.fit_offline(draws, epochs=6, batch_size=1024, verbose=0)
    seconds, batch = time.perf_counter() - start, given["m1"][:100_000]
    calls = timeit.repeat(partial(log_k, workflow, batch), number=1, repeat=6 if seed == 0 else 1)
    rate = len(batch) / np.median(calls[-5:])  # the first call compiles, and only seed 0's rate is reported
    np.savez(folder / f"{rule}.npz", log_k=log_k(workflow, given["test"]), seconds=seconds, rate=rate)
