import sys
from importlib.util import find_spec

import numpy as np
import pytest
from astropy import units
from hypothesis import given, settings
from hypothesis import strategies as st
from problems import X, rms, tilt_log_k, tilt_models
from scipy import special, stats

import bayesfc as bf
from bayesfc.evidence import nested_sampling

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


def on_unit(log_likelihood, prior=None):
    """Two models whose K is the mean of this likelihood over the prior, by default uniform from 0 to 1."""
    m1 = one_number(lambda data, mean: log_likelihood(mean), prior or bf.Uniform(0, 1))
    return one_number(gaussian, 0.0), m1


def steps(edges, heights):
    """The models of a likelihood that is constant between edges, and their ln K."""
    exact = special.logsumexp(heights, b=np.diff([0, *edges, 1]))
    return *on_unit(lambda a: np.array(heights, float)[np.searchsorted(edges, a)]), exact


def curve(log_likelihood):
    grid = (np.arange(10**6) + 0.5) / 10**6
    return *on_unit(log_likelihood), special.logsumexp(log_likelihood(grid)) - np.log(len(grid))


def peak(a, centre, width):
    return -(((a - centre) / width) ** 2) / 2


def discrete(n):
    exact = special.logsumexp(peak(np.arange(n), n // 3, 2)) - np.log(n)
    return *on_unit(lambda a: peak(a, n // 3, 2), stats.randint(0, n)), exact


PLATEAUS = {
    "a switch": lambda: steps([0.98], [-5, 8]),
    "a small raised part": lambda: steps([0.5, 0.5001], [0, 15, 0]),
    "a small part that the data allow": lambda: steps([0.5, 0.5001], [-np.inf, 0, -np.inf]),
    "a peak on a floor": lambda: curve(lambda a: np.maximum(peak(a, 0.5, 1e-5), -20)),
    "a ledge": lambda: steps([0.3, 0.301, 0.30102], [-20, 0, 8, -20]),
    "a flat top": lambda: curve(lambda a: np.minimum(peak(a, 0.5, 1e-4), -2)),
    "a few values": lambda: discrete(5),
    "many values": lambda: discrete(10_000),
}


# PolyChord takes minutes to find its own first points in a small part of the prior.
@pytest.mark.parametrize(
    ("sampler", "kind"),
    [("dynesty", kind) for kind in PLATEAUS]
    + [pytest.param("polychord", kind, marks=needs_polychord) for kind in ("a switch", "a flat top")],
)
def test_a_plateau_is_integrated_within_the_error(sampler, kind):
    m0, m1, exact = PLATEAUS[kind]()
    value, error, _ = np.hstack([bf.nested(m0, m1, sampler, seed=seed).estimate([0.0]) for seed in range(4)])
    assert rms((value - exact) / error) < np.sqrt(stats.chi2(4).ppf(0.999) / 4) and error.max() < 1


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_a_flat_likelihood_is_exact(sampler):
    value, error, _ = bf.nested(*on_unit(lambda a: np.full(len(a), -7.0)), sampler).estimate([0.0])
    assert value[0] == -7 and error[0] == 0


@settings(max_examples=10)
@given(st.dictionaries(st.integers(1, 999), st.integers(-30, 30), min_size=1, max_size=6))
def test_any_staircase_is_integrated(stairs):
    m0, m1, exact = steps(np.array(sorted(stairs)) / 1000, [0, *stairs.values()])
    value, error, _ = bf.nested(m0, m1).estimate([0.0])
    assert abs(value[0] - exact) < 4 * error[0] + 1e-9 and error[0] < 0.3


def test_a_narrow_peak_beside_a_broad_one_is_found():
    m0, m1, exact = curve(lambda a: np.logaddexp(peak(a, 0.3, 0.05), 10 + peak(a, 0.8, 1e-4)))
    assert max(abs(bf.nested(m0, m1, seed=seed)([0.0])[0] - exact) for seed in range(3)) < 1


def scripted(monkeypatch, *found):
    """Make the runs find these values of ln Z in turn. Gives a list that collects their sizes."""
    values, sizes = iter(found), []

    def run(model, data, sampler, live, rng):
        sizes.append(live)
        return nested_sampling._Run(value := next(values), 0.1, peak=2 * value)

    monkeypatch.setattr(nested_sampling, "_run", run)
    return sizes


def test_runs_that_disagree_bring_more_live_points(monkeypatch):
    sizes = scripted(monkeypatch, 1.0, 9.2, 9.1, 8.9)
    assert bf.nested(NOISE, SHIFTED)([0.0]) + stats.norm.logpdf(0) == pytest.approx(9)
    assert sizes == [50, 50, 200, 200]


@pytest.mark.parametrize("found", [(1, 9, 9, 1, 1, 9), (1, 9, 1, 1, 1, 1)])
def test_a_peak_that_only_some_runs_find_is_refused_or_widens_the_error(monkeypatch, tmp_path, found):
    scripted(monkeypatch, *found)
    estimator = bf.nested(NOISE, SHIFTED, cache=tmp_path)
    value, error, _ = estimator.estimate([0.0], check=False)
    assert all(abs(value + stats.norm.logpdf(0) - each) < error for each in found)
    with pytest.raises(ValueError, match=r"800 live points.*9\.00 ± 0\.10.*Raise live_per_dim"):
        estimator([0.0])  # from the cache, since the script has run out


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
