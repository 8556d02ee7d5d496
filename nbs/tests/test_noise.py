"""Every kind of noise, and joins of them, against SciPy."""

import pickle
import tracemalloc
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import cloudpickle
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import bayesfc as bf
from bayesfc.design import _SignalMemory
from bayesfc.models.composition import has_likelihood
from bayesfc.models.information import information_root
from bayesfc.studies.factories import model_maker
from bayesfc.studies.settings import read_study

X = np.linspace(0, 1, 6)
ERRORS, TRIALS = 0.5 + X, np.array([0, 1, 5, 20, 20, 300])
RED = np.exp(-np.abs(X - X[:, None]) / 0.4)
SCALE = bf.Uniform(0.5, 2)


def ramp(amp):
    return 0.2 + amp[:, None] * X


def kernel(height, length):
    return height[:, None, None] ** 2 * np.exp(-np.abs(X - X[:, None]) / length[:, None, None])


RAMP = bf.Signal(ramp, amp=bf.Uniform(0, 0.7))
JITTER = bf.GaussianNoise(lambda jitter: jitter, 6, jitter=SCALE)
SCALED = bf.GaussianNoise(lambda gain: gain[:, None] * ERRORS, gain=SCALE)
PROCESS = bf.GaussianNoise(cov=kernel, height=SCALE, length=SCALE)
WAITS = bf.LikelihoodModel(
    lambda rng, amp: rng.exponential(ramp(amp)),
    lambda data, amp: -(data / ramp(amp) + np.log(ramp(amp))).sum(axis=1),
    amp=bf.Uniform(0, 0.7),
)


class Kind(NamedTuple):
    model: bf.Model
    law: Callable  # from the signal and one set of parameters to SciPy's distribution


def normal(noise, cov):
    return Kind(RAMP + noise, lambda s, p: stats.multivariate_normal(s, cov(s, p)))


def process(p):
    return p["height"] ** 2 * np.exp(-np.abs(X - X[:, None]) / p["length"])


KINDS = {
    "fixed": normal(bf.GaussianNoise(ERRORS), lambda s, p: ERRORS**2),
    "fixed cov": normal(bf.GaussianNoise(cov=RED), lambda s, p: RED),
    "jitter": normal(JITTER, lambda s, p: p["jitter"] ** 2),
    "prior as sigma": normal(bf.GaussianNoise(SCALE, 6), lambda s, p: p["sigma"] ** 2),
    "errors + jitter": normal(bf.GaussianNoise(ERRORS) + JITTER, lambda s, p: ERRORS**2 + p["jitter"] ** 2),
    "two levels": normal(JITTER + SCALED, lambda s, p: (p["gain"] * ERRORS) ** 2 + p["jitter"] ** 2),
    "radiometer": normal(bf.GaussianNoise(lambda signal: signal / 3, 6), lambda s, p: (s / 3) ** 2),
    "cov + jitter + errors": normal(
        bf.GaussianNoise(cov=RED) + JITTER + bf.GaussianNoise(ERRORS),
        lambda s, p: RED + np.diag(ERRORS**2 + p["jitter"] ** 2),
    ),
    "levels + cov": normal(
        SCALED + bf.GaussianNoise(cov=RED), lambda s, p: RED + np.diag(p["gain"] * ERRORS) ** 2
    ),
    "uneven jitter + cov": normal(
        bf.GaussianNoise(lambda jitter: np.hypot(ERRORS, jitter[:, None] * (X > 0.5)), jitter=SCALE)
        + bf.GaussianNoise(cov=RED),
        lambda s, p: RED + np.diag(ERRORS**2 + p["jitter"] ** 2 * (X > 0.5)),
    ),
    "two levels + cov": normal(
        SCALED + bf.GaussianNoise(cov=RED) + JITTER,
        lambda s, p: RED + np.diag((p["gain"] * ERRORS) ** 2 + p["jitter"] ** 2),
    ),
    "process": normal(PROCESS, lambda s, p: process(p)),
    "everything": normal(
        bf.GaussianNoise(cov=RED)
        + PROCESS
        + bf.GaussianNoise(lambda signal, g: g[:, None] * signal, 6, g=SCALE),
        lambda s, p: RED + process(p) + np.diag(p["g"] * s) ** 2,
    ),
    "student": Kind(RAMP + bf.StudentTNoise(ERRORS, dof=9), lambda s, p: stats.t(9, s, ERRORS)),
    "free student": Kind(
        RAMP + bf.StudentTNoise(lambda sigma: sigma, 6, dof=bf.Uniform(8, 20), sigma=SCALE),
        lambda s, p: stats.t(p["dof"], s, p["sigma"]),
    ),
    "poisson": Kind(bf.Poisson(RAMP), lambda s, p: stats.poisson(s)),
    "poisson sum": Kind(
        bf.Poisson(30 * X) + RAMP + bf.Poisson(2, 6), lambda s, p: stats.poisson(s + 30 * X + 2)
    ),
    "binomial": Kind(bf.Binomial(RAMP, TRIALS), lambda s, p: stats.binom(TRIALS, s)),
    "likelihood": Kind(WAITS, lambda s, p: stats.expon(0, s)),
}
JOINS = {
    "gaussian join": ["fixed", "fixed cov"],
    "mixed join": ["jitter", "poisson sum", "process", "binomial"],
    "opaque join": ["student", "likelihood", "fixed"],
}
MODELS = {name: kind.model for name, kind in KINDS.items()}
MODELS |= {name: bf.join(*(MODELS[part] for part in parts)) for name, parts in JOINS.items()}
MODELS["join of joins"] = bf.join(MODELS["opaque join"], MODELS["mixed join"])
JOINS["join of joins"] = JOINS["opaque join"] + JOINS["mixed join"]
every_model, seeds = pytest.mark.parametrize("name", MODELS), given(seed=st.integers(0, 2**32))


