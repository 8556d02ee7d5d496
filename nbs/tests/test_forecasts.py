import matplotlib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from problems import shifted, tilt_chance, tilt_log_k, tilt_models
from scipy import special, stats

import bayesfc as bf


def mixed(n, rng):
    params = {
        "f_x$": rng.random(n),
        "level": rng.integers(0, 3, n),
        "fixed": np.ones(n),
        "kind": rng.choice(["a", "$b$"], n),
    }
    return params["level"][:, None] + rng.standard_normal((n, 1)), params


@pytest.fixture(scope="module")
def fc():
    return bf.forecast(tilt_log_k, tilt_models()[1], 200_000)


@pytest.fixture(scope="module")
def flat():
    """ln K is the parameter itself plus unit noise."""
    model = bf.Signal(lambda a, b: a[:, None], a=bf.Uniform(0, 10), b=stats.expon()) + bf.GaussianNoise(1, 1)
    return bf.forecast(np.ravel, model, 200_000)


def agrees(answer, exact):
    return abs(answer.value - exact) < 4 * answer.error


@given(st.floats(-1, 30))
def test_probability_and_curve_match_the_exact_chance(fc, threshold):
    answer = fc.probability(bf.log_k_above(threshold))
    assert agrees(answer, tilt_chance(threshold))
    assert fc.curve([threshold]).iloc[0][["probability", "error"]].tolist() == pytest.approx(
        [answer.value, answer.error]
    )


@given(st.floats(-5, 20), st.floats(-5, 20))
def test_conditions_obey_the_rules_of_probability(fc, first, second):
    a, b = bf.log_k_above(first), ~bf.log_k_above(second)
    either, both, only_a, only_b = (fc.probability(c).value for c in (a | b, a & b, a, b))
    assert either + both == pytest.approx(only_a + only_b)


def test_named_conditions():
    assert bf.posterior_above(0.95, prior=0.1).threshold == pytest.approx(np.log(19 * 9))
    assert bf.sigma(40).threshold == pytest.approx(-np.log(2) - stats.norm.logsf(40))
    assert "Sellke" in repr(bf.sigma(3, "sellke")) and "(1-p)/p" in repr(bf.sigma(3) & bf.jeffreys("weak"))
    assert bf.jeffreys("strong").for_m0()([-6, 6]).tolist() == [True, False]
    with pytest.raises(ValueError, match="not with and"):
        bf.sigma(3) and bf.sigma(5)


def test_monte_carlo_errors_cover_the_truth():
    answers = [
        bf.stream_probability(tilt_log_k, tilt_models()[1], bf.sigma(3), 500, seed) for seed in range(100)
    ]
    pulls = [(a.value - tilt_chance(bf.sigma(3).threshold)) / a.error for a in answers]
    assert 0.8 < np.std(pulls) < 1.2


def test_streaming_sees_the_same_draws(fc):
    assert bf.stream_probability(tilt_log_k, tilt_models()[1], bf.sigma(3), 200_000) == fc.probability(
        bf.sigma(3)
    )


def test_conditional_matches_the_exact_curve(flat):
    table = flat.conditional(bf.log_k_above(5), "a", bins=40)
    exact = special.ndtr(table.index.to_numpy() - 5)
    assert (np.abs(table["probability"] - exact) < 4 * table["error"] + 1e-3).all()
    assert ((table["low"] <= exact) & (exact <= table["high"])).mean() > 0.85
    grid = flat.conditional(bf.log_k_above(5), "a", "b", bins=10)
    assert grid["count"].sum() == pytest.approx(len(flat))
    assert (grid["probability"].isna() == (grid["count"] < 20)).all() and grid["probability"].isna().any()


def test_importance_and_derived_parameters(flat):
    table = flat.derive(twice=lambda a: 2 * a).importance(bf.log_k_above(5))
    assert list(table.index) == ["a", "twice", "b"] and table.loc["b", "explained"] < 1e-3
    assert table.loc["a", ["lowest", "highest"]].tolist() == pytest.approx([0, 1], abs=1e-3)


