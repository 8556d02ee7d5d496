"""More pairs like those of likelihood_problems.py, which are kept out of the reference's development."""

import numpy as np
from likelihood_problems import (
    TURN,
    Problem,
    angles,
    gaussian_amplitudes,
    in_blocks,
    integral,
    linear,
    log_sum,
    periods,
    uniform,
)
from scipy import special, stats

import bayesfc as bf


def pulsation():
    """Counts in 100 uneven exposures, from a source of unknown brightness that may pulse."""
    t, shape, rate = np.sort(np.random.default_rng(21).uniform(0, 100, 100)), 6, 3

    def pulses(depth, frequency, phase):
        return np.exp(depth[:, None] * np.cos(TURN * frequency[:, None] * t + phase[:, None]))

    def exact(data, fineness=1):
        def at(**p):  # the level's gamma prior is conjugate
            profile = pulses(**p)
            log_total = np.log((rate + profile.sum(axis=1)) / (rate + 100))
            return linear(np.log(profile) - log_total[:, None], -shape * log_total)

        depth, frequency = uniform(0.1, 0.9, 14 * fineness), uniform(0.1, 1, 1300 * fineness)
        return integral(at, data, depth=depth, frequency=frequency, phase=angles(36 * fineness))

    level = stats.gamma(shape, scale=1 / rate)
    steady = bf.Signal(lambda level: level[:, None] * np.ones(100), level=level)
    pulsar = bf.Signal(
        lambda level, depth, frequency, phase: level[:, None] * pulses(depth, frequency, phase),
        level=level,
        depth=bf.Uniform(0.1, 0.9),
        frequency=bf.Uniform(0.1, 1),
        phase=bf.Uniform(0, TURN),
    )
    return Problem(bf.Poisson(steady), bf.Poisson(pulsar), exact)


def chirp():
    """A rising tone in correlated noise, whose frequency and drift lie along a narrow ridge."""
    t, scale = np.linspace(0, 1, 96), 0.7
    cov = 0.4 ** np.abs(np.arange(96)[:, None] - np.arange(96))

    def angle(start, drift):
        return TURN * (start[:, None] * t + drift[:, None] * t**2 / 2)

    def tone(amp, start, drift, phase):
        return amp[:, None] * np.sin(angle(start, drift) + phase[:, None])

    def exact(data, fineness=1):
        whiten = np.linalg.inv(np.linalg.cholesky(cov)).T

        def at(start, drift):
            shapes = np.stack([scale * f(angle(start, drift)) @ whiten for f in (np.sin, np.cos)], axis=1)
            filters, diagonal = gaussian_amplitudes(shapes, [1, 1])
            constant = -np.log(diagonal).sum(axis=0)
            return lambda rows: ((rows @ filters) ** 2).sum(axis=0) / 2 + constant

        axes = {"start": uniform(5, 25, 330 * fineness), "drift": uniform(0, 20, 170 * fineness)}
        return integral(at, data @ whiten, **axes)

    noise = bf.GaussianNoise(cov=cov)
    priors = {"start": bf.Uniform(5, 25), "drift": bf.Uniform(0, 20), "phase": bf.Uniform(0, TURN)}
    return Problem(noise, bf.Signal(tone, amp=stats.rayleigh(scale=scale), **priors) + noise, exact)


def change_point():
    """A failure rate that jumps on an unknown day, so that the likelihood is a staircase."""
    day, trials, a, b = np.arange(60), np.random.default_rng(23).integers(5, 25, 60), 4, 12

    def step(before, after, when):
        return np.where(day < when[:, None], before[:, None], after[:, None])

    def log_z(failures, total):
        return special.betaln(a + failures, b + total - failures) - special.betaln(a, b)

    def exact(data, fineness=1):
        def block(rows):
            k, n = np.cumsum(rows, axis=1), np.cumsum(trials)
            terms = log_z(k, n) + log_z(k[:, -1:] - k, n[-1] - n)
            return log_sum(terms[:, 5:55], np.full(50, 1 / 50)) - terms[:, -1]

        return in_blocks(block, data, 1024)

    rate = stats.beta(a, b)
    steady = bf.Signal(lambda before: before[:, None] * np.ones(60), before=rate)
    jump = bf.Signal(step, before=rate, after=rate, when=bf.Uniform(5, 55))
    return Problem(bf.Binomial(steady, trials), bf.Binomial(jump, trials), exact)


def rotating_angle():
    """Fifty directions at uneven times, which may scatter about one that turns with an unknown period."""
    t = np.sort(np.random.default_rng(24).uniform(0, 300, 50))

    def centre(period, phase):
        return TURN * t / period[:, None] + phase[:, None]

    def sample(rng, kappa, period, phase):
        return (centre(period, phase) + rng.vonmises(0, kappa[:, None], (len(kappa), 50))) % TURN

    def log_likelihood(directions, kappa, period, phase):
        aligned = np.cos(directions - centre(period, phase)).sum(axis=1)
        return kappa * aligned - 50 * np.log(TURN * special.i0(kappa))

    def exact(data, fineness=1):
        # Over the phase and kappa, the integral depends only on the length of the sum of the unit vectors.
        (kappa, share), lengths = uniform(0.4, 2.2, 24 * fineness), np.linspace(0, 50, 2001)
        table = log_sum(np.log(special.i0(lengths[:, None] * kappa)) - 50 * np.log(special.i0(kappa)), share)

        def at(period):
            turns = np.exp(-1j * TURN * t[:, None] / period)
            return lambda rows: np.interp(np.abs(rows @ turns), lengths, table)

        return integral(at, np.exp(1j * data), period=periods(0.5, 100, 9000 * fineness))

    priors = {"kappa": bf.Uniform(0.4, 2.2), "period": bf.LogUniform(0.5, 100), "phase": bf.Uniform(0, TURN)}
    turning = bf.LikelihoodModel(sample, log_likelihood, **priors)
    return Problem(turning.with_priors(kappa=0, period=1, phase=0), turning, exact)


HELD_OUT = {make.__name__: make for make in (pulsation, chirp, change_point, rotating_angle)}
