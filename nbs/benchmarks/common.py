"""Timing, and the tables that the benchmarks page includes."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
BAYESFC = str(Path(sys.executable).with_name("bayesfc"))


def timed(function, *args, **kwargs):
    """The function's result, and the seconds that it took."""
    start = time.perf_counter()
    return function(*args, **kwargs), time.perf_counter() - start


def run_process(*command):
    """The exit status, seconds and peak memory in GB of a whole process."""
    # A child's peak starts from its parent's, so a small process in between does the measuring.
    measure = (
        "import resource, subprocess, sys, time; start = time.perf_counter();"
        "status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL);"
        "print(status, time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    status, seconds, peak = subprocess.check_output(
        [sys.executable, "-c", measure, *map(str, command)]
    ).split()
    return int(status), float(seconds), int(peak) * (1 if sys.platform == "darwin" else 1024) / 1e9


def run_study(name, seed, out):
    """One row for a whole `bayesfc run`."""
    status, seconds, memory = run_process(BAYESFC, "run", name, "--seed", seed, "--out", out, "--overwrite")
    answers = json.loads(Path(out, "results.json").read_text())["probability"]
    chances = {key: f"{100 * p['value']:.2f} ± {100 * p['error']:.2f}" for key, p in answers.items()}
    return {
        "study": f"`{name}`",
        "seed": seed,
        **chances,
        "exit status": status,
        "seconds": seconds,
        "peak GB": memory,
    }


def bayesflow(draws, test, rules, seed):
    """BayesFlow's ln K on `test`, its training seconds and its rows a second, for each rule."""
    python = os.environ.get("BAYESFLOW_PYTHON") or sys.exit(
        "Set BAYESFLOW_PYTHON to a Python with bayesflow>=2.1 and jax."
    )
    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder, "in.npz"), m0=draws[0], m1=draws[1], test=test)
        subprocess.run(
            [python, HERE / "bayesflow_peer.py", folder, str(seed), *rules], check=True, capture_output=True
        )
        return {rule: dict(np.load(Path(folder, f"{rule}.npz"))) for rule in rules}


def rms(values):
    return float(np.sqrt(np.mean(np.square(values))))


def _cell(value):
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return f"{value:,}" if isinstance(value, int) else str(value)


def write_table(name, rows):
    """Print the rows, and save them as results/NAME.md."""
    lines = [
        list(rows[0]),
        ["---"] * len(rows[0]),
        *([_cell(value) for value in row.values()] for row in rows),
    ]
    text = "".join(f"| {' | '.join(line)} |\n" for line in lines)
    (HERE / "results").mkdir(exist_ok=True)
    (HERE / "results" / f"{name}.md").write_text(text, encoding="utf-8")
    print(text, flush=True)


def main(*parts):
    """Run the parts named on the command line, or all of them."""
    by_name = {part.__name__: part for part in parts}
    for name in sys.argv[1:] or by_name:
        by_name[name]()