def laws(name, point):
    return [KINDS[part].law(0.2 + point["amp"] * X, point) for part in JOINS.get(name, [name])]


def scipy_log_l(name, data, point):
    pairs = zip(laws(name, point), data.reshape(-1, 6))
    return sum((law.logpmf if hasattr(law, "logpmf") else law.logpdf)(row).sum() for law, row in pairs)


def draws(model, n, seed=0):
    data, params = model(n, np.random.default_rng(seed))
    return data, {name: column.to_numpy() for name, column in params.items()}


@every_model
@pytest.mark.parametrize("shared", [False, True])
def test_the_likelihood_is_scipys(name, shared):
    data, params = draws(model := MODELS[name], 4)
    if shared:  # one covariance then serves every row
        params = {key: values if key == "amp" else values[[0] * 4] for key, values in params.items()}
    expected = [scipy_log_l(name, data[0], {key: v[row] for key, v in params.items()}) for row in range(4)]
    assert model.log_likelihood(data[0], params, 4) == pytest.approx(expected, rel=1e-10)
    copy = pickle.loads(cloudpickle.dumps(_SignalMemory().sharing(model)))
    assert copy.log_likelihood(data[0], params, 4) == pytest.approx(expected, rel=1e-10)


@every_model
def test_draws_have_the_mean_and_covariance_of_their_own_parameters(name):
    data, params = draws(model := MODELS[name], 2)
    n, rng = 20_000, np.random.default_rng(1)
    both = {key: np.tile(values, n) for key, values in params.items()}
    data = model.noise.sample(model.mean(both, 2 * n), both, rng)[1::2]
    parts = laws(name, {key: values[1] for key, values in params.items()})
    other = np.hstack([law.rvs((n, 6) if hasattr(law, "ppf") else n, random_state=rng) for law in parts])
    i, j = np.triu_indices(data.shape[1])
    centre = other.mean(axis=0)
    ours, theirs = (np.hstack([x, x[:, i] * x[:, j]]) for x in (data - centre, other - centre))
    error = np.sqrt((ours.var(axis=0) + theirs.var(axis=0)) / n)
    assert (np.abs(ours.mean(axis=0) - theirs.mean(axis=0)) <= 5 * error).all()


@every_model
@seeds
def test_statistics_times_natural_parameters_are_the_table_of_likelihoods(name, seed):
    data, params = draws(model := MODELS[name], 3, seed)
    statistics = model.noise.statistics(data)
    assert (statistics is None) == any("student" in k or k == "likelihood" for k in JOINS.get(name, [name]))
    if statistics is not None:
        table = statistics @ model.noise.natural(model.mean(params, 3), params).T
        assert np.allclose(table, [model.log_likelihood(row, params, 3) for row in data], rtol=1e-9)


