import re

import numpy as np
import pytest
from hard_problems import HARD
from hypothesis import given
from hypothesis import strategies as st
from problems import X, tilt_log_k, tilt_models
from scipy import special

import bayesfc as bf
from bayesfc.evidence.estimators import Estimator
from bayesfc.forecasts.tallies import as_probability
from bayesfc.validation import suite
from bayesfc.validation.coverage import coverage

M0, M1 = tilt_models()
FAULTS = {
    "scaled by 1.3": lambda d: 1.3 * tilt_log_k(d),
    "shifted by 0.5": lambda d: tilt_log_k(d) + 0.5,
    "constant": lambda d: np.zeros(len(d)),
    "sign flipped": lambda d: -tilt_log_k(d),
    "capped at 4": lambda d: np.minimum(tilt_log_k(d), 4),
    "half of the data": lambda d: tilt_log_k(d[:, :10], x=X[:10]),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_planted_faults_fail_without_a_reference(fault):
    result = bf.validate(FAULTS[fault], M0, M1, reference=None)
    assert not result.passed and result.reasons and set(result.status.values()) == {"failed"}


def test_a_network_trained_at_another_noise_level_fails():
    assert not bf.validate(
        bf.train(*tilt_models(noise=1.3), n=30_000, recipe="densities"), M0, M1, reference=None
    ).passed


def test_half_of_the_data_is_caught_when_only_correlation_differs():
    problem, half = suite.correlation(32), suite.correlation(16)
    table = bf.validate(lambda data: half.exact(data[:, :16]), problem.m0, problem.m1).table
    assert table["passed"].to_dict() == {
        "coverage in probability": True,
        "coverage in ln K": True,
        "false alarms": True,
        "sharpness": False,
    }


def test_only_a_reference_sees_a_fault_beyond_the_null_draws():
    def capped(data):
        return np.minimum(tilt_log_k(data), 13)

    assert list(bf.validate(capped, M0, M1, reference=None).status.values())[1] == "extrapolated"
    result = bf.validate(capped, M0, M1)
    assert list(result.status.values()) == ["verified by a reference", "failed"] and not result.passed


def test_the_exact_answer_passes_on_19_of_20_seeds():
    assert sum(bf.validate(tilt_log_k, M0, M1, n=20_000, seed=seed).passed for seed in range(20)) >= 19


def test_the_false_failure_rate_of_coverage_is_as_stated():
    """Three families of tests at 5e-4 each: 1,000 runs give more than 5 failures once in 200."""
    rng, failures = np.random.default_rng(0), 0
    for _ in range(1000):
        distance, sizes = rng.uniform(0.5, 5), rng.integers(200, 5000, 2)
        log_k = [
            distance * rng.standard_normal(n) + sign * distance**2 / 2 for sign, n in zip((-1, 1), sizes)
        ]
        failures += any(table["failed"].any() for table in vars(coverage(log_k)).values())
    assert failures <= 5


def test_comparison_with_stored_values():
    result = bf.compare([0.0, 5.0, 7.0, 30.0], [1.0, 6.0, 10.0, 30.0])
    assert result.verdicts["agreement"].tolist() == [0.75, 1.0]
    assert result.bands["rms"].tolist() == pytest.approx([1, 5**0.5, 0])


def test_the_reference_check_is_relative_for_a_small_chance():
    exact = np.r_[np.full(22, 30.0), np.zeros(1978)]
    assert bf.compare(np.r_[exact[:4], np.zeros(1996)], exact).verdicts["failed"].all()
    likely = np.r_[np.full(1000, 30.0), np.zeros(1000)]
    assert not bf.compare(np.r_[likely[:982], np.zeros(1018)], likely).verdicts["failed"].any()


class Unconverged(Estimator):
    shape = (20,)

    def _estimate(self, rows, check):
        return bf.Estimate(np.zeros(len(rows)), *np.full((2, len(rows)), 50.0))


@pytest.mark.parametrize(
    "options", [{"reference": None}, {"reference": Unconverged()}, {"reference_draws": 5}], ids=str
)
def test_a_weak_experiment_is_inconclusive_unless_a_reference_confirms_it(options):
    models = tilt_models(spread=0.05)
    result = bf.validate(lambda d: tilt_log_k(d, spread=0.05), *models, n=3000, **options)
    assert result.verdict == "inconclusive" and not result.passed and "To settle it" in result.reasons[-1]
    assert set(result.status.values()) == {"inconclusive"} and "INCONCLUSIVE" in repr(result)
    assert "INCONCLUSIVE" in result.plot()[0].figure.get_supxlabel()


def test_a_weak_experiment_passes_with_its_reference():
    assert bf.validate(lambda d: tilt_log_k(d, spread=0.05), *tilt_models(spread=0.05), n=3000).passed


def some_slow(names, quick):
    return [name if name in quick else pytest.param(name, marks=pytest.mark.slow) for name in names]


@pytest.mark.parametrize("structure", some_slow(["flat", None], {"flat"}))
@pytest.mark.parametrize("name", some_slow(HARD, {"events", "oscillation", "period"}))
def test_no_network_passes_while_five_points_off(name, structure):
    problem = HARD[name]()
    net = bf.train(problem.m0, problem.m1, n=20_000, structure=structure)
    data = bf.simulate(problem.m1, 1000, seed=3).data
    gap = bf.sigma(3)(problem.exact(data)).mean() - bf.sigma(3)(net(data, check=False)).mean()
    assert abs(gap) < 0.05 or not bf.validate(net, problem.m0, problem.m1, n=20_000).passed


@pytest.mark.parametrize("name", HARD)
def test_the_hard_problems_exact_answers_are_calibrated(name):
    problem = HARD[name]()
    log_k = [problem.exact(bf.simulate(model, 500).data) for model in (problem.m0, problem.m1)]
    assert abs(special.expit(log_k).mean() - 0.5) < 0.03


@pytest.mark.parametrize("name", some_slow(suite.PROBLEMS, {"time_series"}))
def test_the_suites_exact_answers_and_networks_pass(name):
    problem = suite.PROBLEMS[name]()
    for estimator in (problem.exact, bf.train(problem.m0, problem.m1)):
        assert bf.validate(estimator, problem.m0, problem.m1, n=20_000).reasons == []


@given(st.integers(1, 10**9), st.floats(0, 1), st.booleans())
def test_no_chance_prints_as_certain(n, share, rare):
    hits = min(n, round(5 * share)) if rare else round(share * n)
    text = repr(as_probability(np.array([[n], [n], [hits], [hits], [0.0]]), bf.sigma(3)))
    first = float(re.search(r"[\d.]+", text)[0])
    if hits in (0, n):
        limit = first / 100 if hits == 0 else 1 - first / 100
        assert "limit" in text and 0.99 * (1 - 0.05 ** (1 / n)) <= limit <= 6 / n
    else:
        assert 0 < first < 100 and float(re.search(r"± ([\d.]+)", text)[1]) > 0


@pytest.mark.parametrize("n, width", [(20, 3), (300, 50), (2000, 50), (2000, 300), (1000, 1)])
def test_few_draws_of_wide_data_do_not_fail_an_exact_answer(n, width):
    x = np.linspace(0.5, 1, width) / width**0.5
    m0 = bf.GaussianNoise(1, width)
    m1 = bf.Signal(lambda a: a[:, None] * x, a=bf.Gaussian(0, 0.5)) + m0
    result = bf.validate(lambda data: tilt_log_k(data, spread=0.5, x=x), m0, m1, n=n, reference=None)
    assert result.verdict == "inconclusive" and len(result.doubts) == 1 and "no power" in result.doubts[0]
