import numpy as np
import pytest
from problems import rms, tilt_log_k, tilt_models
from scipy import special, stats

import bayesfc as bf
from bayesfc.networks.nuisance_summaries import nuisance_summary
from bayesfc.validation import suite

T = np.linspace(0, 1, 30)


def test_linear_gaussian_models_have_a_closed_form():
    m0, m1 = tilt_models()
    data = bf.simulate(m1, 50).data
    result = bf.reference(m0, m1).estimate(data)
    np.testing.assert_allclose(result.value, tilt_log_k(data), atol=1e-9)
    assert not result.error.any()


def test_the_bump_matches_quadrature_within_its_errors():
    noise, problem = bf.GaussianNoise(1, 50), suite.bump()
    shape = bf.Signal(
        lambda amp, mu: amp[:, None] * np.exp(-50 * (suite.X - mu[:, None]) ** 2),
        amp=bf.LogUniform(0.1, 10),
        mu=bf.Uniform(-1, 1),
    )
    data = bf.simulate(problem.m1, 400).data
    value, error, _ = bf.reference(noise, shape + noise).estimate(data)
    assert rms(value - problem.exact(data)) < 0.03
    assert np.mean(np.abs(value - problem.exact(data)) < 2 * error + 1e-3) > 0.9


def test_very_loud_signals_are_refined():
    # A SciPy prior hides the closed form from the integrator, but not from us.
    noise, basis = bf.GaussianNoise(1, 30), np.vander(T, 3).T
    wide = stats.norm(0, 300)
    m1 = bf.Signal(lambda a, b, c: np.column_stack([a, b, c]) @ basis, a=wide, b=wide, c=wide) + noise
    data = bf.simulate(m1, 6).data
    exact = stats.multivariate_normal(cov=np.eye(30) + 300**2 * basis.T @ basis).logpdf(
        data
    ) - stats.norm.logpdf(data).sum(axis=1)
    value, error, _ = bf.reference(noise, m1).estimate(data)
    assert (np.abs(value - exact) < 4 * error).all() and error.max() < 0.1


def test_a_constraint_renormalises_the_prior():
    noise = bf.GaussianNoise(1, 30)
    cut = (bf.Signal(lambda a: a[:, None] * T, a=bf.Uniform(-2, 2)) + noise).where(lambda a: a > 1)
    narrow = bf.Signal(lambda a: a[:, None] * T, a=bf.Uniform(1, 2)) + noise
    data = bf.simulate(cut, 20).data
    assert np.abs(bf.reference(narrow, cut)(data)).max() < 0.02
    value, error, _ = bf.nested(narrow, cut, live_per_dim=200).estimate(data[0])
    assert abs(value[0]) < 3.5 * error[0]


def box_evidence(data, basis, low, high):
    """ln Z of a linear model with uniform priors, from SciPy's multivariate normal distribution function."""
    cov = np.linalg.inv(basis @ basis.T)
    best = cov @ basis @ data
    mass = stats.multivariate_normal(best, cov, seed=0).cdf(high, lower_limit=low)
    volume = np.linalg.slogdet(2 * np.pi * cov)[1] / 2 - np.log(high - low).sum()
    return stats.norm.logpdf(data - best @ basis).sum() + volume + np.log(mass)


def test_the_edges_of_a_nuisance_prior_are_counted():
    basis, line = np.vander(T, 3, increasing=True).T, np.exp(-20 * (T - 0.5) ** 2)
    low, high = np.array([-1e5, -3, -2]), np.array([1e5, 3, 2.0])
    priors = {name: bf.Uniform(a, b) for name, a, b in zip("abc", low, high)}
    m0 = bf.Nuisance(lambda a, b, c: np.column_stack([a, b, c]) @ basis, **priors) + bf.GaussianNoise(1, 30)
    m1 = bf.Signal(lambda: 2 * line) + m0
    data = bf.simulate(m1, 12).data
    exact = [
        box_evidence(row - 2 * line, basis, low, high) - box_evidence(row, basis, low, high) for row in data
    ]
    assert rms(bf.reference(m0, m1)(data) - exact) < 0.05