@pytest.mark.parametrize("name", [name for name in MODELS if name not in ("radiometer", "everything")])
@seeds
def test_the_score_is_the_slope_of_the_likelihood(name, seed):
    data, params = draws(model := MODELS[name], 3, seed)
    noise, signal = model.noise, model.mean(params, 3)
    step = 1e-6 * np.random.default_rng(seed).normal(size=signal.shape)
    up, down = (noise.log_density(data[0], signal + sign * step, params) for sign in (1, -1))
    along = (noise.score(data[0], signal, params) * step).reshape(3, -1).sum(axis=1)
    assert np.allclose(along, (up - down) / 2, rtol=1e-5, atol=1e-11)
    each = [noise.score(row, signal, params)[i] for i, row in enumerate(data)]
    assert np.allclose(noise.score(data, signal, params), each)


def test_only_a_fixed_covariance_counts_as_gaussian_noise():
    fixed = {name for name, model in MODELS.items() if has_likelihood(model, bf.GaussianNoise)}
    assert fixed == {"fixed", "fixed cov", "gaussian join"}
    assert all(map(has_likelihood, MODELS.values()))


def test_levels_that_leave_their_line_are_not_taken_to_be_on_it():
    def level(jitter, gain):
        return np.hypot(gain[:, None] * ERRORS, jitter[:, None])

    freed = (bf.GaussianNoise(level, jitter=SCALE, gain=1) + bf.GaussianNoise(cov=RED)).with_priors(
        gain=SCALE
    )
    data, params = draws(both := MODELS["two levels + cov"], 3)
    assert np.allclose(
        (RAMP + freed).log_likelihood(data[0], params, 3), both.log_likelihood(data[0], params, 3)
    )
    floors = bf.GaussianNoise(lambda floor: np.maximum(ERRORS, floor[:, None]), floor=bf.Uniform(0, 0.6))
    with pytest.raises(ValueError, match="another form at floor = 1"):
        draws((floors + bf.GaussianNoise(cov=RED)).with_priors(floor=1), 3)


@pytest.mark.parametrize("name", ["cov + jitter + errors", "levels + cov", "uneven jitter + cov"])
def test_a_fixed_covariance_with_jitter_is_never_factorised_again(name, monkeypatch):
    data, params = draws(model := MODELS[name], 50)
    monkeypatch.delattr(np.linalg, "cholesky")
    assert np.isfinite(model.log_likelihood(data[0], params, 50)).all()


def test_covariances_are_made_a_few_at_a_time_and_once_if_shared():
    sizes, t = [], np.arange(120.0)

    def cov(length):
        sizes.append(len(length))
        return np.exp(-np.abs(t - t[:, None]) / length[:, None, None])

    noise = bf.GaussianNoise(cov=cov, length=bf.Uniform(1, 5))
    tracemalloc.start()
    data, params = draws(noise, 600)  # all of their matrices would take 69 MB
    values = noise.log_likelihood(data[0], params, 600)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6 and noise.statistics(data) is None
    assert values[-1] == pytest.approx(
        stats.multivariate_normal(cov=cov(params["length"][-1:])[0]).logpdf(data[0])
    )
    sizes.clear()
    noise.log_likelihood(data[0], {"length": np.full(600, 2.0)}, 600)
    assert sizes == [1]


@pytest.mark.parametrize(
    "noise",
    [
        bf.GaussianNoise(lambda s: s[:, None, None] * np.ones((2, 3)), s=SCALE),
        bf.GaussianNoise(lambda s: s[:, None, None] * np.ones((2, 1)), (2, 3), s=SCALE),
        bf.GaussianNoise(lambda s: s[:, None], (2, 3), s=SCALE),
        bf.GaussianNoise(cov=lambda s: s[:, None, None] ** 2 * np.eye(6), size=(2, 3), s=SCALE),
    ],
)
def test_images(noise):
    image = bf.Signal(lambda amp: ramp(amp).reshape(-1, 2, 3), amp=bf.Uniform(0, 0.7))
    model = bf.join(image + noise, bf.Poisson(image))
    data, p = draws(model, 3)
    mean = ramp(p["amp"])
    expected = stats.norm.logpdf(data[0, :6], mean, p["s"][:, None]) + stats.poisson.logpmf(data[0, 6:], mean)
    assert np.allclose(model.log_likelihood(data[0], p, 3), expected.sum(axis=1))
    assert np.allclose(
        model.noise.natural(model.mean(p, 3), p) @ model.noise.statistics(data)[0], expected.sum(1)
    )