def test_reweighting_matches_the_new_population(flat):
    condition, exact = bf.log_k_above(5), special.ndtr(1 / np.hypot(1, 0.5))
    by_prior = flat.reweight(a=bf.Uniform(2, 10)).reweight(a=bf.TruncatedGaussian(6, 0.5, 2, 10))
    by_function = flat.reweight(lambda a: stats.norm(6, 0.5).pdf(a))
    assert agrees(by_prior.probability(condition), exact)
    assert by_function.probability(condition).value == pytest.approx(by_prior.probability(condition).value)
    assert by_prior.effective_size == pytest.approx(len(flat) * np.sqrt(np.pi) / 10, rel=0.02)


@pytest.mark.parametrize(
    "ask, cause",
    [
        (lambda fc: fc.reweight(a=bf.Gaussian(5, 3)), "outside the old one"),
        (lambda fc: fc.reweight(a=bf.Uniform(5, 5.001)), "effective sample size"),
        (lambda fc: fc.reweight(a=5.0), "effective sample size"),
        (lambda fc: fc.reweight(lambda a: a > 11), "effective sample size"),
        (lambda fc: fc.reweight(lambda a: a - 5), "not negative"),
        (lambda fc: fc.reweight(lambda a: a).reweight(a=bf.Uniform(1, 2)), "not known"),
        (lambda fc: fc.conditional(bf.sigma(3), "c"), "Unknown parameter"),
        (lambda fc: fc.probability(3), "not a condition"),
        (lambda fc: fc.probability(np.exp), "True or False"),
        (lambda fc: fc.log_k.fill(0), "read-only"),
        (lambda fc: bf.forecast(lambda d: np.where(d > 3, np.inf, d), shifted(0)), "NaN or infinity in ln K"),
        (lambda fc: bf.forecast(np.sum, shifted(0)), "returned shape"),
    ],
)
def test_unanswerable_questions_are_refused(flat, ask, cause):
    with pytest.raises(ValueError, match=cause):
        ask(flat)


def test_a_forecast_survives_saving(flat, tmp_path):
    for original in (
        flat.reweight(a=bf.Uniform(2, 8)),
        bf.forecast(np.ravel, mixed, 500),
        bf.forecast(np.ravel, shifted(0), 50),
    ):
        original.save(tmp_path / "fc")
        loaded = bf.load(tmp_path / "fc")
        assert loaded.to_frame().equals(original.to_frame()) and repr(loaded.priors) == repr(original.priors)


def test_discrete_constant_and_oddly_named_parameters_plot():
    fc, style = bf.forecast(np.ravel, mixed, 30_000), dict(matplotlib.rcParams)
    table = fc.conditional(bf.log_k_above(1), "level")
    assert table["probability"].tolist() == pytest.approx(special.ndtr([-1, 0, 1]), abs=0.02)
    figure, axes = bf.plot_triangle(fc, bf.log_k_above(1), list(fc.params), labels={"level": r"$\nonsense$"})
    figure.canvas.draw()
    assert axes.iloc[-1, 0].get_xlabel() == r"f_x\$" and dict(matplotlib.rcParams) == style
    cells = axes.loc["level", "f_x$"].collections[0].get_array()
    assert cells.mean(axis=1).tolist() == pytest.approx(100 * special.ndtr([-1, 0, 1]), abs=2)


def test_a_parameter_that_applies_to_only_some_skies():
    def sometimes(n, rng):
        size = rng.random(n)
        return size[:, None], {"size": np.where(size < 0.2, np.nan, size)}

    fc = bf.forecast(np.ravel, sometimes, 10_000)
    assert fc.conditional(bf.log_k_above(0.6), "size", bins=[0.2, 0.6, 1])["probability"].tolist() == [0, 1]
    assert fc.importance(bf.log_k_above(0.6)).loc["size", "explained"] > 0.8