def test_a_curved_nuisance_outside_21_cm_gets_an_exact_answer_and_a_good_network():
    """A line on a decaying baseline. The level is linear, so a grid over the rest is exact."""
    line = np.exp(-100 * (T - 0.4) ** 2)
    baseline = bf.Nuisance(
        lambda level, rate: level[:, None] * np.exp(-rate[:, None] * T),
        level=bf.Gaussian(1e5, 1e4),
        rate=bf.Uniform(1, 4),
    )
    m0 = baseline + bf.GaussianNoise(1, 30)
    m1 = bf.Signal(lambda amp: amp[:, None] * line, amp=bf.Gaussian(0, 2)) + m0
    data, params = bf.simulate(m1, 60, seed=1)

    def evidence(row, rate, width):
        shapes = np.exp(-np.outer(rate + np.linspace(-2e-3, 2e-3, 801), T))
        modes = np.stack([1e4 * shapes, width * line + 0 * shapes], axis=2)
        precision, residual = modes.transpose(0, 2, 1) @ modes + np.eye(2), (row - 1e5 * shapes)[..., None]
        best = np.linalg.solve(precision, modes.transpose(0, 2, 1) @ residual)
        chi2 = ((residual - modes @ best) ** 2).sum(axis=(1, 2)) + (best**2).sum(axis=(1, 2))
        return special.logsumexp(-(chi2 + np.linalg.slogdet(precision)[1]) / 2)

    exact = np.array(
        [evidence(row, rate, 2) - evidence(row, rate, 0) for row, rate in zip(data, params["rate"])]
    )
    assert rms(bf.reference(m0, m1)(data) - exact) < 0.05
    assert rms((bf.train(m0, m1, n=50_000, recipe="densities")(data) - exact)[exact < 20]) < 0.4


@pytest.mark.parametrize("push", [[3, 3], [3, -3], [-3, 3], [-3, -3]])
def test_a_fit_pushed_into_a_corner_of_its_prior_is_summarised_by_a_point_inside(push):
    basis = 20 * np.array([np.ones_like(T), T])
    priors = {"a": bf.Uniform(0, 1), "b": bf.Uniform(0, 1)}
    m0 = bf.Nuisance(lambda a, b: np.column_stack([a, b]) @ basis, **priors) + bf.GaussianNoise(1, 30)
    data = (np.heaviside(push, 0) + 0.01 * np.array(push)) @ basis
    cells = (np.arange(1000) + 0.5) / 1000
    grid = dict(zip("ab", (axis.ravel() for axis in np.meshgrid(cells, cells))))
    weights = special.softmax(m0.log_likelihood(data, grid, 10**6))
    summary = nuisance_summary(m0)
    medians = [special.ndtri(np.quantile(grid[p], 0.5, weights=weights, method="inverted_cdf")) for p in "ab"]
    np.testing.assert_allclose(
        summary(data[None])[0, -2:], np.take(medians, summary.nuisance.order), atol=0.5
    )


def test_linear_terms_on_wide_data_need_no_covariance_matrix():
    x, noise = np.linspace(-1, 1, 100_000), bf.GaussianNoise(2.0, 100_000)
    line = bf.Signal(lambda a: a[:, None] * x, a=bf.Gaussian(0, 0.05))
    sky = line + bf.Signal(lambda b: b[:, None] * np.ones_like(x), b=bf.Gaussian(0, 0.03)) + noise
    data, modes = bf.simulate(sky, 3).data, np.array([0.05 * x, 0.03 + 0 * x]) / 2
    power = 1 + (modes**2).sum(axis=1)  # the two modes are orthogonal
    exact = ((data / 2 @ modes.T) ** 2 / power - np.log(power)).sum(axis=1) / 2
    np.testing.assert_allclose(bf.reference(noise, sky)(data), exact, atol=1e-6)


def test_wide_data_give_the_answers_of_their_binned_copy():
    def models(copies):
        t, noise = np.repeat(T, copies), bf.GaussianNoise(copies**0.5, 30 * copies)
        floor = bf.Nuisance(lambda level: level[:, None] * np.exp(-t), level=bf.Uniform(900, 1100))
        line = bf.Signal(lambda mu: 2 * np.exp(-50 * (t - mu[:, None]) ** 2), mu=bf.Uniform(0, 1))
        return floor + noise, floor + line + noise, line + noise

    wide, narrow = models(300), models(1)
    data = bf.simulate(wide[1], 2).data
    binned = data.reshape(2, 30, 300).mean(axis=2)
    np.testing.assert_allclose(bf.reference(*wide[:2])(data), bf.reference(*narrow[:2])(binned), atol=0.05)
    data = bf.simulate(wide[2], 1).data
    chains = bf.posterior(wide[2], data), bf.posterior(narrow[2], data.reshape(30, 300).mean(axis=1))
    assert np.ptp([chain.weights @ chain.columns["mu"] for chain in chains]) < 0.005


def test_wide_signals_that_are_too_varied_are_refused(monkeypatch):
    monkeypatch.setenv("BAYESFC_MEMORY_GB", "0.05")
    t, noise = np.arange(10_000), bf.GaussianNoise(1, 10_000)
    sky = bf.Signal(lambda f: np.sin(f[:, None] * t), f=bf.Uniform(0, 3)) + noise
    with pytest.raises(ValueError, match=r"distinct signals.*limit of 0\.05 GB"):
        bf.reference(noise, sky)
