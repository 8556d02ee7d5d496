"""Atoms, hard edges, rounding and unfamiliar skies, against exact answers."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import bayesfc as bf
from bayesfc._base.disk_arrays import DiskArray
from bayesfc.networks.classifiers import learn_scaler
from bayesfc.networks.edges import learn_edges

THREE, X, NORMAL = bf.sigma(3), np.linspace(-1, 1, 20), stats.norm


def quick(m0, m1, n=10_000):
    return bf.train(m0, m1, n=n, recipe="densities")


def coded(values, rng, share=0.2):
    luck = rng.random(values.shape)
    return np.where(luck < share, np.where(luck < share / 3, -998, -999), values)


def clipped_density(d, k):
    low, high = np.isclose(d, -0.3), np.isclose(d, 1.1)
    return np.select([low, high], [NORMAL.logcdf(-0.3 - k), NORMAL.logsf(1.1 - k)], NORMAL.logpdf(d - k))


# For each kind: draws and the log density of each value, given a setting; then the settings of M0 and M1.
KINDS = {
    "edges at both ends": (
        lambda n, r, k: r.uniform(-k, 1 + 2 * k, (n, 3)),
        lambda d, k: stats.uniform(-k, 1 + 3 * k).logpdf(d),
        (0, 0.1),
    ),
    "M1 inside M0": (
        lambda n, r, k: r.uniform(0, k, (n, 4)),
        lambda d, k: stats.uniform(0, k).logpdf(d),
        (6, 1),
    ),
    "an edge in one channel": (
        lambda n, r, k: np.c_[r.uniform(0, 1 + k / 4, n), r.normal(k, 1, (n, 7))],
        lambda d, k: np.c_[stats.uniform(0, 1 + k / 4).logpdf(d[:, 0]), NORMAL.logpdf(d[:, 1:] - k)],
        (0, 1),
    ),
    "dice": (
        lambda n, r, k: r.integers(0, k, (n, 2)),
        lambda d, k: stats.randint(0, k).logpmf(d),
        (10, 12),
    ),
    "zero-inflated gamma": (
        lambda n, r, k: r.gamma(0.6, k, (n, 5)) * (r.random((n, 5)) < 0.7),
        lambda d, k: np.where(d > 0, stats.gamma(0.6, scale=k).logpdf(d), 0),
        (1, 4),
    ),
    "zeros in M1 alone": (
        lambda n, r, k: r.normal(size=(n, 2)) * (r.random((n, 2)) >= k),
        lambda d, k: stats.bernoulli(k).logpmf(d == 0),
        (0, 0.1),
    ),
    "censored twice, in two precisions": (
        lambda n, r, k: r.normal(k, 1, (n, 6)).clip(-0.3, 1.1).astype("f4" if k else "f8"),
        clipped_density,
        (0, 1.5),
    ),
    "two codes": (
        lambda n, r, k: coded(r.normal(k, 1, (n, 6)), r),
        lambda d, k: np.where(d > -900, NORMAL.logpdf(d - k), 0),
        (0, 1.5),
    ),
    "rare codes": (
        lambda n, r, k: coded(r.normal(k, 1, (n, 6)), r, 3e-4),
        lambda d, k: np.where(d > -900, NORMAL.logpdf(d - k), 0),
        (0, 1.5),
    ),
    "counts with codes": (
        lambda n, r, k: coded(r.poisson(k, (n, 6)), r),
        lambda d, k: np.where(d >= 0, stats.poisson(k).logpmf(d), 0),
        (2, 5),
    ),
    "rounded and censored": (
        lambda n, r, k: np.maximum(r.normal(k, 1, (n, 6)), 0).round(1),
        lambda d, k: np.log(NORMAL.cdf(d + 0.05 - k) - (d > 0) * NORMAL.cdf(d - 0.05 - k)),
        (0, 1.3),
    ),
}


def models(kind):
    draw, _, settings = KINDS[kind]
    return [lambda n, rng, k=k: draw(n, rng, k) for k in settings]


@pytest.mark.parametrize("kind", KINDS)
def test_atoms_and_edges_are_learned_and_saved(kind, tmp_path):
    (m0, m1), (_, density, settings) = models(kind), KINDS[kind]
    quick(m0, m1).save(tmp_path / "net")
    data = bf.simulate(m1, 4000, seed=5).data
    found, exact = (
        bf.load(tmp_path / "net")(data),
        np.diff([density(data, k).sum(1) for k in settings], axis=0)[0],
    )
    for condition in (THREE, bf.sigma(5)):
        assert condition(found).mean() == pytest.approx(condition(exact).mean(), abs=0.02)
    assert np.median(np.abs(found - exact)[np.isfinite(exact)]) < 0.25


def test_what_neither_model_can_make_is_refused():
    m0, m1 = models("edges at both ends")
    net = quick(m0, m1)
    with pytest.raises(ValueError, match="unlike the draws of both"):
        net([0.5, 0.5, 1.3])
    with pytest.raises(ValueError, match="skies are unlike"):
        bf.forecast(net, lambda n, rng: rng.uniform(0, 1.4, (n, 3)), 1000)
    assert bf.forecast(net, m1, 4000).probability(THREE).value == pytest.approx(1 - 1.3**-3, abs=0.03)


def test_a_neural_network_sees_codes_as_flags():
    arrays = [DiskArray([model(5000, np.random.default_rng(0))]) for model in models("two codes")]
    inputs = learn_scaler(arrays, True, learn_edges(arrays).marks)(data := arrays[1].head(500))
    assert np.abs(inputs).max() < 6 and np.array_equal(inputs[:, 6:].sum(axis=1), (data < -900).sum(axis=1))


@given(
    st.sampled_from([stats.norm(), stats.t(3), stats.laplace(), stats.lognorm(0.5), stats.poisson(4)]),
    st.sampled_from([100, 1000, 5000]),
    st.sampled_from(["f4", "f8"]),
    st.integers(0, 2**32),
)
def test_tails_are_not_taken_for_walls(noise, n, dtype, seed):
    draws = noise.rvs((2, n, 4), np.random.default_rng(seed)).astype(dtype).astype(float)
    edges = learn_edges([DiskArray([draws[0]]), DiskArray([np.vstack([draws[1], 3 * draws[1] + 1])])])
    assert edges is None or not edges.favours.any()


def centred(change):
    def simulate(n, rng):
        data = change(rng.normal(5, 1, (n, 12)))
        return np.c_[data - data.mean(axis=1, keepdims=True), change(np.full(n, 0.1))]

    return simulate


@pytest.mark.parametrize(
    "m1",
    [
        lambda n, rng: centred(np.float64)(n, rng).astype(np.float32),
        lambda n, rng: centred(np.float64)(n, rng).round(5),
        centred(np.float32),
    ],
    ids=["stored in float32", "five decimals", "computed in float32"],
)
def test_precision_is_no_signal(m1):
    assert np.abs(quick(centred(np.float64), m1)(bf.simulate(m1, 500).data)).mean() < 0.2


@pytest.mark.parametrize("decimals, cause", [(2, "same precision"), (0, "Round both models")])
def test_coarse_rounding_of_one_model_is_refused(decimals, cause):
    with pytest.raises(ValueError, match=cause):
        quick(centred(np.float64), lambda n, rng: centred(np.float64)(n, rng).round(decimals))


def bump(amp, mu):
    return amp[:, None] * np.exp(-20 * (X - mu[:, None]) ** 2)


NOISE = bf.GaussianNoise(1.0, 20)
SKY = bf.Signal(bump, amp=bf.LogUniform(0.1, 10), mu=bf.Uniform(-1, 1)) + NOISE


@pytest.fixture(scope="module")
def net():
    return quick(NOISE, SKY)


@pytest.mark.parametrize("amp", [bf.Uniform(-10, -5), -5.0, -1000.0, bf.Uniform(-10, 30)], ids=str)
def test_dips_are_not_taken_for_bumps(net, amp):
    dips = SKY.with_priors(amp=amp)
    with pytest.raises(ValueError, match=r"skies are unlike.*Train on"):
        bf.forecast(net, dips, 2000)
    with pytest.raises(ValueError, match="skies are unlike"):
        bf.stream_probability(net, dips, THREE, 2000)
    assert len(bf.forecast(net, dips, 100, check=False)) == 100


@pytest.mark.parametrize(
    "priors", [{}, {"amp": 0.0}, {"amp": bf.Uniform(2, 3)}, {"amp": 10.0, "mu": 1.0}, {"amp": 300.0}], ids=str
)
def test_honest_skies_are_forecast(net, priors):
    skies = SKY.with_priors(**priors)
    found, exact = (
        bf.forecast(each, skies, 400).probability(THREE) for each in (net, bf.reference(NOISE, SKY))
    )
    assert found.value == pytest.approx(exact.value, abs=0.05)


def test_a_few_odd_skies_are_kept_and_many_are_refused_wherever_they_lie(net):
    data = bf.simulate(SKY, 20_000, seed=3).data
    data[-10:] *= -100
    assert len(bf.forecast(net, data)) == 20_000
    data[-1000:] = 1000 * bf.simulate(NOISE, 1000).data
    with pytest.raises(ValueError, match="Check its units"):
        bf.forecast(net, data)
