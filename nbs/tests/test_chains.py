import json
import pickle
from types import SimpleNamespace

import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import bayesfc as bf
from bayesfc._base.parallel import import_anesthetic
from bayesfc.models.smoothing import mixture_quantile


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def direct(*names, prior=None):
    """A model whose data are its parameters."""
    priors = dict.fromkeys(names, prior or bf.Uniform(-100, 100))
    return bf.Signal(lambda **p: np.column_stack([p[name] for name in names]), **priors)


def drawn(table, *names, n=20_000):
    return bf.simulate(direct(*names).with_priors(table), n).params


@pytest.mark.parametrize(
    "name, encode",
    [
        ("weight", np.exp),
        (" Weights", np.exp),
        ("multiplicity", lambda log: np.round(50 * np.exp(log))),
        ("logwt", lambda log: log - 5000),
        ("log10_weight", lambda log: log / np.log(10)),
    ],
)
def test_a_weight_column_is_a_weight(name, encode, rng):
    amp = rng.uniform(0, 10, 20_000)
    draws = drawn(pd.DataFrame({name: encode(-0.5 * ((amp - 3) / 0.3) ** 2), "amp": amp}), "amp")["amp"]
    assert draws.mean() == pytest.approx(3, abs=0.03) and draws.std() == pytest.approx(0.3, abs=0.02)


def test_given_weights_replace_the_tables_and_w_is_a_parameter():
    table = {"w": [0, 1], "weight": [1, 3], "other": [4, 1]}
    for weights, mean in [(None, 0.75), ([1, 1], 0.5), ("other", 0.2)]:
        assert drawn(bf.WeightedSamples(table, weights), "w")["w"].mean() == pytest.approx(mean, abs=0.015)


def test_getdist_samples_keep_their_weights():
    names = SimpleNamespace(list=lambda: ["a", "b"])
    samples = SimpleNamespace(getParamNames=lambda: names, samples=np.eye(2), weights=np.array([1.0, 3.0]))
    assert drawn(samples, "a", "b").mean().tolist() == pytest.approx([0.25, 0.75], abs=0.015)


class Kelvin(np.ndarray):
    unit = "K"


@pytest.mark.parametrize(
    "make, cause",
    [
        (lambda: drawn({"a": [1, np.nan]}, "a"), "NaN or infinity in the samples' column 'a'"),
        (lambda: drawn({"a": ["x", "y"]}, "a"), "must be real numbers"),
        (lambda: drawn({"a": [1j, 2]}, "a"), "complex"),
        (lambda: drawn({"a": np.ones(2).view(Kelvin)}, "a"), "has units"),
        (lambda: drawn({"a": [1, 2], "weight": [1, 2], "mult": [2, 1]}, "a"), "disagree"),
        (lambda: drawn({"weight": [60, 70]}, "weight"), "a weight or a parameter"),
        (lambda: drawn({"a": np.sqrt(np.arange(99)), "weight": 0.3 ** np.arange(99)}, "a"), "too coarse"),
        (lambda: drawn("chains/run", "a"), "read_chain"),
        (lambda: drawn(stats.multivariate_normal([0, 0]), "a", "b", "c"), "Name each component"),
        (lambda: drawn({("a", "B"): stats.dirichlet([1, 1])}, "a", "b"), "Did you mean 'b'"),
        (lambda: drawn(stats.multinomial(3, [0.5, 0.5]), "a", "b"), "as draws"),
        (lambda: bf.Signal(abs, theta=stats.multivariate_normal([0, 0])), "with_priors"),
        (lambda: bf.Uniform(0, np.array(1.0).view(Kelvin)), "has units"),
        (lambda: bf.Signal(abs, a=np.array(1.0).view(Kelvin)), "has units"),
        (lambda: bf.Signal(abs, a=np.complex128(1j)), "complex"),
        (lambda: bf.Gaussian(1j, 1), "complex"),
    ],
)
def test_bad_beliefs_name_their_cause(make, cause):
    with pytest.raises(ValueError, match=cause):
        make()


