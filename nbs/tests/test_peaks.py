"""The reference and the posterior, for any likelihood and any number of peaks."""

import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from likelihood_problems import PROBLEMS, angles, bump, integral, log_uniform, uniform, white
from problems import rms
from scipy import special, stats

import bayesfc as bf
from bayesfc.evidence.estimators import estimate_draws

X = np.linspace(-1, 1, 60)
NOISE = bf.GaussianNoise(1.0, 60)


def assert_close(estimate, exact, most=0.1):
    assert rms(estimate.value - exact) < most
    assert (np.abs(estimate.value - exact) < 5 * estimate.error + 0.03).all()


@pytest.mark.parametrize("name", PROBLEMS)
def test_every_kind_of_likelihood_matches_its_exact_answer(name):
    m0, m1, exact = PROBLEMS[name]()
    data, params = bf.simulate(m1, 16, seed=11)
    truth, reference = exact(data), bf.reference(m0, m1)
    near = np.abs(truth) < 20
    assert near.sum() >= 4
    assert_close(reference.estimate(data[near]), truth[near])
    assert_close(estimate_draws(reference, data[near], params[near]), truth[near])


@pytest.mark.parametrize("count", [2, 3, 4])
def test_every_labelling_is_counted(count):
    """Loud bumps that do not overlap: the evidence is that of each alone, times the number of labellings."""
    places = np.linspace(-0.75, 0.75, count)
    data = 8 * bump(X, places, 0.05).sum(axis=0) + np.random.default_rng(count).normal(size=60)
    alone = [
        integral(
            lambda a, u: white(a[:, None] * bump(X, u, 0.05)),
            data[None],
            a=uniform(2, 14, 96),
            u=uniform(place - 0.1, place + 0.1, 96),
        )
        + np.log(0.1)
        for place in places
    ]

    def lines(**p):
        return sum(p[f"a{i}"][:, None] * bump(X, p[f"u{i}"], 0.05) for i in range(count))

    each = {"a": bf.Uniform(2, 14), "u": bf.Uniform(-1, 1)}
    sky = bf.Signal(lines, **{f"{name}{i}": each[name] for i in range(count) for name in each}) + NOISE
    assert_close(bf.reference(NOISE, sky).estimate(data), sum(alone) + math.lgamma(count + 1), 0.15)


def test_a_mixture_has_both_of_its_labellings():
    def sample(rng, share, left, right):
        first = rng.random((len(share), 100)) < share[:, None]
        return rng.normal(np.where(first, left[:, None], right[:, None]))

    def log_likelihood(data, share, left, right):
        one, other = (np.exp(-((data - mean[:, None]) ** 2) / 2) for mean in (left, right))
        return np.log(share[:, None] * one + (1 - share[:, None]) * other + 1e-300).sum(axis=1)

    centre = bf.Uniform(-20, 20)
    model = bf.LikelihoodModel(sample, log_likelihood, share=bf.Uniform(0, 1), left=centre, right=centre)
    data = sample(np.random.default_rng(0), *np.array([[0.25], [-6.0], [7.0]]))
    chain = bf.posterior(model, data)
    assert chain.weights @ (chain.columns["left"] < 0) == pytest.approx(0.5, abs=0.03)


def test_the_posterior_weighs_unequal_modes():
    """The data fix the square of a parameter, and its prior favours one root."""
    prior = bf.Gaussian(0.5, 2)
    model = bf.Signal(lambda root: 100 * root[:, None] ** 2 * X, root=prior) + NOISE
    chain = bf.posterior(model, 400 * X)
    expected = special.expit(stats.norm.logpdf(2, 0.5, 2) - stats.norm.logpdf(-2, 0.5, 2))
    assert chain.weights @ (chain.columns["root"] > 0) == pytest.approx(expected, abs=0.02)


def test_the_aliases_of_a_period_are_all_counted():
    """At whole-number times, each frequency below 3 has five aliases that fit exactly as well."""
    t = np.sort(np.random.default_rng(0).choice(200, 60, replace=False))

    def wave(amp, frequency, phase):
        return amp[:, None] * np.sin(2 * np.pi * frequency[:, None] * t + phase[:, None])

    noise, angle = NOISE, bf.Uniform(0, 2 * np.pi)
    sky = bf.Signal(wave, amp=bf.Uniform(0, 2), frequency=bf.Uniform(0, 3), phase=angle) + noise
    data, params = bf.simulate(sky, 8)
    axes = {"amp": uniform(0, 2, 16), "frequency": uniform(0, 0.5, 2400), "phase": angles(40)}
    exact, reference = integral(lambda **p: white(wave(**p)), data, **axes), bf.reference(noise, sky)
    assert_close(reference.estimate(data), exact)
    assert_close(estimate_draws(reference, data[exact < 20], params[exact < 20]), exact[exact < 20])


