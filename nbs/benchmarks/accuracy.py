"""The default network on the problems with exact answers, beside BayesFlow."""

import numpy as np
from common import bayesflow, main, rms, timed, write_table

import bayesfc as bf
from bayesfc._base.parallel import tensorflow_and_keras
from bayesfc.validation.suite import PROBLEMS

SEEDS, DRAWS, TEST = (0, 1, 2), 500_000, 2000
LEVELS = [bf.sigma(level) for level in (2, 3, 5)]


def marked_draws(problem, of_m1=TEST):
    data = np.vstack(
        [bf.simulate(problem.m0, TEST, seed=100).data, bf.simulate(problem.m1, of_m1, seed=101).data]
    )
    return data, problem.exact(data)


def error(found, exact):
    """The RMS error over equally many draws of each model, for ln K in -20 to 20."""
    found, exact = found[: 2 * TEST], exact[: 2 * TEST]
    return rms((found - exact)[np.abs(exact) < 20])


def forecast_pulls(net, problem, found, exact, seed):
    """A default forecast's distance from the truth, in its own errors, at each threshold that is ever reached."""
    ours, large = (
        bf.forecast(net, problem.m1, seed=seed),
        bf.forecast(net, problem.m1, 400_000, seed=seed + 200),
    )
    # The truth is a larger forecast, corrected by the verdicts that the exact ln K changes.
    truths = [large.probability(c).value + c(exact[TEST:]).mean() - c(found[TEST:]).mean() for c in LEVELS]
    answers = [ours.probability(c) for c in LEVELS]
    return [(p.value - truth) / p.error for p, truth in zip(answers, truths) if truth > 1e-3]


def inference_rates(net, batch, peer):
    """Rows a second of both trained networks, on the same batch."""
    net(batch)  # the first call compiles
    ours, theirs = (
        len(batch) / float(np.median([timed(net, batch)[1] for _ in range(5)])),
        float(peer["rate"]),
    )
    return {"bayesfc rows/s": ours, "BayesFlow rows/s": theirs, "ratio": ours / theirs}


def suite():
    tensorflow_and_keras()
    rows, honesty, rates = [], [], []
    for name, make in PROBLEMS.items():
        problem, rules = make(), ["cross_entropy", "leaky_exponential"]
        data, exact = marked_draws(problem, of_m1=20_000)
        label, runs, inside, pulls = {"problem": name.replace("_", " ")}, [], [], []
        for seed in SEEDS:
            draws = [
                bf.simulate(model, DRAWS, 2 * seed + m).data
                for m, model in enumerate((problem.m0, problem.m1))
            ]
            net, seconds = timed(bf.train, *draws, n=DRAWS, seed=seed)
            value, claimed, _ = net.estimate(data, check=False)
            peers = bayesflow(draws, data[: 2 * TEST], rules, seed)
            errors = {rule: error(peer["log_k"], exact) for rule, peer in peers.items()}
            best = min(errors, key=errors.get)
            if seed == 0:
                rates.append({**label, **inference_rates(net, draws[1][:100_000], peers[best])})
            rules = [
                rule for rule in rules if errors[rule] < 1.3 * errors[best]
            ]  # a clear loser is not run again
            runs.append([error(value, exact), errors[best], seconds, peers[best]["seconds"]])
            inside.append(
                (np.abs(value - exact) < 2 * claimed)[: 2 * TEST][np.abs(exact[: 2 * TEST]) < 20].mean()
            )
            pulls += forecast_pulls(net, problem, value, exact, seed)
        each, mean = np.transpose(runs), np.mean(runs, axis=0).tolist()
        ours, theirs = (", ".join(f"{e:.3f}" for e in each[i]) for i in (0, 1))
        rows.append(
            {
                **label,
                "bayesfc error": ours,
                "BayesFlow error": theirs,
                "ratio": mean[1] / mean[0],
                "bayesfc s": mean[2],
                "BayesFlow s": mean[3],
            }
        )
        within = f"{np.sum(np.abs(pulls) < 2)} of {len(pulls)}"
        honesty.append(
            {
                **label,
                "ln K within 2 errors": f"{np.mean(inside):.0%}",
                "probabilities within 2 errors": within,
                "their RMS pull": rms(pulls),
            }
        )
        write_table("suite", rows)
        write_table("honesty", honesty)
        write_table("inference", rates)


def draws():
    rows = []
    for name, make in PROBLEMS.items():
        problem = make()
        data, exact = marked_draws(problem)
        nets = {f"{n:,} draws": bf.train(problem.m0, problem.m1, n=n) for n in (10**4, 10**5, 10**6)}
        rows.append(
            {
                "problem": name.replace("_", " "),
                **{key: error(net(data, check=False), exact) for key, net in nets.items()},
            }
        )
    write_table("draws", rows)


def time_series():
    problem, n = PROBLEMS["time_series"](), 2_000_000
    data, exact = marked_draws(problem)
    errors = {
        f"error, seed {seed}": error(bf.train(problem.m0, problem.m1, n=n, seed=seed)(data), exact)
        for seed in SEEDS
    }
    write_table("time_series", [{"draws": n, **errors}])


if __name__ == "__main__":
    main(suite, draws, time_series)
