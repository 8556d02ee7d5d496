"""Nested sampling on the published 21-cm sets. Samplers that are not installed are left out."""

import logging
import os
from functools import partial
from importlib.util import find_spec

import numpy as np
from common import main, rms, write_table

import bayesfc as bf
from bayesfc import cm21
from bayesfc.evidence.nested_sampling import _on_cube


def nautilus(log_like, dims, live, rng):
    from nautilus import Sampler

    sampler = Sampler(
        np.asarray,
        log_like,
        n_dim=dims,
        n_live=4 * live,
        vectorized=True,
        n_networks=0,
        seed=rng.integers(2**30),
    )
    sampler.run(n_eff=1000, discard_exploration=True)
    return sampler.log_z, sampler.n_eff**-0.5


def ultranest(log_like, dims, live, rng):
    from ultranest import ReactiveNestedSampler

    logging.getLogger("ultranest").addHandler(logging.NullHandler())
    sampler = ReactiveNestedSampler([str(i) for i in range(dims)], log_like, vectorized=True)
    result = sampler.run(
        min_num_live_points=live,
        show_status=False,
        viz_callback=None,
        max_num_improvement_loops=0,
        max_ncalls=2e6,
    )
    return result["logz"], result["logzerr"]


def estimates(name, models, data):
    """ln K and its error. The other samplers make one run from the whole prior, as they would on their own."""
    if not (sampler := {"nautilus": nautilus, "ultranest": ultranest}.get(name)):
        with bf.workers(2) as pool:
            return bf.nested(*models, name, executor=pool).estimate(data)[:2]
    (m0, m1), rng = models, np.random.default_rng(0)
    dims = m1.priors.dims
    value, error = np.transpose([sampler(partial(_on_cube, m1, row), dims, 25 * dims, rng) for row in data])
    return value - [m0.log_likelihood(row, {}, 1)[0] for row in data], error


def cpu_seconds():
    """Of this process and its finished workers."""
    return sum(os.times()[:4])


def speed():
    models, sets, rows = cm21.models(), cm21.published_sets(), []
    for name, module, count in [
        ("polychord", "pypolychord", 20),
        ("dynesty", "dynesty", 20),
        ("ultranest", "ultranest", 4),
        ("nautilus", "nautilus", 2),
    ]:
        if not find_spec(module):
            continue
        data, published, start = sets.data[:: 2000 // count], sets.polychord[:: 2000 // count], cpu_seconds()
        value, error = estimates(name, models, data)
        cost = {"sampler": name, "sets": count, "CPU s for each K": (cpu_seconds() - start) / count}
        marks = {
            "claimed error": rms(error),
            "error against the integral": rms(value - bf.reference(*models)(data)),
        }
        rows.append({**cost, **marks, "pull against published": rms((value - published) / (2**0.5 * error))})
    write_table("samplers", rows)
    start = cpu_seconds()
    bf.forecast(bf.train(*models), models[1], 1_000_000)
    network = (cpu_seconds() - start) / 3600
    hours = {
        "network, with training": network,
        **{row["sampler"]: row["CPU s for each K"] * 1e6 / 3600 for row in rows[:2]},
    }
    write_table(
        "cost",
        [
            {
                "a million K by": name,
                "CPU hours": value,
                "log10 of the ratio": float(np.log10(value / network)),
            }
            for name, value in hours.items()
        ],
    )


def foreground_scatter():
    """PolyChord's own scatter: with foregrounds, repeated on one set, and on the sets that have no signal."""
    models, sets = cm21.models(0.015, foregrounds=True), cm21.published_sets(foregrounds=True)
    m0, data, noise = models[0], sets.data[0], bf.GaussianNoise(0.015, 118)
    with bf.workers(2) as pool:
        jobs = [pool.submit(bf.nested(noise, m0, "polychord", seed=seed).estimate, data) for seed in range(6)]
        value, error, _ = np.hstack([job.result() for job in jobs])
    offset = value - bf.reference(noise, m0)(data)
    difference = sets.polychord - bf.reference(*models)(sets.data, check=False)
    spread = {
        "mean less the integral": float(offset.mean()),
        "scatter of ln Z0": float(offset.std(ddof=1)),
        "claimed": rms(error),
    }
    write_table(
        "foreground_scatter",
        [
            {
                "runs": len(value),
                **spread,
                "published ln K less the integral, no signal": rms(difference[~sets.has_signal]),
            }
        ],
    )


if __name__ == "__main__":
    main(speed, foreground_scatter)
