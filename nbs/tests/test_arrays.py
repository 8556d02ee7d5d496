"""Draws in the forms that simulators and users hand them over."""

import numpy as np
import pandas as pd
import pytest
from astropy import units
from hypothesis import given
from hypothesis import strategies as st
from problems import X, error_where_it_matters, tilt_log_k, tilt_models

import bayesfc as bf
from bayesfc.models.repeats import copied_share
from bayesfc.models.simulation import as_sources

RNG = np.random.default_rng(0)
DATA, THETA = RNG.normal(size=(50, 4)), RNG.random((50, 2))


def quick(m0, m1, **options):
    return bf.train(m0, m1, recipe="densities", **options)


@pytest.mark.parametrize(
    "stored",
    [
        (DATA, {"theta": THETA}),
        (DATA.astype(">f8"), {"theta": THETA.astype(">f8")}),
        (DATA, {"theta_0": THETA[:, :1], "theta_1": THETA[:, 1]}),
        (DATA, np.rec.fromarrays(THETA.T.astype(">f8"), names="theta_0,theta_1")),
        ({"a": DATA[:, :3], "b": DATA[:, 3]}, {"theta": THETA}),
        {"x": DATA, "theta": THETA},
        {"theta_0": THETA[:, 0], "data": DATA, "theta_1": THETA[:, 1]},
    ],
)
def test_every_form_gives_the_same_draws(stored):
    data, params = bf.simulate(stored, 50)
    assert np.array_equal(data, DATA) and params.equals(pd.DataFrame(THETA, columns=["theta_0", "theta_1"]))
    assert len(bf.forecast(lambda d: d[:, 0], stored).importance(bf.log_k_above(0))) == 2


@pytest.mark.parametrize(
    "model, cause",
    [
        ((THETA, DATA), "sbi"),
        (lambda n, rng: (rng.random((n, 4)), rng.random((n, 4))), "sbi"),
        (bf.one_at_a_time(lambda rng: (rng.random(4), rng.random(4))), "sbi"),
        ({"mass": THETA, "spectrum": DATA}, "Nothing says which"),
        (pd.DataFrame(DATA, columns=["Unnamed: 0", *"abc"]), "saved index"),
        (pd.DataFrame(DATA).assign(hit="yes"), "'hit' must be real numbers"),
        (DATA * units.K, "units"),
        (list(DATA * units.K), "units"),
        ((DATA, {"depth": THETA[:, 0] * units.mK}), "units"),
        (bf.one_at_a_time(lambda rng: rng.random(4) * units.K), "units"),
        (bf.Signal(lambda a: a[:, None] * units.K, a=bf.Uniform(0, 1)), "units"),
        (bf.Signal(lambda a: a[:, None] * 1j, a=bf.Uniform(0, 1)), "complex"),
    ],
)
def test_doubtful_draws_are_refused(model, cause):
    with pytest.raises(ValueError, match=cause):
        bf.simulate(model, 50)


@pytest.mark.parametrize("spoil, cause", [(lambda v: v * units.mK, "units"), (lambda v: v + 1j, "complex")])
def test_units_and_complex_values_are_refused_wherever_they_enter(spoil, cause):
    m0, m1 = tilt_models()
    for attempt in [
        lambda: bf.GaussianNoise(spoil(np.ones(3))),
        lambda: bf.GaussianNoise(cov=spoil(np.eye(3))),
        lambda: bf.reference(m0, m1)(spoil(X)),
        lambda: bf.reference(m0, bf.Signal(lambda: spoil(X)) + m0),
        lambda: bf.posterior(m1, spoil(X)),
        lambda: m1.log_likelihood(spoil(X), {"slope": np.ones(1)}, 1),
        lambda: bf.forecast(lambda d: spoil(d[:, 0]), m1, 10),
        lambda: bf.compare(spoil(X), X),
        lambda: bf.sweep(
            lambda k: (m0, bf.Signal(lambda a: spoil(np.outer(a, X)), a=k) + m0), np.isnan, {"k": [1]}
        ),
    ]:
        with pytest.raises(ValueError, match=cause):
            attempt()