@pytest.mark.parametrize(
    "ours, theirs",
    [("H0", "h0"), ("H0", "Ho"), ("omega_m", "omegam"), ("omega_m", r"$\Omega_{\rm m}$"), ("om", "Omega_m"),
     ("tau", "tau*"), ("tau", " tau"), ("tau", "τ"), ("tau", "tau_reio"), ("f_x", "log10_fx"), ("width", "widht")],
)  # fmt: skip
def test_another_spelling_is_refused_until_renamed(ours, theirs):
    chain = bf.WeightedSamples({"a": [1, 2], theirs: [7, 8]}, [1, 0])
    with pytest.raises(ValueError, match="rename"):
        drawn(chain, "a", ours)
    assert (drawn(chain.rename({theirs: ours}), "a", ours, n=10)[ours] == 7).all()
    assert direct("a", ours).with_priors(chain, **{ours: 3}).priors.beliefs[ours] == bf.Fixed(3)


def test_a_chain_may_cover_only_some_parameters():
    chain = {"a1": [1, 2], "a3": [1, 2], "omega_c": [np.nan, 1], "logL": [0, 1], "note": ["x", "y"]}
    draws = drawn(chain, "a1", "a2", "omega_b", "L")
    assert set(draws["a1"]) == {1, 2} and (draws.drop(columns="a1").std() > 50).all()


def test_parts_that_share_a_chain_stay_correlated(rng):
    a = rng.normal(size=2000)
    chain = bf.WeightedSamples({"a": a, "b": 10 * a + 1})
    priors = (direct("a").with_priors(chain) + direct("b").with_priors(chain)).priors
    draws = pickle.loads(pickle.dumps(priors)).sample(1000, rng)
    np.testing.assert_allclose(draws["b"], 10 * draws["a"] + 1, atol=1e-3)


@given(st.lists(st.tuples(st.floats(-9, 9), st.floats(1e-3, 5), st.floats(0.01, 1)), min_size=1, max_size=6))
def test_a_mixtures_quantile_inverts_its_distribution(components):
    mean, std, share = np.transpose(components)
    u, share = np.linspace(0.001, 0.999, 41), share / share.sum()
    x = mixture_quantile(u, *(np.tile(v, (41, 1)) for v in (share, mean)), std, -10, 10)
    mass = special.ndtr((np.r_[-10, x, 10][:, None] - mean) / std) @ share
    np.testing.assert_allclose((mass[1:-1] - mass[0]) / (mass[-1] - mass[0]), u, atol=1e-4)


@pytest.mark.parametrize(
    "prior, dims, rows, copies, noise",
    [
        (stats.norm(), 1, 300, 1, 1e-4),
        (stats.norm(), 2, 500, 40, 1e-3),
        (stats.expon(), 2, 2000, 1, 1e-3),
        (stats.norm(), 6, 2000, 1, 0.1),
    ],
)
def test_a_chain_is_no_evidence_against_its_own_distribution(prior, dims, rows, copies, noise, rng):
    names = "abcdef"[:dims]
    m0 = direct(*names, prior=prior) + bf.GaussianNoise(noise, dims)
    m1 = m0.with_priors(dict(zip(names, np.repeat(prior.rvs((dims, rows), random_state=rng), copies, 1))))
    log_k = bf.forecast(bf.reference(m0, m1), m1, n=40).log_k
    assert abs(log_k.mean()) < 0.2 and log_k.max() < 2


def test_smoothing_keeps_a_ring_and_its_bounds(rng):
    angle, radius = rng.uniform(0, 2 * np.pi, 4000), rng.normal(1, 0.03, 4000)
    chain = pd.DataFrame({"a": radius * np.cos(angle), "b": radius * np.sin(angle)})
    draws = drawn(chain, "a", "b")
    assert np.hypot(draws["a"], draws["b"]).std() == pytest.approx(0.03, rel=0.1)
    assert (draws.min() >= chain.min()).all() and (draws.max() <= chain.max()).all()
    assert draws["a"].nunique() == len(draws)


