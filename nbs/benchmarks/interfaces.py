"""Every public feature, through Python and the command line, on small and large inputs."""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from common import BAYESFC, main, run_process, timed, write_table

import bayesfc as bf

PAIR = """
import numpy as np, bayesfc as bf
x = np.linspace(0, 1, {size})
m0 = bf.GaussianNoise(1, len(x))
def chirp(a, b):
    return a[:, None] * np.cos(b[:, None] * x**2) / len(x) ** 0.5
m1 = bf.Signal(chirp, a=bf.Uniform(0, 8), b=bf.Uniform(0, 9)) + m0
"""


def process_row(label, *command):
    status, seconds, memory = run_process(*command)
    assert status == 0, label
    return {"whole process": label, "seconds": seconds, "peak GB": memory}


def scaling():
    rows = []
    for size, n in [
        (1, 10**5),
        (10, 10**3),
        (10, 10**5),
        (10, 10**6),
        (10, 10**7),
        (100, 10**5),
        (1000, 10**4),
        (10_000, 10**4),
    ]:
        code = PAIR.format(size=size) + f"bf.forecast(bf.train(m0, m1, n={n}), m1, {n})"
        rows.append(
            process_row(f"train and forecast: {size:,} values, {n:,} draws", sys.executable, "-c", code)
        )
    for n in (10**7, 10**8):
        code = PAIR.format(size=1) + f"bf.stream_probability(np.ravel, m1, bf.sigma(3), {n})"
        rows.append(process_row(f"`stream_probability`: 1 value, {n:,} draws", sys.executable, "-c", code))
    write_table("scaling", rows)


def command_line():
    example = (
        Path(__file__).parents[2].joinpath("README.md").read_text().split("```python")[1].split("```")[0]
    )
    rows = [
        process_row("`import bayesfc`", sys.executable, "-c", "import bayesfc"),
        process_row("`bayesfc --help`", BAYESFC, "--help"),
    ]
    rows.append(process_row("the README's example", sys.executable, "-c", example))
    with tempfile.TemporaryDirectory() as folder:
        rows.append(process_row("`bayesfc new`", BAYESFC, "new", folder))
        rows.append(process_row("`bayesfc run` on that", BAYESFC, "run", folder, "--out", f"{folder}/out"))
        rows.append(process_row("`bayesfc run demo`", BAYESFC, "run", "demo", "--out", f"{folder}/demo"))
        for name, n in [("one.csv", 1), ("many.csv", 10**5), ("many.npy", 10**6)]:
            data, path = np.random.default_rng(0).normal(size=(n, 50)), Path(folder, name)
            np.save(path, data) if path.suffix == ".npy" else np.savetxt(path, data, "%.6f", ",")
            rows.append(
                process_row(
                    f"`bayesfc evaluate`: {n:,} rows of {path.suffix}",
                    BAYESFC,
                    "evaluate",
                    f"{folder}/out",
                    path,
                )
            )
    write_table("command_line", rows)


def slow_draw(rng):
    end = time.process_time() + 0.01
    while time.process_time() < end:
        pass
    return rng.random(10)


def calls():
    exec(PAIR.format(size=100), names := {})
    m0, m1, three = names["m0"], names["m1"], bf.sigma(3)
    net, exact, data = bf.train(m0, m1), bf.reference(m0, m1), bf.simulate(m1, 10**6).data
    fc, seconds = timed(bf.forecast, net, m1, 10**6)
    with tempfile.TemporaryDirectory() as folder:
        tasks = {
            "`net.save`, then `bf.load`": lambda: net.save(f"{folder}/net") or bf.load(f"{folder}/net"),
            "`net`: one observation, 1,000 times": lambda: [net(row) for row in data[:1000]],
            "`net`: a million rows": lambda: net(data),
            "`reference`: 10,000 rows": lambda: exact(data[:10_000]),
            "`validate`": lambda: bf.validate(net, m0, m1),
            "`probability`": lambda: fc.probability(three),
            "`curve`": fc.curve,
            "`conditional` on two parameters": lambda: fc.conditional(three, "a", "b"),
            "`importance`": lambda: fc.importance(three),
            "`reweight`": lambda: fc.reweight(a=bf.TruncatedGaussian(4, 1, 0, 8)),
            "`plot_triangle`": lambda: bf.plot_triangle(fc, three),
            "`fc.save`, then `bf.load`": lambda: fc.save(f"{folder}/fc") or bf.load(f"{folder}/fc"),
            "`predictive_odds`": lambda: bf.predictive_odds(net, m0, m1),
            "`signal_bands`": lambda: bf.signal_bands(net, m1, three),
            "`posterior`": lambda: bf.posterior(m1, data[0]),
            "`fisher`": lambda: bf.fisher(m0, m1, {"a": 0}, {"a": 4, "b": 3}),
        }
        rows = [{"call": "`forecast`: a million draws", "seconds": seconds}]
        rows += [{"call": label, "seconds": timed(task)[1]} for label, task in tasks.items()]
    slow = bf.one_at_a_time(slow_draw)
    rows.append({"call": "`simulate`: 2,000 draws of 10 ms", "seconds": timed(bf.simulate, slow, 2000)[1]})
    with bf.workers(2) as pool:
        rows.append(
            {
                "call": "the same on 2 workers, with their start",
                "seconds": timed(bf.simulate, slow, 2000, executor=pool)[1],
            }
        )
    write_table("calls", rows)


if __name__ == "__main__":
    main(calls, command_line, scaling)
