"""The reference, and forecasts corrected by it, against the exact answers of models with likelihoods.

Parts: `accuracy` and `forecasts`, which run by default, and `truths`, which `forecasts` reads. In the environment,
PROBLEMS is a list of names or groups ("development", "held_out"), SEEDS a list of seeds, PEERS a list of samplers
(or "none") and BUDGET the seconds of each forecast. Lists take commas. A run replaces only its own problems' rows.
Samplers that are not installed are left out. A PolyChord that was built with MPI needs mpi4py.
"""

import json
import math
import multiprocessing
import os
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from common import HERE, main, rms, run_process, write_table
from scipy import stats

import bayesfc as bf

sys.path.append(str(HERE.parent / "tests"))
from held_out_likelihoods import HELD_OUT
from likelihood_problems import PROBLEMS

ALL, LEVELS = {**PROBLEMS, **HELD_OUT}, (3, 5)
THRESHOLDS = np.log(1 / (2 * stats.norm.sf(LEVELS)) - 1)


def listed(variable, default):
    return os.environ.get(variable, default).split(",")


def seeds():
    return [int(seed) for seed in listed("SEEDS", "0,1,2")]


def label(name):
    return {"problem": name, "group": "held out" if name in HELD_OUT else "development"}


def for_each_problem(job):
    """The job's results for the chosen problems, from two workers with one thread each."""
    groups = {"development": PROBLEMS, "held_out": HELD_OUT}
    names = [name for word in listed("PROBLEMS", "development,held_out") for name in groups.get(word, [word])]
    for library in ("OMP", "OPENBLAS", "MKL", "TF_NUM_INTRAOP", "TF_NUM_INTEROP"):
        os.environ[f"{library}_THREADS" if "TF" in library else f"{library}_NUM_THREADS"] = "1"
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        for name, result in zip(names, pool.map(job, names)):
            print(f"{name} is done", file=sys.stderr)
            yield result


def read_table(name):
    if not (path := HERE / "results" / f"{name}.md").exists():
        return []
    header, _, *lines = (line[2:-2].split(" | ") for line in path.read_text(encoding="utf-8").splitlines())
    return [dict(zip(header, line)) for line in lines]


def update_table(name, rows):
    if rows:
        kept = ALL.keys() - {row["problem"] for row in rows}
        old = [row for row in read_table(name) if row["problem"] in kept and list(row) == list(rows[0])]
        write_table(name, sorted(old + rows, key=lambda row: list(ALL).index(row["problem"])))


def cpu_timed(function, *args, **kwargs):
    start = time.process_time()
    return function(*args, **kwargs), time.process_time() - start


def percent(value, error):
    return f"{100 * value:.2f} ± {100 * error:.2f}"


# Each peer takes ln L on the unit cube, and returns ln Z, its error, and whether it met its cap.

CALLS = 80_000  # for each evidence


def live_points(dims):
    return max(100, 25 * dims)


def dynesty(log_like, dims, wanted, seed):
    from dynesty import NestedSampler

    settings = {"nlive": live_points(dims), "bootstrap": 0, "rstate": np.random.default_rng(seed)}
    sampler = NestedSampler(lambda point: log_like(point[None])[0], np.asarray, dims, **settings)
    sampler.run_nested(dlogz=0.5, maxcall=CALLS, print_progress=False)
    return sampler.results.logz[-1], sampler.results.logzerr[-1], sampler.ncall >= CALLS


def nautilus(log_like, dims, wanted, seed):
    from nautilus import Sampler

    # It needs two dimensions. More samples cost it little once it has explored, so it aims at our error.
    settings = {"n_dim": max(dims, 2), "n_networks": 0, "vectorized": True, "seed": seed}
    # Large batches, and bounds that are seldom rebuilt or split, make it about three times as quick.
    settings |= {"n_live": 300, "n_batch": 500, "n_update": 1500, "split_threshold": 1e4}
    sampler = Sampler(np.asarray, lambda cube: log_like(cube[:, :dims]), **settings)
    finished = sampler.run(f_live=0.05, n_eff=min(2 / wanted**2, 10_000), n_like_max=CALLS)
    return sampler.log_z, sampler.n_eff**-0.5, not finished