def test_a_whole_number_parameter():
    def step(size, start):
        return size[:, None] * (np.arange(60) >= start[:, None])

    sky = bf.Signal(step, size=bf.Uniform(0, 20), start=stats.randint(1, 60)) + NOISE
    data = bf.simulate(sky, 12).data
    starts = np.arange(1, 60), np.full(59, 1 / 59)
    exact = integral(lambda **p: white(step(**p)), data, size=uniform(0, 20, 600), start=starts)
    assert_close(bf.reference(NOISE, sky).estimate(data), exact)


def test_hard_edges_in_the_noise():
    """Twenty values within 1 of a level: it must lie between the largest less 1 and the smallest plus 1."""

    def model(prior):
        return bf.LikelihoodModel(
            lambda rng, level: rng.uniform(-1, 1, (len(level), 20)) + level[:, None],
            lambda data, level: np.where(np.abs(data - level[:, None]).max(axis=1) < 1, 0, -np.inf),
            level=prior,
        )

    reference, data = bf.reference(model(0.0), model(bf.Uniform(-50, 50))), bf.simulate(model(0.0), 12).data
    assert_close(reference.estimate(data), np.log((2 - np.ptp(data, axis=1)) / 100))
    assert reference(data[0] + 5) == 1e6
    with pytest.raises(ValueError, match="impossible under both"):
        reference(3 * data[0])


def test_a_count_where_no_background_is_expected_is_certain():
    source = bf.Signal(lambda rate: rate[:, None] * np.ones(3), rate=bf.Uniform(0, 1))
    reference = bf.reference(bf.Poisson(np.zeros(3)), bf.Poisson(source))
    np.testing.assert_allclose(reference([[0, 0, 0], [0, 1, 0]]), [np.log(-np.expm1(-3) / 3), 1e6], atol=1e-3)
    with pytest.raises(ValueError, match="whole"):
        reference([0, 0.5, 0])


def test_a_ripple_marked_as_a_nuisance_has_all_of_its_fits_counted():
    def ripple(size, frequency):
        return size[:, None] * np.sin(frequency[:, None] * X)

    def line(height):
        return height[:, None] * bump(X, np.array([0.2]), 0.1)

    def at(size, frequency, height=None):
        return white(ripple(size, frequency) + (0 if height is None else line(height)))

    m0 = bf.Nuisance(ripple, size=bf.LogUniform(0.3, 3), frequency=bf.Uniform(5, 60)) + NOISE
    m1 = bf.Signal(line, height=bf.Uniform(0, 3)) + m0
    data, axes = bf.simulate(m1, 12).data, {"size": log_uniform(0.3, 3, 30), "frequency": uniform(5, 60, 900)}
    exact = integral(at, data, height=uniform(0, 3, 16), **axes) - integral(at, data, **axes)
    assert_close(bf.reference(m0, m1).estimate(data), exact)


def test_a_huge_foreground_in_noise_of_unknown_level():
    """Flat priors far wider than the fit leave a closed form for each noise level."""
    basis, line = np.vander(X, 4).T, bump(X, np.array([0.2]), 0.1)[0]
    priors = {f"c{i}": bf.Uniform(-1e6, 1e6) for i in range(4)}
    m0 = bf.Nuisance(lambda **c: np.column_stack([*c.values()]) @ basis, **priors)
    m0 += bf.GaussianNoise(bf.LogUniform(0.5, 2), 60)
    m1 = bf.Signal(lambda: 2 * line) + m0
    data, (sigma, shares) = bf.simulate(m1, 12).data, log_uniform(0.5, 2, 96)

    def log_z(rows):
        misfit = np.linalg.lstsq(basis.T, rows.T)[1]
        return special.logsumexp(-misfit[:, None] / sigma**2 / 2 - 56 * np.log(sigma), b=shares, axis=1)

    assert_close(bf.reference(m0, m1).estimate(data), log_z(data - 2 * line) - log_z(data))