@pytest.mark.parametrize("unit", [1e-24, 1e24])
@pytest.mark.parametrize("name", ["level", "cov"])
def test_units_do_not_matter(name, unit):
    def noise(u):
        level = bf.GaussianNoise(lambda s: u * s, 6, s=SCALE) + bf.GaussianNoise(cov=u**2 * RED)
        return (
            level if name == "level" else level + bf.GaussianNoise(cov=lambda h: u**2 * kernel(h, h), h=SCALE)
        )

    data, params = draws(noise(1), 3)
    scaled = noise(unit).log_likelihood(unit * data[0], params, 3) + 6 * np.log(unit)
    assert np.allclose(scaled, noise(1).log_likelihood(data[0], params, 3))


@pytest.mark.parametrize(
    "model, law",
    [
        (bf.Poisson(bf.Signal(lambda p: np.outer(p, [1, 1]), p=0.5)), stats.poisson),
        (bf.Binomial(bf.Signal(lambda p: np.outer(p, [1, 1]), p=0.5), 3), lambda p: stats.binom(3, p)),
    ],
)
def test_the_ends_of_the_range_are_legal(model, law):
    params, data = {"p": np.array([0, 0.5, 1])}, np.array([[0, 0], [0, 3], [3, 3]])
    signal = model.mean(params, 3)
    exact = law(signal).logpmf(data[:, None]).sum(axis=2)
    assert np.allclose([model.log_likelihood(row, params, 3) for row in data], exact)
    table = model.noise.statistics(data) @ model.noise.natural(signal, params).T
    assert np.isfinite(table).all() and np.allclose(np.where(table < -1e20, -np.inf, table), exact)
    assert all(np.isfinite(model.noise.score(row, signal, params)).all() for row in data)


@pytest.mark.parametrize("kind", [bf.GaussianNoise, bf.StudentTNoise])
def test_a_level_of_zero_makes_data_impossible_and_draws_an_error(kind):
    noise, params = kind(bf.Uniform(0, 2), 6), {"sigma": np.array([0.0, 1.0])}
    assert noise.log_likelihood(X, params, 2)[0] == -np.inf
    assert np.isfinite(noise.score(X, np.zeros((2, 6)), params)).all()
    with pytest.raises(ValueError, match="sigma is zero"):
        bf.simulate(noise.with_priors(sigma=0), 5)


@pytest.mark.parametrize(
    "model, message",
    [
        (JITTER.with_priors(jitter=-1), "sigma is -1 at jitter = -1"),
        (bf.GaussianNoise(lambda v: np.where(v > 0, v, np.nan), 6, v=-4), "sigma is nan at v = -4"),
        (bf.GaussianNoise(cov=lambda a: a[:, None, None] * RED, a=bf.Uniform(-1, 0)), "definite at a = -0"),
        (bf.GaussianNoise(cov=lambda a: a[:, None, None] * RED, a=-2), "definite at a = -2"),
        (bf.GaussianNoise(cov=lambda a: a[:, None, None] * RED * np.nan, a=SCALE), "NaN or infinity at a ="),
        (bf.GaussianNoise(cov=lambda a: a[:, None, None] * np.triu(RED), a=SCALE), "not symmetric at a ="),
        (bf.GaussianNoise(lambda s: np.ones((3, 6)), s=2), r"shape \(3, 6\).* at s = 2"),
        (MODELS["free student"].with_priors(dof=-1), "dof must be positive.*dof = -1"),
        (MODELS["poisson"].with_priors(amp=-1.5), "rate is -0.1 in channel 1 at amp = -1.5"),
        (MODELS["binomial"].with_priors(amp=0.9), "probability is 1.1 in channel 5 at amp = 0.9"),
    ],
)
def test_bad_values_are_refused_with_their_parameters(model, message):
    with pytest.raises(ValueError, match=message):
        draws(model, 5)
    with pytest.raises(ValueError, match=message):
        model.log_likelihood(np.zeros(6), model.priors.sample(5, np.random.default_rng(0)), 5)