def test_a_complex_summary_keeps_both_parts():
    m0, m1 = tilt_models()
    data = bf.simulate(m1, 500).data
    assert error_where_it_matters(quick(m0, m1, n=30_000, summary=np.fft.rfft)(data), tilt_log_k(data)) < 0.15


def bands(shift, order):
    return lambda n, rng: pd.DataFrame(rng.normal([shift, 3, 6, 1], 1, (n, 4)), columns=list("ugri"))[
        list(order)
    ]


@pytest.mark.parametrize("stored", [True, False])
def test_named_channels_are_matched_everywhere(stored, tmp_path):
    rng = np.random.default_rng(1)
    m0, m1 = (model(20_000, rng) if stored else model for model in (bands(0, "ugri"), bands(4, "giru")))
    quick(m0, m1, n=14_000).save(tmp_path / "net.npz")
    net, seen = bf.load(tmp_path / "net.npz"), bands(2, "irug")(50, rng)
    np.testing.assert_allclose(net(seen), 4 * seen["u"] - 8, atol=0.6)
    assert net(seen.iloc[3]) == pytest.approx(net(seen)[3], abs=1e-3)
    assert bf.forecast(net, m1, 4000).probability(bf.log_k_above(8)).value == pytest.approx(0.5, abs=0.03)
    with pytest.raises(ValueError, match=r"\['u'\] are missing and \['z'\] are extra"):
        net(seen.rename(columns={"u": "z"}))


def test_frequencies_are_matched_as_numbers():
    first, second = pd.DataFrame(DATA, columns=[50.0, 60.0, 70.0, 80.0]), pd.DataFrame(DATA[:, ::-1])
    sources = as_sources(first, second.set_axis(["80", "70", "60", "50"], axis=1))
    assert np.array_equal(bf.simulate(sources[1], 50).data, DATA)


COPIES = {
    "sticky chain": lambda rng: np.repeat(rng.normal(size=(500, 30)), rng.geometric(0.1, 500), axis=0),
    "bootstrap": lambda rng: rng.choice(rng.normal(size=(5000, 3)), 5000),
    "bootstrap of counts": lambda rng: rng.choice(rng.poisson(2, (5000, 30)), 5000),
    "a file twice": lambda rng: np.tile(rng.normal(size=(2000, 300)).round(2), (2, 1)),
}


@pytest.mark.parametrize("kind", COPIES)
def test_repeated_rows_are_refused(kind):
    rows = COPIES[kind](np.random.default_rng(0))
    for attempt in [
        lambda: quick(rows, rows + 1),
        lambda: quick(*[lambda n, rng: rng.choice(rows, n)] * 2, n=5000),
        lambda: bf.forecast(lambda d: d[:, 0], rows),
    ]:
        with pytest.raises(ValueError, match="repeated rows"):
            attempt()


@given(st.integers(1, 40), st.floats(0.01, 30), st.integers(0, 4), st.integers(200, 5000))
def test_rows_that_repeat_by_chance_are_not_copies(width, rate, form, n):
    rng = np.random.default_rng(n)
    counts = rng.poisson(rate * rng.random((n, 1)), (n, width))
    rows = [
        counts,
        np.log1p(counts),
        np.hstack([counts, 100 - counts]),
        rng.normal(size=(n, width)) * (rng.random((n, 1)) < 0.5),
        np.round(rate * rng.normal(size=(n, width)), 1),
    ][form]
    assert copied_share(rows) == 0


@pytest.mark.parametrize(
    "attempt",
    [
        lambda: bf.GaussianNoise(1.0, 2e9),
        lambda: bf.simulate(lambda n, rng: np.broadcast_to(rng.random((n, 1)), (n, 80_000_000)), 5),
        lambda: bf.train(*[np.broadcast_to(0.0, (200, 80_000_000))] * 2),
        lambda: bf.train(*[bf.GaussianNoise(1.0, 10**6)] * 2, n=200),
        lambda: bf.sweep(tilt_models, bf.sigma(3), dict.fromkeys("abc", range(1000))),
        lambda: bf.sweep(tilt_models, bf.sigma(3), {"noise": range(10**12)}),
    ],
)
def test_what_cannot_fit_is_refused_with_the_limit(attempt):
    with pytest.raises(ValueError, match="the limit of"):
        attempt()
