"""Forecasts that are corrected by a reference."""

import itertools
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from problems import tilt_chance, tilt_log_k, tilt_models
from scipy import stats

import bayesfc as bf
from bayesfc.evidence.estimators import Estimate, Estimator
from bayesfc.forecasts import corrections
from bayesfc.forecasts.corrections import Budget, corrected_forecast
from bayesfc.forecasts.tallies import Subsample
from bayesfc.models.simulation import as_source
from bayesfc.studies.results import Result

LEVELS = [bf.sigma(2), bf.sigma(3), bf.sigma(5)]
# The first channel is ln K, and the other two are for spoiling guesses with.
SKY = bf.Signal(
    lambda height, side, luck: np.column_stack([height, side, luck]),
    height=bf.Uniform(-5, 25),
    side=bf.Uniform(-1, 1),
    luck=bf.Uniform(0, 1),
)
SOURCE = as_source(SKY)
GUESSES = {
    "leaning with a parameter": lambda data, params: 0.6 * data[:, 0] - 4 + 2 * data[:, 1],
    "seldom but badly wrong": lambda data, params: np.where(data[:, 2] < 0.01, -5, data[:, 0]),
    "constant": lambda data, params: np.zeros(len(data)),
}


def exact(data):
    return data[:, 0]


def chance(threshold):
    return (25 - threshold) / 30


def corrected(guess="leaning with a parameter", seed=0, executor=None, reference=exact, **budget):
    budget = Budget(**{"seconds": 1e9, **budget})
    return corrected_forecast(reference, {guess: GUESSES[guess]}, SOURCE, LEVELS, budget, seed, executor)[0]


@pytest.fixture(scope="module")
def fc():
    return corrected(error=0.002)


@pytest.fixture
def ticking(monkeypatch):
    """A clock on which each look takes a second."""
    monkeypatch.setattr(corrections, "monotonic", itertools.count().__next__)


@pytest.mark.parametrize("guess", list(GUESSES)[:2])
def test_the_answer_is_unbiased_and_its_error_covers_the_truth(guess):
    runs = [corrected(guess, seed, error=0.012, n=4000, pilot=150) for seed in range(40)]
    misses, errors = np.array(
        [
            [(p.value - chance(c.threshold), p.error) for c in LEVELS for p in [fc.probability(c)]]
            for fc in runs
        ]
    ).T
    assert (np.abs(misses.mean(axis=1)) < 3.5 * misses.std(axis=1) / np.sqrt(40)).all()
    assert np.mean(np.abs(misses) < 2 * errors) > 0.93 and errors.max() <= 0.012
    assert np.sqrt(np.mean((misses / errors) ** 2)) > 0.5


def test_every_query_is_corrected(fc):
    three = bf.sigma(3)
    by_side = fc.conditional(three, "side", bins=4)  # the guess depends on it, and the truth does not
    assert (np.abs(by_side["probability"] - chance(three.threshold)) < 3 * by_side["error"]).all()
    assert by_side["error"].max() < 0.01 and np.ptp(fc.importance(three).loc["side"].iloc[1:]) < 0.04
    one_side = fc.reweight(side=bf.Uniform(0.5, 1)).probability(three)
    assert abs(one_side.value - chance(three.threshold)) < 3 * one_side.error < 0.03
    between = fc.probability(bf.log_k_above(9) & ~bf.log_k_above(21))
    assert abs(between.value - 0.4) < 3 * between.error < 0.04
    frame = fc.to_frame()
    assert np.array_equal(frame["log_k"][frame["integrated"]], frame["height"][frame["integrated"]])
    for level in LEVELS:
        assert level(frame["log_k"]).mean() == pytest.approx(fc.probability(level).value, abs=0.001)


def test_the_triangle_is_corrected(fc):
    _, axes = bf.plot_triangle(fc, bf.sigma(3), ["side", "luck"], bins=15)
    cells = axes.loc["luck", "side"].collections[0].get_array().reshape(15, 15) / 100
    guessed = bf.sigma(3)(fc.log_k)[fc.params["side"] > 0.8].mean()
    assert np.abs(cells.mean(axis=0) - chance(5.912)).max() < 0.04 < guessed - chance(5.912)


def test_the_curve_is_the_probability_at_each_threshold(fc):
    uneven = fc.reweight(lambda luck: 1 + luck)
    for threshold, row in uneven.curve([0, 3, 10, 20]).iterrows():
        answer = uneven.probability(bf.log_k_above(threshold))
        assert (row["probability"], row["error"]) == pytest.approx((answer.value, answer.error))
    assert fc.curve(np.linspace(-10, 30, 2000))["probability"].is_monotonic_decreasing


@given(st.integers(0, 1000), st.floats(0.01, 1), st.floats(-3, 3))
def test_no_answer_leaves_zero_to_one(seed, share, threshold):
    rng = np.random.default_rng(seed)
    guess, truth, chosen = *rng.normal(size=(2, 200)), rng.random(200) < share
    some, zeros = Subsample(guess, np.full(200, share), chosen), np.zeros(200)
    params = bf.simulate(SKY, 200).params
    fc = bf.Forecast(np.where(chosen, truth, guess), zeros, zeros, zeros + 1, params, subsample=some)
    condition, columns = bf.log_k_above(threshold), ["probability", "low", "high"]
    tables = [fc.curve([-1, threshold, 1])[columns], fc.conditional(condition, "side", bins=3)[columns]]
    for table in [*tables, fc.importance(condition)]:
        assert ((table >= 0) & (table <= 1 + 1e-12)).all(axis=None)


def test_it_is_saved_whole(fc, tmp_path):
    fc.save(tmp_path / "fc.npz")
    again = bf.load(tmp_path / "fc.npz")
    assert again.to_frame().equals(fc.to_frame()) and repr(again) == repr(fc)


