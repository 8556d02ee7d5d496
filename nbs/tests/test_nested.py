import sys
from importlib.util import find_spec

import numpy as np
import pytest
from astropy import units
from problems import X, rms, tilt_log_k, tilt_models
from scipy import stats

import bayesfc as bf

pytestmark = pytest.mark.lowest
M0, M1 = tilt_models()
needs_polychord = pytest.mark.skipif(not find_spec("pypolychord"), reason="PolyChord is not installed")
SAMPLERS = ["dynesty", pytest.param("polychord", marks=needs_polychord)]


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


def one_number(log_likelihood, prior):
    return bf.LikelihoodModel(lambda rng, mean: rng.normal(mean)[:, None], log_likelihood, mean=prior)


def gaussian(data, mean):
    return -((data[0] - mean) ** 2) / 2


def clipped(data, mean):
    return np.where(np.abs(data[0] - mean) < 1, gaussian(data, mean), -np.inf)


WITHIN_ONE = np.sqrt(2 * np.pi) * (2 * stats.norm.cdf(1) - 1)
NOISE = bf.GaussianNoise(1.0, 1)
SHIFTED = bf.Signal(lambda mean: mean[:, None], mean=bf.Uniform(-20, 20)) + NOISE
# Each with its exact K for a datum of zero.
PAIRS = {
    "weak data": (one_number(gaussian, 0.0), one_number(gaussian, bf.Uniform(-1, 1)), WITHIN_ONE / 2),
    "a tight constraint": (NOISE, SHIFTED.where(lambda mean: np.abs(mean) < 1), WITHIN_ONE / 2),
    "a hard edge": (one_number(clipped, 0.0), one_number(clipped, bf.Uniform(-50, 50)), WITHIN_ONE / 100),
}


@pytest.mark.parametrize("sampler", SAMPLERS)
@pytest.mark.parametrize("pair", PAIRS)
def test_the_error_is_the_scatter_over_seeds(sampler, pair):
    m0, m1, exact = PAIRS[pair]
    runs = [bf.nested(m0, m1, sampler, seed=seed).estimate(np.zeros(1)) for seed in range(40)]
    pulls = [(value - np.log(exact)) / error for value, error, _ in runs]
    low, high = np.sqrt(stats.chi2(40).interval(0.999)) / 40**0.5
    assert low < rms(pulls) < high


def test_data_that_no_parameter_allows_are_refused():
    with pytest.raises(ValueError, match="cannot start"):
        bf.nested(*PAIRS["a hard edge"][:2])(np.array([100.0]))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda values: values + 1j, "complex"),
        (lambda values: values * units.K**2, "units"),
        (lambda values: np.ma.masked_less(values, 1), "masked"),
        (lambda values: values.sum(), "one number for each"),
    ],
)
def test_a_likelihood_must_be_plain_real_numbers(change, cause):
    model = one_number(lambda data, mean: change(gaussian(data, mean)), bf.Uniform(-1, 1))
    with pytest.raises(ValueError, match=cause):
        bf.nested(NOISE, model)(np.zeros(1))


@pytest.mark.parametrize("sampler", SAMPLERS)
@pytest.mark.parametrize("live", [10**6, 10**9, 1e18])
def test_too_many_live_points_are_refused_at_once(sampler, live):
    with pytest.raises(ValueError, match=r"limit of 4 GB\. Lower live_per_dim"):
        bf.nested(M0, M1, sampler, live_per_dim=live)


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_nested_sampling_runs_in_parallel_and_resumes(tmp_path, sampler):
    data = bf.simulate(M1, 4).data
    first = bf.nested(M0, M1, sampler, cache=tmp_path)(data[:2])
    written = {path: path.stat().st_mtime_ns for path in tmp_path.iterdir()}
    with bf.workers(2) as pool:
        resumed = bf.nested(M0, M1, sampler, cache=tmp_path, executor=pool)(data)
    assert np.array_equal(resumed, bf.nested(M0, M1, sampler)(data)) and np.array_equal(resumed[:2], first)
    assert len(written) == 2 and all(path.stat().st_mtime_ns == time for path, time in written.items())
    assert bf.nested(*tilt_models(spread=9), sampler, cache=tmp_path)(data[0]) != first[0]


@pytest.mark.skipif(bool(find_spec("pypolychord")), reason="PolyChord is installed")
def test_asking_for_a_missing_polychord_links_to_it():
    with pytest.raises(ImportError, match=r"github\.com/PolyChord/PolyChordLite"):
        bf.nested(M0, M1, "polychord")


def test_a_polychord_without_run_is_called_too_old(monkeypatch):
    monkeypatch.setitem(sys.modules, "pypolychord", stats)  # any module that has no `run`
    with pytest.raises(ImportError, match=r"too old.*1\.22"):
        bf.nested(M0, M1, "polychord")


@needs_polychord
def test_polychord_is_refused_under_mpirun(monkeypatch):
    monkeypatch.setenv("OMPI_COMM_WORLD_SIZE", "2")
    with pytest.raises(ValueError, match="mpirun"):
        bf.nested(M0, M1, "polychord")