@pytest.mark.parametrize(
    "build, message",
    [
        (lambda: bf.GaussianNoise(lambda s: s, s=SCALE), "number of channels"),
        (lambda: bf.GaussianNoise(lambda signal: signal), "number of channels"),
        (lambda: bf.GaussianNoise(lambda s: s, 6), "one prior for each"),
        (lambda: bf.GaussianNoise(lambda s: s[0] * ERRORS, s=SCALE), "one row for each"),
        (lambda: bf.GaussianNoise(lambda s: s[:, None] * ERRORS, 7, s=SCALE), "check `size`"),
        (lambda: bf.GaussianNoise(cov=lambda s: s[0] * RED, s=SCALE), "one matrix for"),
        (lambda: bf.GaussianNoise(1.0, 6, jitter=SCALE), "to be a function"),
        (lambda: bf.GaussianNoise(sigma=1.0, cov=kernel, height=1, length=1), "either sigma or cov"),
        (lambda: bf.StudentTNoise(1.0, 6, dof=0), "dof must be positive"),
        (lambda: JITTER + bf.GaussianNoise(1.0, 7), "Cannot add noise of shape"),
        (lambda: bf.StudentTNoise(cov=RED), "needs a sigma"),
        (lambda: JITTER + JITTER, "both have"),
        (lambda: JITTER + bf.Poisson(X), "cannot be added"),
        (lambda: bf.GaussianNoise(ERRORS) + bf.StudentTNoise(ERRORS), "cannot be added"),
        (lambda: bf.Poisson(-X), "rate must be from 0"),
        (lambda: bf.Poisson(ramp), "Wrap a function"),
        (lambda: bf.Poisson(MODELS["fixed"]), "with no noise"),
        (lambda: bf.Binomial(2 * X, 5), "probability must be from 0 to 1"),
        (lambda: bf.Binomial(RAMP, 2.5), "whole numbers"),
        (lambda: bf.Binomial(RAMP, [5, 5]), "trials has shape"),
        (lambda: bf.join(JITTER, lambda n, rng: rng.normal(size=(n, 2))), "no known likelihood"),
        (lambda: bf.join(WAITS, WAITS.with_priors(amp=SCALE)), r"share 'amp'.*high=0.7.*high=2"),
    ],
)
def test_bad_models_are_refused_at_once(build, message):
    with pytest.raises(ValueError, match=message):
        build()


@pytest.mark.parametrize("channel, value", [(6, -1), (7, 0.5), (19, 2)])
def test_counts_that_cannot_happen_are_refused(channel, value):
    data, _ = draws(model := MODELS["mixed join"], 3)
    model.noise.check(data)
    data[2, channel] = value
    with pytest.raises(ValueError, match=f"Row 2 has {value} in channel {channel % 6}"):
        model.noise.check(data)


def test_a_join_merges_the_terms_that_share_parameters_and_keeps_the_rest():
    def term(kind, *names):
        return kind(lambda **p: np.outer(sum(p.values()), X), **{name: stats.norm(1, 2) for name in names})

    noise = bf.GaussianNoise(1.0, 6)
    first = term(bf.Signal, "a") + term(bf.Signal, "b") + term(bf.Nuisance, "c") + noise
    second = term(bf.Signal, "a", "b") + term(bf.Nuisance, "d") + bf.Signal(lambda: X) + noise
    model = bf.join(first.where(lambda a: a > 0), second.where(lambda a, d: d > a))
    found = sorted((sorted(t.names), t.nuisance) for t in model.terms)
    assert found == [([], False), (["a", "b"], False), (["c"], True), (["d"], True)]
    _, p = draws(model, 200)
    assert (p["a"] > 0).all() and (p["d"] > p["a"]).all()
    assert np.allclose(model.mean(p, 200), np.hstack([first.mean(p, 200), second.mean(p, 200)]))


def test_a_sweep_computes_a_joined_signal_once():
    calls, memory = [], _SignalMemory()
    signal = bf.Signal(lambda amp: calls.append(len(amp)) or ramp(amp), amp=SCALE)
    for sigma in (1.0, 2.0):
        draws(memory.sharing(bf.join(signal + bf.GaussianNoise(sigma, 6), bf.Poisson(X))), 77)
    assert calls.count(77) == 1


def test_a_cut_on_a_rate_survives():
    rate = RAMP.with_priors(amp=bf.Uniform(-1, 1)).where(lambda amp: amp > -0.2)
    assert -0.2 < draws(bf.Poisson(rate), 500)[1]["amp"].min() < -0.1


@pytest.mark.parametrize("name", [name for name in MODELS if name != "join of joins"])
def test_the_fisher_matrix_is_the_covariance_of_scipys_slopes(name):
    _, point = draws(model := MODELS[name], 1)
    sky, n = {key: values[0] for key, values in point.items()}, 100_000
    data = draws(model.with_priors(**sky), n)[0].reshape(n, -1, 6).transpose(1, 0, 2)

    def log_l(at):
        terms = (
            (law.logpmf if hasattr(law, "logpmf") else law.logpdf)(x) for law, x in zip(laws(name, at), data)
        )
        return sum(values.reshape(n, -1).sum(axis=1) for values in terms)

    slopes = (np.array([log_l(sky | {key: sky[key] + 1e-6}) for key in sky]) - log_l(sky)) / 1e-6
    products, root = slopes[:, None] * slopes, information_root(model, point, dict.fromkeys(sky, 1e-6))
    ours_is_mock = any("student" in k or k == "likelihood" for k in JOINS.get(name, [name]))
    error = products.std(axis=2) * np.sqrt(1 / n + ours_is_mock / 20_000)
    assert (np.abs(root.T @ root - products.mean(axis=2)) < 4.5 * error).all()


