"""The default network on sets, series, maps, features and flat data, against their exact ln K.

Parts: `development`, which runs by default, and `frozen`, which is only for the final table. In the environment,
PROBLEMS is a list of names or kinds, SEEDS a list of seeds, and DRAWS the training draws of each model.
Lists take commas. A run replaces only the rows of its own problems, seeds and draws. Chances are in per cent.
"""

import multiprocessing
import os
import resource
import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from common import HERE, main, rms, timed, write_table
from reference import LEVELS, THRESHOLDS, listed, read_table, seeds

import bayesfc as bf

sys.path.append(str(HERE.parent / "tests"))
from structured_problems import PAIRS

OF_M1, OF_M0 = 3000, 1000


def marked_draws(pair):
    """Fresh draws of M1 and then of M0, the same for every seed, and their exact ln K."""
    rng = np.random.default_rng(2024)
    data = np.concatenate([pair.m1(OF_M1, rng)[0], pair.m0(OF_M0, rng)[0]])
    return data, pair.exact(data)


def scores(found, claimed, exact):
    inside, miss = np.abs(exact) <= 20, np.abs(found - exact)
    row = {"RMS error": rms(miss[inside])}
    for level, threshold in zip(LEVELS, THRESHOLDS):
        for column, log_k in ((f"{level} sigma", found), (f"exact at {level}", exact)):
            row[column] = f"{100 * np.mean(log_k[:OF_M1] > threshold):.1f}"
    return {**row, "% within two errors": f"{100 * np.mean((miss <= 2 * claimed)[inside]):.1f}"}


def measured(make, draws, seed):
    """Runs in a process of its own, and reads the costs before the test draws add to them."""
    pair, start = make(), sum(os.times()[:4])
    net, seconds = timed(bf.train, pair.m0, pair.m1, n=draws, seed=seed)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    costs = {"seconds": seconds, "CPU s": sum(os.times()[:4]) - start, "peak GB": peak / 1e9}
    data, exact = marked_draws(pair)
    found = net.estimate(data, check=False)
    chosen = " ".join(repr(net).replace("|", "/").split())
    return {**scores(found.value, found.error, exact), **costs, "chosen": f"`{chosen}`"}


def selected(pairs):
    """The kind of each pair that PROBLEMS asks for."""
    kinds, words = {name: make().kind for name, make in pairs.items()}, listed("PROBLEMS", ",".join(pairs))
    if unknown := set(words) - {*kinds, *kinds.values()}:
        sys.exit(f"PROBLEMS has {sorted(unknown)}. Choose from {[*kinds, *sorted(set(kinds.values()))]}.")
    return {name: kind for name, kind in kinds.items() if name in words or kind in words}


def run(table, pairs):
    def place(row):
        return list(pairs).index(row["problem"]), int(row["draws"].replace(",", "")), int(row["seed"])

    draws = int(os.environ.get("DRAWS", 100_000))
    for name, kind in selected(pairs).items():
        for seed in seeds():
            # A child's peak starts from its parent's, which the small server keeps low.
            with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as child:
                result = child.submit(measured, pairs[name], draws, seed).result()
            row = {"problem": name, "kind": kind, "draws": f"{draws:,}", "seed": seed, **result}
            old = [kept for kept in read_table(table) if kept["problem"] in pairs and list(kept) == list(row)]
            rows = {place(each): each for each in [*old, row]}
            write_table(table, [rows[key] for key in sorted(rows)])


def development():
    run("structures", PAIRS)


def frozen():
    from frozen_problems import FROZEN

    run("structures_frozen", FROZEN)


if __name__ == "__main__":
    sys.argv[1:] = sys.argv[1:] or ["development"]
    main(development, frozen)