def test_predictive_odds_match_two_gaussians():
    odds = bf.predictive_odds(lambda d: 2 * d[:, 0] - 2, shifted(0), shifted(2), prior=0.3)
    verdicts = odds.verdicts(bf.log_k_above(1))
    assert agrees(verdicts["right"], special.ndtr(0.5)) and agrees(verdicts["wrong"], special.ndtr(-1.5))
    assert sum(v.value for v in verdicts.values()) == pytest.approx(1)
    assert agrees(odds.probability(bf.log_k_above(1)), 0.3 * special.ndtr(0.5) + 0.7 * special.ndtr(-1.5))


def test_signal_bands_split_at_the_threshold():
    model = bf.Signal(lambda a: a[:, None] * [1, 2], a=bf.Uniform(0, 10)) + bf.GaussianNoise(1e-6, 2)
    bands = bf.signal_bands(lambda d: d[:, 0], model, bf.log_k_above(4), n=20_000).quantiles([0.5])
    np.testing.assert_allclose([bands["missed"][0], bands["detected"][0]], [[2, 4], [7, 14]], rtol=0.03)


def test_three_models_match_their_exact_posteriors_and_confusion():
    models = {
        str(mean): bf.Signal(lambda mean=mean: np.array([mean])) + bf.GaussianNoise(1, 1)
        for mean in (0.0, 2.0, 4.0)
    }
    sceptic = bf.ModelChoice(models, bf.reference, priors={"0.0": 8, "2.0": 1, "4.0": 1})
    exact = special.softmax(stats.norm.logpdf(1.3, [0, 2, 4]) + np.log([8, 1, 1]))
    np.testing.assert_allclose(sceptic.posterior([1.3]).iloc[0], exact)
    confusion = bf.ModelChoice(models, bf.reference).confusion(n=20_000)
    exact = np.diff(special.ndtr(np.array([-np.inf, 1, 3, np.inf]) - np.array([[0], [2], [4]])))
    assert (np.abs(confusion.probability - exact) < 4 * confusion.error + 1e-4).all(axis=None)


def test_a_sweep_of_networks_matches_the_exact_curve_and_computes_its_signals_once():
    rows = []

    def tilt(slope):
        rows.append(len(slope))
        return slope[:, None] * np.linspace(-1, 1, 20)

    def instrument(noise):
        return bf.GaussianNoise(noise, 20), bf.Signal(tilt, slope=bf.Gaussian(0, 1.5)) + bf.GaussianNoise(
            noise, 20
        )

    designs = bf.sweep(instrument, bf.sigma(3), {"noise": [0.25, 0.5, 1.0]}, n=100_000)
    exact = [tilt_chance(bf.sigma(3).threshold, 1.5 / noise) for noise in (0.25, 0.5, 1.0)]
    assert np.abs(designs.table["probability"] - exact).max() < 0.005
    # Each design shows that its signal has not changed, and rehearses on a library to see that its peaks are broad.
    assert sum(rows) < 161_000 + 3 * (2048 + 2 * 4096)
    assert designs.cheapest(0.5, lambda noise: 1 / noise)["noise"] == 0.5
    with pytest.raises(ValueError, match="never crosses"):
        designs.solve(0.99)


def test_fiducial_and_fisher_baselines():
    m0, m1 = tilt_models()
    exact, signal = tilt_log_k(2 * np.linspace(-1, 1, 20)), {"slope": 2.0}
    assert bf.fisher(m0, m1, {"slope": 0}, signal) == pytest.approx(exact, abs=1e-5)
    assert bf.fiducial(tilt_log_k, m1, signal).log_k == pytest.approx(exact)
    for first, second, null in [
        (m0, m1, 1.0),
        (m0, m1.with_priors(slope=bf.LogUniform(1, 3)), 0),
        (tilt_models(2)[0], m1, 0),
    ]:
        with pytest.raises(ValueError, match="not nested"):
            bf.fisher(first, second, {"slope": null}, signal)