def test_a_fisher_forecast_does_not_depend_on_how_the_model_is_written():
    def mean(amp, base):
        return base[:, None] + amp[:, None] * X

    priors = {"amp": bf.Uniform(0, 6), "base": stats.norm(0, 1)}
    composed = bf.Signal(mean, **priors) + bf.GaussianNoise(ERRORS)
    opaque = bf.LikelihoodModel(
        lambda rng, **p: rng.normal(mean(**p), ERRORS),
        lambda data, **p: -0.5 * (((data - mean(**p)) / ERRORS) ** 2).sum(axis=1),
        **priors,
    )
    exact, mock = (
        bf.fisher(m.with_priors(amp=0), m, {"amp": 0}, {"amp": 5, "base": 0}) for m in (composed, opaque)
    )
    assert mock == pytest.approx(exact, rel=0.04) and exact > 3


def test_fisher_refuses_a_moving_edge_and_different_noise():
    edge = bf.LikelihoodModel(
        lambda rng, top: rng.uniform(0, top[:, None], (len(top), 3)),
        lambda data, top: np.where(data.max() <= top, -3 * np.log(top), -np.inf),
        top=bf.Uniform(1, 2),
    )
    with pytest.raises(ValueError, match="no Fisher matrix"):
        bf.fisher(edge.with_priors(top=1), edge, {"top": 1}, {"top": 1.3})
    signal = bf.Signal(lambda amp: np.outer(amp, X), amp=bf.Uniform(0, 1))
    with pytest.raises(ValueError, match="not nested"):
        bf.fisher(bf.StudentTNoise(ERRORS), signal + bf.GaussianNoise(ERRORS), {"amp": 0}, {"amp": 0.5})


def test_the_fiducial_ln_k_of_counts_is_the_median():
    def total(data):
        return data.sum(axis=1) * 1.0

    one_sky = bf.fiducial(total, bf.Poisson(RAMP), {"amp": 0.5}, n=4000)
    assert one_sky.log_k == stats.poisson.median(ramp(np.array([0.5])).sum()) == 3


FACTORY = """
import numpy as np
import bayesfc as bf

def models(size=4):
    signal = bf.Signal(lambda amp: np.outer(amp, np.ones(size)), amp=bf.Uniform(0, 0.1))
    waits = bf.LikelihoodModel(
        lambda rng, amp: rng.exponential(1 + amp),
        lambda data, amp: -data / (1 + amp) - np.log1p(amp),
        amp=bf.Uniform(0, 0.1),
    )
    floor = bf.Nuisance(lambda floor: np.outer(floor, np.ones(size)), floor=bf.Uniform(5, 6))
    parts = [bf.GaussianNoise(bf.Uniform(1, 2), size) + floor, bf.StudentTNoise(1.0, size), bf.Poisson(3, size)]
    model = bf.join(*(signal + noise for noise in parts), bf.Binomial(signal, 20), waits)
    return model.with_priors(amp=0), model
"""
STUDY = """
models.factory = "models.py:models"
priors.sigma = { type = "uniform", low = 3, high = 4 }
"""


def test_a_study_file_sets_the_noises_priors_and_a_sweep_learns_from_every_part(tmp_path):
    (tmp_path / "models.py").write_text(FACTORY)
    (tmp_path / "study.toml").write_text(STUDY)
    make = model_maker(*read_study(tmp_path / "study.toml"))
    assert all(bf.simulate(model, 100).params["sigma"].between(3, 4).all() for model in make())
    method = partial(bf.train, n=4000, recipe="densities")
    chances = bf.sweep(make, bf.log_k_above(0), {"size": [1, 4]}, method=method, n=2000).chances[
        "probability"
    ]
    # Any success rules out M0, and little else tells the models apart.
    assert np.allclose(chances, [1 - (1 - 0.9 ** (k + 1)) / (0.1 * (k + 1)) for k in (20, 80)], atol=0.04)
