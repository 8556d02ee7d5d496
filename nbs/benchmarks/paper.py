"""The 21-cm studies: the emulator, whole runs, accuracy and design sweeps."""

import tempfile
from copy import copy
from pathlib import Path

import numpy as np
from common import bayesflow, main, rms, run_study, timed, write_table

import bayesfc as bf
from bayesfc import cm21
from bayesfc.cm21.signal import PRIORS, Emulator, redshift, released_emulator
from bayesfc.models.joint_priors import PriorSet

LEVELS = [bf.sigma(level) for level in (2, 3, 5)]


def emulator():
    params = PriorSet(PRIORS).sample(50_000, np.random.default_rng(0))
    ours, theirs = Emulator(cm21.frequencies()), copy(released_emulator())
    theirs.z = redshift(cm21.frequencies())
    ours(**params)
    (fast, our_seconds), ((slow, _), their_seconds) = (
        timed(ours, **params),
        timed(theirs, np.column_stack(list(params.values()))),
    )
    rates = {"bayesfc signals/s": 50_000 / our_seconds, "globalemu signals/s": 50_000 / their_seconds}
    write_table(
        "emulator",
        [
            {
                **rates,
                "ratio": their_seconds / our_seconds,
                "largest difference, mK": float(np.abs(1000 * fast - slow).max()),
            }
        ],
    )


def scores(name, log_k, reference, sets):
    """Errors against the integral, and verdicts against PolyChord's on the sets with a signal."""
    band, polychord_band = ((values > 3) & (values < 20) for values in (reference, sets.polychord))
    agreement = bf.compare(log_k[sets.has_signal], sets.polychord[sets.has_signal]).verdicts["agreement"]
    return {
        "estimator": name,
        "error, ln K 3 to 20": rms((log_k - reference)[band]),
        "error, all sets": rms(log_k - reference),
        "against PolyChord, 3 to 20": rms((log_k - sets.polychord)[polychord_band]),
        "agreement, 3 sigma": f"{agreement.iloc[0]:.1%}",
        "agreement, 5 sigma": f"{agreement.iloc[1]:.1%}",
    }


def marked_studies(studies, models, sets):
    """Run each (study, seed) as a whole process, and mark its network."""
    reference, runs, networks = bf.reference(*models)(sets.data), [], []
    marks = [
        scores("PolyChord", sets.polychord, reference, sets),
        scores("`bf.reference`", reference, reference, sets),
    ]
    marks.append(scores("the authors' network", sets.authors_network, reference, sets))
    for study, seed in studies:
        with tempfile.TemporaryDirectory() as out:
            runs.append(run_study(study, seed, out))
            networks.append(bf.load(Path(out, "network.npz"), model=models[0]))
        marks.append(scores(f"`{study}`, seed {seed}", networks[-1](sets.data, check=False), reference, sets))
    return runs, marks, reference, networks


def noise_only():
    models, sets = cm21.models(), cm21.published_sets()
    runs, marks, reference, _ = marked_studies(
        [(name, seed) for name in ("paper", "paper-original") for seed in (0, 1, 2)], models, sets
    )
    write_table("paper_runs", runs)
    draws = [bf.simulate(model, 500_000, m).data for m, model in enumerate(models)]
    for rule, peer in bayesflow(draws, sets.data, ["cross_entropy", "leaky_exponential"], 0).items():
        marks.append(scores(f"BayesFlow, {rule.replace('_', ' ')}", peer["log_k"], reference, sets))
    write_table("paper_accuracy", marks)


def noise_levels():
    rows = []
    for noise in (0.025, 0.05, 0.15):
        m0, m1 = cm21.models(noise)
        data = bf.simulate(m1, 3000, seed=100).data
        exact = bf.reference(m0, m1)(data, check=False)
        errors = [
            rms((bf.train(m0, m1, seed=seed)(data) - exact)[(exact > 3) & (exact < 20)]) for seed in (0, 1, 2)
        ]
        rows.append(
            {
                "noise, mK": round(1000 * noise),
                **{f"error, seed {seed}": value for seed, value in enumerate(errors)},
            }
        )
    write_table("noise_levels", rows)


def corrected(chances, net_log_k, exact):
    """True probabilities: a network's, plus the mean change of verdict on draws that were also integrated."""
    changes = [c(exact).astype(float) - c(net_log_k) for c in LEVELS]
    return [
        (p.value + d.mean(), np.hypot(p.monte_carlo, d.std() / len(d) ** 0.5))
        for p, d in zip(chances, changes)
    ]


def foregrounds():
    models = cm21.models(0.015, foregrounds=True)
    runs, marks, _, (net, *_) = marked_studies(
        [("paper-foregrounds", seed) for seed in (0, 1, 2)], models, cm21.published_sets(foregrounds=True)
    )
    write_table("foreground_runs", runs)
    write_table("foreground_accuracy", marks)
    fc, data = bf.forecast(net, models[1], 400_000, seed=100), bf.simulate(models[1], 5000, seed=101).data
    truth = corrected(
        [fc.probability(c) for c in LEVELS], net(data), bf.reference(*models)(data, check=False)
    )
    write_table(
        "foreground_truth",
        [{f"{s} sigma": f"{100 * p:.2f} ± {100 * e:.2f}" for s, (p, e) in zip((2, 3, 5), truth)}],
    )


def sweep():
    noises, (m0, m1) = np.geomspace(0.01, 0.3, 20), cm21.models()
    single = timed(lambda: bf.forecast(bf.train(m0, m1), m1, 1_000_000))[1]
    curve, seconds = timed(bf.sweep, cm21.models, bf.sigma(3), {"noise": noises})
    gaps = []
    for noise, found in zip(noises, curve.table["probability"]):
        m0, m1 = cm21.models(noise)
        # Integration gives the verdict wherever the sweep's own network puts ln K within 4 of the threshold.
        net, data = bf.design.quick_network(m0, m1), bf.simulate(m1, 200_000, seed=100).data
        log_k = net(data, check=False)
        near = np.flatnonzero(np.abs(log_k - 5.912) < 4)
        some = near[:2000]
        change = (
            bf.sigma(3)(bf.reference(m0, m1)(data[some], check=False)).mean()
            - bf.sigma(3)(log_k[some]).mean()
        )
        gaps.append(100 * (found - bf.sigma(3)(log_k).mean() - change * len(near) / len(data)))
    costs = {"sweep, s": seconds, "one forecast, s": single, "ratio": seconds / single}
    write_table(
        "sweep", [{**costs, "RMS gap, points": rms(gaps), "largest gap, points": float(np.abs(gaps).max())}]
    )


if __name__ == "__main__":
    main(emulator, noise_only, noise_levels, foregrounds, sweep)