@pytest.mark.parametrize("side", [2, 5, 10])
def test_smoothing_keeps_modes_apart(side, rng):
    chain = rng.integers(0, side, (2, 8000)) + rng.normal(0, 0.03, (2, 8000))
    draws = drawn(dict(zip("ab", chain)), "a", "b", n=5000).to_numpy()
    assert (draws - draws.round()).std() == pytest.approx(0.03, rel=0.1)


def test_discrete_values_stay_discrete(rng):
    count = rng.poisson(2, 4000)
    draws = drawn({"count": count, "a": (5 * count + rng.normal(size=4000)).clip(0)}, "count", "a")
    assert draws["count"].dtype == count.dtype and draws["count"].mean() == pytest.approx(2, abs=0.1)
    assert (draws["a"] - 5 * draws["count"]).abs().max() < 5
    assert (draws["a"] == 0).mean() == pytest.approx(np.exp(-2) / 2, abs=0.015)


def test_a_grid_is_a_tabulated_density():
    grid = np.linspace(0, 12, 241)
    draws = drawn({"a": grid, "weight": stats.gamma(3).pdf(grid)}, "a")["a"]
    assert stats.kstest(draws, stats.gamma(3).cdf).statistic < 0.02


def test_a_curve_is_refused_unless_the_rows_are_wanted(rng):
    a = rng.uniform(0, 7, 3000)
    with pytest.raises(ValueError, match="fine structure"):
        drawn({"a": a, "b": a**2}, "a", "b")
    assert drawn(bf.WeightedSamples({"a": a, "b": a**2}, smooth=False), "a", "b")["a"].isin(a).all()


COV = np.array([[1, 0.8, 0], [0.8, 2, -0.5], [0, -0.5, 1]])


@pytest.mark.parametrize(
    "joint",
    [
        stats.multivariate_normal([1, 2, 3], COV),
        stats.multivariate_t([1, 2, 3], COV, df=3),
        stats.dirichlet([0.5, 2, 4]),
    ],
)
def test_multivariate_priors_match_scipys_draws(joint, rng):
    theirs = joint.rvs(20_000, random_state=rng)
    for ours in drawn(joint, "a", "b", "c"), drawn({("a", "b", "c"): joint}, "c", "d", "a", "b"):
        for feature in (lambda x: x[:, 0], lambda x: x @ [1, -2, 3], lambda x: (x**2).sum(axis=1)):
            assert stats.ks_2samp(feature(ours[["a", "b", "c"]].to_numpy()), feature(theirs)).pvalue > 1e-4


def test_the_reference_integrates_over_a_multivariate_prior():
    noise = bf.GaussianNoise(0.5, 3)
    sky = (direct("a", "b", "c") + noise).with_priors(stats.multivariate_normal(cov=COV))
    data = bf.simulate(sky, 20).data
    exact = stats.multivariate_normal(cov=COV + np.eye(3) / 4).logpdf(data) - stats.norm(0, 0.5).logpdf(
        data
    ).sum(1)
    np.testing.assert_allclose(bf.reference(noise, sky)(data), exact, atol=0.1)


def write_markov(kind, rng, start=20, steps=100):
    """Two chains on N(5, 1), whose first `steps` rows are `start` too high."""
    for number in (1, 2):
        a = rng.normal(5, 1, 1000) + start * (np.arange(1000) < steps)
        rows = np.c_[rng.integers(1, 4, 1000), (a - 5) ** 2 / 2, a, (a - 5) ** 2]
        if kind == "cobaya":
            np.savetxt(f"run.{number}.txt", rows, header="weight minuslogpost a chi2")
        else:
            np.savetxt(f"run_{number}.txt", rows)
            np.savetxt("run.paramnames", ["a a", "chi2* c"], "%s")


