from importlib.util import find_spec

import numpy as np
import pytest
from problems import X, tilt_log_k, tilt_models

import bayesfc as bf
from bayesfc import suite
from bayesfc.coverage import coverage

M0, M1 = tilt_models()
SAMPLERS = [
    "dynesty",
    pytest.param(
        "polychord",
        marks=pytest.mark.skipif(not find_spec("pypolychord"), reason="PolyChord is not installed"),
    ),
]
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


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_nested_sampling_matches_a_closed_form_within_its_errors(sampler):
    data = bf.simulate(M1, 10).data
    value, error, _ = bf.nested(M0, M1, sampler).estimate(data)
    assert np.mean(((value - tilt_log_k(data)) / error) ** 2) < 3 and error.max() < 0.5


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_nested_sampling_respects_a_constraint(sampler):
    upper, lower = (M1.where(lambda slope, sign=sign: sign * slope > 0) for sign in (1, -1))
    value, error, _ = bf.nested(M0, upper, sampler, live_per_dim=300).estimate(0.5 * X)
    assert abs(value - bf.reference(M0, upper)(0.5 * X)) < 3.5 * error
    assert bf.reference(lower, upper)(0.5 * X) > 1


def test_nested_sampling_runs_in_parallel_and_resumes(tmp_path):
    data = bf.simulate(M1, 4).data
    first = bf.nested(M0, M1, cache=tmp_path)(data[:2])
    written = {path: path.stat().st_mtime_ns for path in tmp_path.iterdir()}
    with bf.workers(2) as pool:
        resumed = bf.nested(M0, M1, cache=tmp_path, executor=pool)(data)
    assert np.array_equal(resumed, bf.nested(M0, M1)(data)) and np.array_equal(resumed[:2], first)
    assert len(written) == 2 and all(path.stat().st_mtime_ns == time for path, time in written.items())
    assert bf.nested(*tilt_models(spread=9), cache=tmp_path)(data[0]) != first[0]


@pytest.mark.skipif(bool(find_spec("pypolychord")), reason="PolyChord is installed")
def test_asking_for_a_missing_polychord_links_to_it():
    with pytest.raises(ImportError, match=r"github\.com/PolyChord/PolyChordLite"):
        bf.nested(M0, M1, "polychord")