def test_the_executor_changes_nothing(fc):
    with ThreadPoolExecutor(3) as pool:
        assert corrected(executor=pool, error=0.002).to_frame().equals(fc.to_frame())


def test_draws_that_do_not_fit_in_memory_are_made_again(fc, monkeypatch):
    monkeypatch.setattr(corrections, "ROOM", 20_000)
    again = corrected(error=0.002)
    both = again.subsample.chosen & fc.subsample.chosen
    assert np.flatnonzero(both).max() > 20_000 and np.array_equal(again.log_k[both], fc.log_k[both])


@pytest.mark.parametrize("n", [1, 2, 3, 500])
def test_a_small_forecast_is_integrated_outright(n):
    fc = corrected(n=n)
    assert np.array_equal(fc.log_k, fc.params["height"]) and fc.probability(LEVELS[0]).estimator == 0


@pytest.mark.parametrize("seconds, verdict", [(8, "inconclusive"), (300, "passed")])
def test_when_time_runs_out_the_result_says_so(ticking, seconds, verdict):
    fc = corrected(seconds=seconds, error=0.0015, n=200_000, pilot=500, guess="constant")
    checks = bf.Validation([np.zeros(50), np.zeros(50)], [], None, LEVELS)
    result = Result(exact, checks, fc)
    assert result.verdict == verdict and ("forecast.seconds" in repr(result)) == (verdict != "passed")
    answer = result.probability(bf.sigma(3))
    assert answer.status.endswith("budget ran out") and abs(answer.value - chance(5.912)) < 3 * answer.error


def test_a_slow_simulator_makes_fewer_draws(ticking):
    fc = corrected(seconds=2, error=0.002, fewest=20_000)
    assert 20_000 <= len(fc) < Budget(error=0.002).draws / 4 and fc.subsample.out_of_time


def test_integrals_that_did_not_converge_leave_it_inconclusive():
    class Unconverged(Estimator):
        shape = (3,)

        def _estimate(self, rows, check):
            return Estimate(rows[:, 0], np.full(len(rows), 2.0), np.zeros(len(rows)))

    fc = corrected(reference=Unconverged(), n=20_000)
    result = Result(exact, bf.Validation([np.zeros(50), np.zeros(50)], [], None, LEVELS), fc)
    assert result.verdict == "inconclusive" and "did not converge" in result.reasons[0]
    assert fc.probability(bf.sigma(3)).estimator == pytest.approx(2 / 30, rel=0.2)


def test_a_simulator_that_ignores_its_seed_is_refused():
    own = np.random.default_rng(0)
    source = as_source(lambda n, rng: own.normal(size=(n, 3)))
    with pytest.raises(ValueError, match="other draws from the same seed"):
        corrected_forecast(exact, GUESSES, source, LEVELS, Budget(n=5000))


def test_with_a_likelihood_run_needs_no_network():
    code = (
        "import sys, bayesfc as bf; from problems import tilt_models;"
        "result = bf.run(*tilt_models(), forecast={'seconds': 1e9}); p = result.probability(bf.sigma(3));"
        "print(p.value, p.error, result.verdict, result.validation.verdict, 'tensorflow' in sys.modules)"
    )
    command = [sys.executable, "-c", code]
    value, error, *rest = subprocess.check_output(command, text=True, cwd=Path(__file__).parent).split()
    assert abs(float(value) - tilt_chance(5.912)) < 3 * float(error) <= 0.003
    assert rest == ["passed", "passed", "False"]


def test_counts_are_corrected_and_validated_with_no_gaussian_in_sight():
    def counts(rate):
        return bf.LikelihoodModel(
            lambda rng, rate: rng.poisson(rate)[:, None],
            lambda data, rate: data[..., 0] * np.log(rate) - rate,
            rate=rate,
        )

    m0, m1, k = counts(3.0), counts(bf.Uniform(3, 23)), np.arange(100)
    under_m1 = (stats.gamma.cdf(23, k + 1) - stats.gamma.cdf(3, k + 1)) / 20
    with np.errstate(divide="ignore"):
        log_k = np.log(under_m1) - stats.poisson.logpmf(k, 3)
    result = bf.run(m0, m1, forecast={"n": 5000, "seconds": 1e9})
    answer = result.probability(bf.sigma(3))
    assert abs(answer.value - under_m1[log_k > 5.912].sum()) < 3 * answer.error < 0.025
    assert set(result.validation.status.values()) == {"integrated"}
    assert result.verdict == "passed" and result.probability(bf.log_k_above(35)).status == "extrapolated"
    checks = bf.validate(lambda data: log_k[data[:, 0]], m0, m1, n=500)
    assert checks.status_of(bf.sigma(3)) == "verified by a reference"


def test_a_likelihood_that_is_not_the_simulators_fails_the_run():
    def reading(mean):
        return bf.LikelihoodModel(
            lambda rng, mean: rng.normal(mean, 2)[:, None],
            lambda data, mean: -((data[..., 0] - mean) ** 2) / 2,
            mean=mean,
        )

    result = bf.run(reading(0.0), reading(bf.Uniform(0, 8)), forecast={"n": 2000, "seconds": 1e9})
    assert result.verdict == result.probability(bf.sigma(3)).status == "failed"
    assert "VALIDATION FAILED" in result.forecast.note and "likelihood may not describe" in repr(result)


def test_validation_stops_a_slow_reference(monkeypatch):
    monkeypatch.setattr(corrections, "monotonic", itertools.count(step=2).__next__)
    checks = bf.validate(tilt_log_k, *tilt_models(), n=2000)
    assert 500 < len(checks.comparison.reference) < 2000 and checks.passed