def pypolychord(log_like, dims, wanted, seed):
    from pypolychord import PolyChordSettings, run_polychord

    # It has no cap on calls, but makes about four for each repeat of each dead point.
    repeats = 2 * dims
    most = CALLS // (4 * repeats)
    files = ["read_resume", "write_resume", "posteriors", "equals", "cluster_posteriors"]
    off = dict.fromkeys([*files, "write_prior", "write_live", "write_dead"], False)
    quick = {"nlive": live_points(dims), "num_repeats": repeats, "precision_criterion": 0.05}
    with tempfile.TemporaryDirectory() as folder:
        options = {"base_dir": folder, "max_ndead": most, "feedback": -1, "seed": seed, **quick, **off}
        settings = PolyChordSettings(dims, 0, **options)
        result = run_polychord(lambda point: (log_like(point[None])[0], []), dims, 0, settings)
    return result.logZ, result.logZerr, result.ndead >= most + live_points(dims)


PEERS = {peer.__name__: peer for peer in (dynesty, nautilus, pypolychord)}


def peer_evidence(peer, model, data, wanted, seed):
    def log_like(cube):
        params = model.priors.transform(np.clip(cube, 1e-15, 1 - 1e-15))
        return np.maximum(model.log_likelihood(data, params, len(cube)), -1e29)

    if model.priors.dims == 0:
        return log_like(np.empty((1, 0)))[0], 0.0, False
    with warnings.catch_warnings(action="ignore"):
        return peer(log_like, model.priors.dims, wanted, seed)


def peer_row(sampler, models, data, exact, ours):
    """One sampler's cost and error on a few data sets, and its cost at the error `ours`."""
    import_module(sampler)  # outside the timing
    runs, seconds = cpu_timed(
        lambda: [
            [peer_evidence(PEERS[sampler], m, row, ours, i) for m in models] for i, row in enumerate(data)
        ]
    )
    log_z, errors, capped = np.array(runs, float).transpose(2, 1, 0)
    misses, claimed = log_z[1] - log_z[0] - exact, np.hypot(*errors)
    missed = np.abs(misses) > np.maximum(1, 3 * claimed)
    counts = {"capped": capped.any(axis=0).sum(), "missed": missed.sum()}
    return {
        "peer": sampler,
        "CPU s a K": seconds / len(data),
        "claimed error": rms(claimed),
        "measured error": rms(misses),
        "CPU s at our error": seconds / len(data) * max(1, rms(claimed) / ours, rms(misses) / ours) ** 2,
        "runs": ", ".join(f"{n} of {len(data)} {what}" for what, n in counts.items() if n) or "finished",
    }


def refuses(estimator, data):
    try:
        estimator.estimate(data)
    except ValueError:
        return True
    return False


def blind(m0, m1, data):
    """ln K, its error, the CPU seconds with set-up, and the number of rows refused."""
    try:
        result, seconds = cpu_timed(lambda: bf.reference(m0, m1).estimate(data))
        return result.value, result.error, seconds, 0
    except ValueError:
        result, seconds = cpu_timed(lambda: bf.reference(m0, m1).estimate(data, check=False))
    # Groups that double in size, the most doubtful first, spare most rows a call of their own.
    edges = 2 ** np.arange(int(math.log2(len(data))) + 1)
    estimator, groups = bf.reference(m0, m1), np.split(data[np.argsort(-result.error)], edges)
    refused = sum(refuses(estimator, row) for group in groups if refuses(estimator, group) for row in group)
    return result.value, result.error, seconds, max(refused, 1)


def accuracy_of(name):
    m0, m1, exact = ALL[name]()
    sets = [
        np.vstack([bf.simulate(m0, 111, 2 * s).data, bf.simulate(m1, 223, 2 * s + 1).data]) for s in seeds()
    ]
    truth = exact(data := np.vstack(sets)).reshape(len(sets), -1)
    value, error, seconds, refused = map(np.array, zip(*(blind(m0, m1, rows) for rows in sets)))
    inside, miss = np.abs(truth) <= 20, np.abs(value - truth)
    # Beyond the range, a value is still wrong if it falls well within it.
    gap = np.where(inside, miss, np.abs(value.clip(-20, 20) - truth.clip(-20, 20)))
    ours, cost = rms(miss[inside]), float(seconds.sum() / truth.size)
    row = {
        "sets in range": int(inside.sum()),
        "RMS error": ours,
        "worst seed": max(rms(errors[kept]) for errors, kept in zip(miss, inside)),
        "% within two errors": 100 * float(np.mean((miss <= 2 * error + 0.01)[inside])),
        "confident misses": int(((gap > 1) & (error < 0.3)).sum()),
        "refused": int(refused.sum()),
        "CPU ms a K": 1000 * cost,
    }
    near = np.abs(truth.reshape(-1, 1) - np.linspace(*THRESHOLDS, 3)).argmin(axis=0)
    samplers = [s for s in listed("PEERS", ",".join(PEERS)) if s != "none" and find_spec(s)]
    # No error below that of the exact answer can be claimed.
    peers = [peer_row(s, (m0, m1), data[near], truth.ravel()[near], max(ours, 0.01)) for s in samplers]
    ratios = [{"raw ratio": p["CPU s a K"] / cost, "ratio": p["CPU s at our error"] / cost} for p in peers]
    return {**label(name), **row}, [{**label(name), **p, **ratio} for p, ratio in zip(peers, ratios)]


