import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import bayesfc as bf
from bayesfc._base.parallel import import_anesthetic
from bayesfc.models.priors import as_prior, truncated_normal

U = np.linspace(0.001, 0.999, 41)
positive = st.floats(1e-6, 1e6)


@given(st.floats(-1e3, 1e3), positive, st.floats(1.01, 1e6))
def test_priors_match_scipy(centre, width, ratio):
    pairs = [
        (bf.Uniform(centre, centre + width), stats.uniform(centre, width)),
        (bf.LogUniform(width, width * ratio), stats.loguniform(width, width * ratio)),
        (bf.Gaussian(centre, width), stats.norm(centre, width)),
        (bf.TruncatedGaussian(0, width, -width, 3 * width), stats.truncnorm(-1, 3, 0, width)),
    ]
    for ours, theirs in pairs:
        values = ours.transform(U)
        np.testing.assert_allclose(values, theirs.ppf(U), rtol=1e-9, atol=1e-9 * width)
        np.testing.assert_allclose(ours.log_density(values), theirs.logpdf(values), atol=1e-5)
        assert as_prior(ours.spec()) == ours


@given(st.floats(-60, 60), st.floats(0.01, 50))
def test_truncated_normal_holds_far_into_both_tails(low, width):
    np.testing.assert_allclose(
        truncated_normal(U, low, low + width)[0], stats.truncnorm(low, low + width).ppf(U), atol=1e-7
    )


@pytest.mark.parametrize(
    "make, cause",
    [
        (lambda: bf.Uniform(2, 1), "low < high"),
        (lambda: bf.Uniform(0, np.inf), "finite"),
        (lambda: bf.LogUniform(10, 1), "low < high"),
        (lambda: bf.LogUniform(-3, 3), "not their logarithms"),
        (lambda: bf.Gaussian(0, 0), "positive"),
        (lambda: bf.TruncatedGaussian(0, 1, 2, 1), "low < high"),
        (lambda: as_prior(stats.norm(0, -1)), "not a valid distribution"),
        (lambda: as_prior((0, 1)), "not a prior"),
        (lambda: as_prior({"type": "flat"}), "must be one of"),
        (lambda: bf.WeightedSamples({"a": [1, 2]}, [1, -1]), "not negative"),
        (lambda: bf.GaussianNoise(1.0), "size="),
        (lambda: bf.GaussianNoise([1, 0]), "positive"),
        (lambda: bf.GaussianNoise([1, 1], size=3), "does not fit"),
        (lambda: bf.GaussianNoise(cov=[[1, 2], [2, 1]]), "positive definite"),
        (lambda: bf.GaussianNoise(cov=[[1e-40, 0], [5e-41, 1e-40]]), "symmetric"),
        (lambda: bf.Signal(abs, a=1) + bf.Signal(abs, a=2), "both have"),
        (lambda: bf.Signal(abs, amp=1).with_priors(anp=2), "Did you mean 'amp'"),
        (
            lambda: bf.simulate(
                bf.Signal(lambda a: a[:, None], a=bf.Uniform(0, 1)) + bf.GaussianNoise(1, 3), 9
            ),
            "differ in shape",
        ),
    ],
)
def test_bad_input_names_its_cause(make, cause):
    with pytest.raises(ValueError, match=cause):
        make()


def test_noises_add_in_covariance_and_likelihood():
    cov = np.array([[2, 1, 0], [1, 2, 1], [0, 1, 2.0]])
    model = bf.GaussianNoise(cov=cov) + bf.GaussianNoise([1, 2, 3]) + bf.GaussianNoise(0.5, 3)
    total, data = cov + np.diag([1.25, 4.25, 9.25]), bf.simulate(model, 200_000).data
    np.testing.assert_allclose(np.cov(data.T), total, atol=0.1)
    np.testing.assert_allclose(
        model.log_likelihood(data[0], {}, 1), stats.multivariate_normal(cov=total).logpdf(data[0])
    )


def test_a_signal_adds_to_a_plain_simulator_but_then_has_no_likelihood():
    model = bf.Signal(lambda a: a[:, None] * np.ones(2), a=5) + (lambda n, rng: rng.random((n, 2)))
    assert abs(bf.simulate(model, 10_000).data.mean() - 5.5) < 0.01
    with pytest.raises(ValueError, match="no known likelihood"):
        bf.reference(model, model)


def test_anesthetic_samples_keep_their_weights_and_their_pairing():
    anesthetic = import_anesthetic()
    chain = anesthetic.Samples(
        [[1, 10], [2, 20], [3, 30]], columns=["a", "b"], weights=[0, 1, 3], labels=["$a$", "$b$"]
    )
    model = bf.Signal(lambda a, b: (a + b)[:, None], a=0, b=0) + bf.GaussianNoise(1, 1)
    params = bf.simulate(model.with_priors(bf.WeightedSamples(chain)), 20_000).params
    assert (params["b"] == 10 * params["a"]).all() and params["a"].min() == 2
    assert abs((params["a"] == 3).mean() - 0.75) < 0.01
    assert pd.get_option("plotting.backend") == "matplotlib"