@pytest.fixture(scope="module")
def normal():
    """ln K is the sum of two unit normal parameters and unit noise."""
    priors = {"a": bf.Gaussian(0, 1), "b": bf.Gaussian(0, 1), "count": stats.poisson(1)}
    model = bf.Signal(lambda a, b, count: (a + b)[:, None], **priors) + bf.GaussianNoise(1, 1)
    return bf.forecast(np.ravel, model)


@pytest.mark.parametrize(
    "ask",
    [
        lambda fc: fc.reweight(a=bf.Gaussian(0, 3)),
        lambda fc: fc.reweight(a=bf.Gaussian(3, 1)),
        lambda fc: fc.reweight(a=stats.cauchy(0, 0.5)),
        lambda fc: fc.reweight(a=bf.Gaussian(1.8, 1), b=bf.Gaussian(1.8, 1)),
        lambda fc: fc.reweight(count=stats.poisson(5)),
        lambda fc: (
            fc.reweight(a=bf.Gaussian(0, 1.3)).reweight(a=bf.Gaussian(0, 1.7)).reweight(a=bf.Gaussian(0, 2.2))
        ),
        lambda fc: fc.reweight(lambda a: stats.norm(0, 10).pdf(a) / stats.norm.pdf(a)),
    ],
)
def test_reweighting_past_the_draws_is_refused(normal, ask):
    with pytest.raises(ValueError, match="draws"):
        ask(normal)


@pytest.mark.parametrize("mean, std", [(0, 1.3), (1, 1), (2, 0.3), (0, 0.005)])
def test_reweighting_among_the_draws_is_right(normal, mean, std):
    exact = special.ndtr((mean - 2) / np.hypot(std, 2**0.5))
    by_function = normal.reweight(lambda a: np.exp(stats.norm(mean, std).logpdf(a) + a**2 / 2))
    for result in normal.reweight(a=bf.Gaussian(mean, std)), by_function:
        assert agrees(result.probability(bf.log_k_above(2)), exact)


def test_reweighting_into_what_a_constraint_forbids_is_refused():
    model = bf.Signal(lambda a: a[:, None], a=bf.Uniform(0, 10)).where(lambda a: a < 5)
    fc = bf.forecast(np.ravel, model, 20_000)
    assert agrees(fc.reweight(a=bf.Uniform(3, 5)).probability(bf.log_k_above(4)), 0.5)
    with pytest.raises(ValueError, match="no draws"):
        fc.reweight(a=bf.Uniform(3, 10))


@pytest.mark.parametrize("affected", [1.0, 0.02])
def test_a_sweep_sees_a_change_inside_its_signal(affected):
    state = {}

    def response(a):
        return np.where(a < affected, state["gain"], 0.0)[:, None]

    def models(gain):
        state["gain"] = gain
        return bf.GaussianNoise(1, 1), bf.Signal(response, a=bf.Uniform(0, 1)) + bf.GaussianNoise(1, 1)

    table = bf.sweep(
        models, bf.log_k_above(10), {"gain": [0, 20]}, method=lambda *_: np.ravel, n=20_000
    ).table
    assert table["probability"].tolist() == pytest.approx([0, affected], abs=0.004)


@pytest.mark.parametrize("name", ["error", "probability", "cost", "estimator", "self", "a b$"])
def test_a_setting_may_have_any_name(name):
    def models(**settings):
        return shifted(0), shifted(min(settings[name], 50))

    settings = {name: [1.0, 2.0, 3.0, np.inf]}
    designs = bf.sweep(models, bf.log_k_above(2.5), settings, method=lambda *_: np.ravel, n=20_000)
    assert designs.solve(0.5).value == pytest.approx(2.5, abs=0.05)
    assert designs.cheapest(0.5, lambda **design: 2 * design[name])["cost"] == 6
    assert "> 99.98%" in repr(designs)
    designs.plot().figure.canvas.draw()
