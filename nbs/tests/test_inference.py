"""The shortcuts that make a trained network fast must not change what it says."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from problems import error_where_it_matters

import bayesfc as bf
from bayesfc.networks.channels import ChannelView
from bayesfc.networks.fusion import WORTH_FUSING
from bayesfc.validation import suite


@pytest.fixture(scope="module", params=["bump", "counts"])
def trained(request):
    problem = suite.PROBLEMS[request.param]()
    return problem, bf.train(problem.m0, problem.m1, n=60_000, recipe="densities")


def test_a_huge_batch_gets_the_same_answers_as_small_ones(trained):
    problem, net = trained
    data = bf.simulate(problem.m1, WORTH_FUSING + 777).data
    whole, pieces = net.estimate(data), [net.estimate(piece) for piece in np.array_split(data, 7)]
    np.testing.assert_allclose(whole, np.hstack(pieces), atol=5e-3, rtol=1e-4)
    assert error_where_it_matters(whole.value[-1000:], problem.exact(data[-1000:])) < 0.5
    assert np.array_equal(pickle.loads(pickle.dumps(net))(data[:9]), net(data[:9]))
    data[-50:] *= 1000
    with pytest.raises(ValueError, match=f"50 of .* row {len(data) - 50}"):
        net(data)


def test_a_signal_far_louder_than_the_prior_allows_is_refused(trained):
    problem, net = trained
    noise = bf.simulate(problem.m0, 1).data
    for place in np.linspace(-1, 1, 9):
        with pytest.raises(ValueError, match="unlike the draws of both models"):
            net(noise + np.round(1000 * np.exp(-50 * (suite.X - place) ** 2)))


@given(
    st.lists(st.floats(-3, 400) | st.integers(-3, 400), min_size=3, max_size=3),
    st.sampled_from([1.0, 0.5, 0.1]),
    st.sampled_from([0.0, -7.0, 1e9]),
)
def test_looking_counts_up_gives_what_computing_them_does(counts, step, origin):
    usual = np.array([1.0, 5.0, 90.0])
    view = ChannelView(
        np.arange(3), origin + step * usual, step * usual**0.5, np.full(3, step), np.full(3, origin)
    )
    data = origin + step * np.array([counts], float)
    np.testing.assert_allclose(view(data), np.hstack(view.pair(data)), rtol=1e-5, atol=1e-5)
