"""Sets, series and maps: finding the structure, and learning ln K with it."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hard_problems import HARD
from hypothesis import given
from hypothesis import strategies as st
from structured_problems import PAIRS

import bayesfc as bf
from bayesfc.networks import structured
from bayesfc.networks.contrasts import parameter_code
from bayesfc.networks.fields import learn_preparation
from bayesfc.networks.symmetries import Structure, find_structure
from bayesfc.networks.training import _numbers
from bayesfc.validation import suite


def white(*shape):
    return lambda n, rng: rng.standard_normal((n, *shape))


def found_in(*models, name=None):
    return find_structure([bf.simulate(model, 1000).data for model in models], name)


@pytest.mark.parametrize(
    "name, expected",
    {
        "decays": "a set of 200",
        "neutrinos": "a set of 120",
        "events": "a set of 150",
        "volatility": "a series of 100",
        "coupling": "a series of 120",
        "blinking": "a series of 200",
        "pulse": "a series of 1024",
        "source": "a map of 20 by 20",
    }.items(),
)
def test_the_structure_is_found(name, expected):
    pair = (PAIRS | HARD)[name]()
    assert str(found_in(pair.m0, pair.m1)) == expected


def test_a_trend_is_flat_unless_a_structure_is_named():
    models = white(3, 40), lambda n, rng: white(3, 40)(n, rng) + np.arange(40)
    assert found_in(*models) is None and found_in(white(40), white(40), name="flat") is None
    assert found_in(*models, name="series") == Structure("series", [3, 40], [1])


@pytest.mark.parametrize(
    "options, message",
    [
        ({"structure": "image"}, "structure"),
        ({"structure": "map"}, "Reshape"),
        ({"structure": "set", "recipe": "densities"}, "no effect"),
        ({"structure": "flat", "recipe": "structured", "n": 200}, "no set, series or map"),
        ({"budget": -1}, "seconds"),
        ({"budget": "long"}, "seconds"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        bf.train(white(20), white(20), **options)


@given(st.integers(0, 99), st.sampled_from([0, -999]), st.floats(-6, 6))
def test_a_padded_lists_statistics_depend_on_neither_filler_nor_units_nor_order(seed, filler, log_unit):
    rng = np.random.default_rng(seed)
    events, filled = rng.exponential(size=(60, 20)), np.arange(20) < rng.integers(5, 15, (60, 1))
    shuffled = np.hstack([events[:, 4::-1], events[:, 5:]])
    lists = np.where(filled, events, 0), np.where(filled, 10**log_unit * shuffled, filler)
    first, second = (learn_preparation(Structure("set", [20], [0]), [rows])(rows)[:, 40:] for rows in lists)
    assert np.allclose(first, second, atol=1e-3)


def test_parameters_may_be_names_constants_or_missing():
    table = _numbers(pd.DataFrame({"kind": ["dip", "bump", "dip"], "fixed": 1, "width": [1, np.nan, np.inf]}))
    codes = parameter_code([table])(table, 1)
    assert np.isfinite(codes).all() and (codes[0] == codes[2]).all() and (codes[0] != codes[1]).any()


def test_no_time_is_spent_where_the_mixtures_are_right(monkeypatch):
    monkeypatch.delattr(structured, "_learned")
    problem = suite.heavy_tails()
    assert found_in(problem.m0, problem.m1).kind == "set"
    assert "mixtures" in repr(bf.train(problem.m0, problem.m1, n=20_000))


def require_right(net, pair, rms, points):
    data = bf.simulate(pair.m1, 1000, seed=3).data
    exact, (value, error, _) = pair.exact(data), net.estimate(data)
    miss = np.abs(value - exact)[inside := np.abs(exact) < 20]
    assert np.sqrt(np.mean(miss**2)) < rms and np.mean(miss < 2 * error[inside]) > 0.85
    assert abs(bf.sigma(3)(value).mean() - bf.sigma(3)(exact).mean()) < points / 100
    return data


def test_a_flare_is_learned_from_stored_draws_and_saved(tmp_path):
    pair = PAIRS["flare"](size=96)
    stored = [tuple(bf.simulate(model, 30_000)) for model in (pair.m0, pair.m1)]
    net = bf.train(*stored, recipe="structured", budget=0)
    assert "filters over a series of 96, learned from the parameters" in repr(net)
    data = require_right(net, pair, rms=1, points=3)
    net.save(tmp_path / "net.npz")
    for copy in (bf.load(tmp_path / "net.npz"), pickle.loads(pickle.dumps(net))):
        assert np.array_equal(copy.estimate(data[:50]), net.estimate(data[:50]))
    assert 0 < bf.forecast(net, stored[1]).probability(bf.sigma(3)).value < 1
    with pytest.raises(ValueError, match="unlike the draws"):
        net(1000 * data[0])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["decays", "shots", "cluster"])
def test_the_default_is_right_on_a_structured_pair(name):
    pair = PAIRS[name]()
    require_right(bf.train(pair.m0, pair.m1, n=100_000), pair, rms=1, points=2)