def test_a_wide_uniform_offset_is_integrated_in_closed_form():
    m0 = bf.Signal(lambda offset: offset[:, None] + 0 * X, offset=bf.Uniform(-1e4, 1e4)) + NOISE
    data = bf.simulate(m1 := bf.Signal(lambda: X) + m0, 20).data
    np.testing.assert_allclose(bf.reference(m0, m1)(data), data @ X - X @ X / 2, atol=1e-5)


def test_a_bump_that_most_of_its_prior_hides_is_not_taken_for_linear():
    sky = bf.Signal(lambda u: 6 * bump(X, u, 0.1), u=bf.Gaussian(-40, 200)) + NOISE
    data, (u, shares) = 6 * bump(X, np.array([0.3]), 0.1), uniform(-1, 1, 960)
    exact = integral(
        lambda u: white(6 * bump(X, u, 0.1)), data, u=(u, 2 * shares * stats.norm.pdf(u, -40, 200))
    )
    assert_close(bf.reference(NOISE, sky).estimate(data), exact)


def test_constraints_tables_and_images_together():
    def spot(a, u, v):
        return a[:, None, None] * bump(X[::8], u, 0.3)[:, :, None] * bump(X[::8], v, 0.3)[:, None]

    place, noise = bf.Uniform(-1, 1), bf.GaussianNoise(1.0, (8, 8))
    sky = (bf.Signal(spot, a=1.0, u=place, v=place) + noise).where(lambda u: u > 0)
    sky = sky.with_priors(pd.DataFrame({"a": [3.0, 30.0]}))
    data, axes = bf.simulate(sky, 12).data, {"u": uniform(0, 1, 192), "v": uniform(-1, 1, 384)}
    heights = np.array([3.0, 30.0]), np.full(2, 0.5)
    exact = integral(lambda **p: white(spot(**p).reshape(-1, 64)), data.reshape(-1, 64), a=heights, **axes)
    assert_close(bf.reference(noise, sky).estimate(data), exact)


def test_the_true_parameters_find_a_needle_that_an_observation_is_refused_for():
    def needle(a, b):
        return 3 * np.sin(np.outer(1e3 * a, 1 + X) + np.outer(1e3 * b, X**2))[:, ::4]

    noise = bf.GaussianNoise(1.0, 15)
    sky = bf.Signal(needle, a=bf.Uniform(0, 30), b=bf.Uniform(0, 30)) + noise
    data, params = bf.simulate(sky, 3)
    best = [
        sky.log_likelihood(row, params[i : i + 1], 1) - noise.log_likelihood(row, {}, 1)
        for i, row in enumerate(data)
    ]
    reference = bf.reference(noise, sky)
    # The peak is wider than one part in three million of each prior.
    led = estimate_draws(reference, data, params).value
    assert (led > np.ravel(best) - 2 * np.log(3e6)).all()
    with pytest.raises(ValueError, match="could change a verdict"):
        reference(data)


def test_a_likelihood_that_is_nan_names_the_parameters():
    model = bf.LikelihoodModel(
        lambda rng, a: rng.normal(a)[:, None],
        lambda data, a: np.where(a > 0.9, np.nan, 0),
        a=bf.Uniform(0, 1),
    )
    with pytest.raises(ValueError, match=r"NaN or infinite within its prior, at \{'a': 0\.9"):
        bf.reference(model.with_priors(a=0), model)([0.0])


def test_too_many_parameters_are_refused():
    priors = {f"a{i}": bf.LogUniform(1, 2) for i in range(60)}
    with pytest.raises(ValueError, match="60 parameters"):
        bf.reference(NOISE, bf.Signal(lambda **a: np.column_stack([*a.values()]), **priors) + NOISE)


@settings(max_examples=12, deadline=None, derandomize=True)
@given(dims=st.integers(1, 8), width=st.floats(0, 5), seed=st.integers(0, 100))
def test_any_slanted_gaussian_peak_has_its_known_evidence(dims, width, seed):
    rng = np.random.default_rng(seed)
    basis = rng.normal(size=(dims, 60)) * 10 ** rng.uniform(-1, width - 1, (dims, 1))
    priors = {f"a{i}": stats.norm() for i in range(dims)}  # which hides the closed form
    sky = bf.Signal(lambda **a: np.column_stack([*a.values()]) @ basis, **priors) + NOISE
    data = bf.simulate(sky, 1, seed).data[0]
    precision = np.eye(dims) + basis @ basis.T
    exact = ((basis @ data) @ np.linalg.solve(precision, basis @ data) - np.linalg.slogdet(precision)[1]) / 2
    assert_close(bf.reference(NOISE, sky).estimate(data), exact, 0.15)