def accuracy():
    """The reference on 1,000 mock sets, and the peers on three: at each threshold, and half way between."""
    rows, peers = zip(*for_each_problem(accuracy_of))
    update_table("reference_accuracy", list(rows))
    update_table("reference_peers", [row for group in peers for row in group])
    update_table("reference_fastest", [min(group, key=lambda row: row["ratio"]) for group in peers if group])


def truth_of(name, repeats=32, size=4096):
    """Verdicts from a coarse grid, corrected without bias by the full one, mostly near the thresholds."""
    (_, m1, exact), rng, start = ALL[name](), np.random.default_rng(2024), time.process_time()
    chances, samples = np.empty((repeats, 2)), []
    for repeat in range(repeats):
        # Evenly spread parameters leave little scatter but the noise's.
        params = m1.priors.transform(stats.qmc.Sobol(m1.priors.dims, seed=rng).random(size) + 2.0**-31)
        data = np.asarray(m1.noise.sample(m1.mean(params, size), params, rng), float)
        above = exact(data, fineness=0.35)[:, None] - THRESHOLDS
        odds = np.clip(0.03 / (above**2).min(axis=1), 0.005, 0.5)
        chances[repeat], chosen = (above > 0).mean(axis=0), rng.random(size) < odds
        samples.append((data[chosen], above[chosen] > 0, odds[chosen], np.full(chosen.sum(), repeat)))
    data, coarse, odds, repeat = map(np.concatenate, zip(*samples))
    np.add.at(chances, repeat, (1.0 * (exact(data)[:, None] > THRESHOLDS) - coarse) / (size * odds[:, None]))
    answers = {
        f"{k} sigma": percent(column.mean(), stats.sem(column)) for k, column in zip(LEVELS, chances.T)
    }
    sizes = {"sets": repeats * size, "on the full grid": len(data), "CPU s": time.process_time() - start}
    return {**label(name), **answers, **sizes}


def truths():
    """The true chances, in per cent. They use bayesfc only to make the mock data."""
    update_table("reference_truths", list(for_each_problem(truth_of)))


def one_forecast(name, seed, path):
    """Runs in a process of its own."""
    m0, m1, _ = ALL[name]()
    result = bf.run(m0, m1, seed=seed, forecast={"seconds": float(os.environ.get("BUDGET", 20))})
    chances = [result.probability(bf.sigma(level)) for level in LEVELS]
    answers = [[float(p.value), float(p.error), str(p.status)] for p in chances]
    Path(path).write_text(json.dumps([answers, sum(os.times()[:4])]))


def forecast_row(name, seed, truth):
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "answers.json")
        code = f"import sys; sys.path.insert(0, {str(HERE)!r}); from reference import one_forecast; "
        status, _, memory = run_process(sys.executable, "-c", f"{code}one_forecast{name, seed, path}")
        failure = [[math.nan, math.nan, f"exit status {status}"]] * 2, math.nan
        answers, seconds = failure if status else json.loads(Path(path).read_text())
    row = {**label(name), "seed": seed}
    for level, (value, error, word) in zip(LEVELS, answers):
        true = truth[f"{level} sigma"]
        row[f"{level} sigma"], row[f"true at {level}"] = percent(value, error), true
        row[f"off at {level}"] = f"{100 * value - float(true.split()[0]):+.2f}"
        row[f"status at {level}"] = word
    return {**row, "CPU s": seconds, "peak GB": memory}


def forecasts_of(name):
    truth = {row["problem"]: row for row in read_table("reference_truths")}[name]
    return [forecast_row(name, seed, truth) for seed in seeds()]


def forecasts():
    """`bf.run` beside the true chances, in per cent."""
    update_table("reference_forecasts", [row for rows in for_each_problem(forecasts_of) for row in rows])


if __name__ == "__main__":
    sys.argv[1:] = sys.argv[1:] or ["accuracy", "forecasts"]
    main(truths, accuracy, forecasts)