@pytest.mark.parametrize(
    "kind, path",
    [("cobaya", "run"), ("cobaya", "run.2.txt"), ("getdist", "run_1.txt"), ("getdist", "run.paramnames")],
)
def test_each_markov_chain_loses_its_burn_in(kind, path, rng, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_markov(kind, rng)
    for burn_in, rows in [(0, 2000), (0.1, 1800), (150, 1700), (None, 1400)]:
        assert len(bf.read_chain(path, burn_in=burn_in).weights) == rows
    assert drawn(bf.read_chain(path), "a")["a"].mean() == pytest.approx(5, abs=0.1)
    for burn_in in (-0.1, 1.5, 1000):
        with pytest.raises(ValueError, match="burn_in"):
            bf.read_chain(path, burn_in)
    write_markov(kind, rng, start=0)
    assert len(bf.read_chain(path).weights) == 2000
    write_markov(kind, rng, steps=400)
    with pytest.raises(ValueError, match="not settled"):
        bf.read_chain(path)


def nested_run(rng, live=200):
    """Exact nested sampling of a unit normal within (-50, 50): each point's value, ln L and ln L at birth."""
    points, dead = [(a, -(a**2) / 2, -1e30) for a in rng.uniform(-50, 50, live)], []
    for _ in range(10 * live):
        points.sort(key=lambda point: point[1])
        dead.append(points.pop(0))
        a = rng.uniform(-1, 1) * dead[-1][0]
        points.append((a, -(a**2) / 2, dead[-1][1]))
    return np.array(dead), np.array(points)


@pytest.mark.parametrize(
    "path", ["pc", "pc_dead-birth.txt", "mn_", "mn_dead-birth.txt", "un", "un/info/results.json", "flat.txt"]
)
def test_nested_runs_are_weighted_and_kept_whole(path, rng, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    dead, live = nested_run(rng)
    for root in ("pc", "mn_", "flat"):
        np.savetxt(f"{root}.paramnames", ["a a"], "%s")
    np.savetxt("pc_dead-birth.txt", np.r_[dead, live])
    np.savetxt("mn_dead-birth.txt", np.c_[dead, np.ones((len(dead), 2))])
    np.savetxt("mn_phys_live-birth.txt", np.c_[live, np.ones(len(live))])
    np.savetxt("flat.txt", np.c_[np.exp(dead[:, 1] - np.arange(len(dead)) / 200), -dead[:, 1], dead[:, 0]])
    for folder in ("info", "results"):
        (tmp_path / "un" / folder).mkdir(parents=True)
    (tmp_path / "un/info/results.json").write_text(json.dumps({"paramnames": ["a"]}))
    with h5py.File("un/results/points.hdf5", "w") as file:
        file["points"] = np.r_[dead, live][:, [2, 1, 0, 0, 0]]
    for burn_in in (None, 0.5):
        assert drawn(bf.read_chain(path, burn_in), "a")["a"].std() == pytest.approx(1, abs=0.1)


def test_a_missing_run_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="Found no Cobaya"):
        bf.read_chain(tmp_path / "run")


def test_csv_files_keep_their_first_column_and_their_weights(rng, tmp_path):
    a = np.sort(rng.normal(size=5000))
    pd.DataFrame({"weight": np.exp(a), "a": a}).to_csv(tmp_path / "plain.csv", index=False)
    samples = import_anesthetic().Samples(a, columns=["a"], weights=np.exp(a), labels=["$a$"])
    samples.to_csv(tmp_path / "anesthetic.csv")
    for name in ("plain.csv", "anesthetic.csv"):
        assert drawn(bf.read_chain(tmp_path / name), "a")["a"].mean() == pytest.approx(1, abs=0.1)
