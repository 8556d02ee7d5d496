import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from problems import X, error_where_it_matters, rms, shifted, tilt_chance, tilt_log_k, tilt_models
from scipy import special, stats

import bayesfc as bf
from bayesfc._base.parallel import tensorflow_and_keras
from bayesfc._base.storage import FORMAT_VERSION
from bayesfc.networks.losses import Loss
from bayesfc.validation import suite

M0, M1 = tilt_models()
DATA = bf.simulate(M1, 2000, seed=9).data
EXACT = tilt_log_k(DATA)


def quick(m0, m1, n=50_000, **options):
    return bf.train(m0, m1, n=n, recipe="densities", **options)


def through(change, model):
    return lambda n, rng: change(model(n, rng).data)


@pytest.fixture(scope="module")
def net():
    return bf.train(M0, M1, n=50_000)


def test_the_default_is_right_through_the_thresholds_and_knows_its_error(net):
    value, error, _ = net.estimate(DATA)
    assert error_where_it_matters(value, EXACT) < 0.15
    assert np.mean(np.abs(value - EXACT) < 2 * error) > 0.9
    answer = bf.forecast(net, M1, 200_000).probability(bf.sigma(5))
    assert abs(answer.value - tilt_chance(bf.sigma(5).threshold)) < 3 * answer.error and answer.estimator > 0


@pytest.mark.parametrize("name", suite.PROBLEMS)
def test_every_kind_of_problem_is_learned_from_few_draws(name):
    problem = suite.PROBLEMS[name]()
    data = np.vstack([bf.simulate(model, 500, seed=3).data for model in (problem.m0, problem.m1)])
    assert error_where_it_matters(quick(problem.m0, problem.m1)(data), problem.exact(data)) < 0.8


@pytest.mark.parametrize(
    "change",
    [
        lambda d: d + 1e9,
        lambda d: d * 1e-21,
        lambda d: d * np.logspace(-20, 20, 20),
        lambda d: np.hstack([d, d[:, :2], np.full((len(d), 1), 0.1)]),
        lambda d: d.reshape(-1, 2, 5, 2),
        lambda d: np.exp(d / 2),
    ],
    ids=["offset", "tiny units", "mixed units", "repeated and constant columns", "shape", "positive"],
)
def test_the_form_of_the_data_does_not_matter(change):
    assert error_where_it_matters(quick(through(change, M0), through(change, M1))(change(DATA)), EXACT) < 0.15


def test_counts_are_recognised_in_any_units():
    def model(rate):
        return lambda n, rng: 1e9 + 0.5 * rng.poisson(rate, (n, 6))

    counts = np.random.default_rng(0).poisson(3, (500, 6))
    exact = (stats.poisson(3).logpmf(counts) - stats.poisson(1).logpmf(counts)).sum(axis=1)
    assert error_where_it_matters(quick(model(1), model(3))(1e9 + 0.5 * counts), exact) < 0.3


def test_noise_with_a_hard_edge():
    m0, m1 = (lambda n, rng, scale=scale: rng.exponential(scale, (n, 12)) for scale in (1, 2))
    data = bf.simulate(m1, 500).data
    assert error_where_it_matters(quick(m0, m1)(data), (data / 2 - np.log(2)).sum(axis=1)) < 0.8


def test_scalar_data_and_unequal_numbers_of_draws():
    net = bf.train(
        lambda n, rng: rng.standard_normal(n), lambda n, rng: 2 + rng.standard_normal(n), n=(100_000, 10_000)
    )
    np.testing.assert_allclose(net([0.0, 1.0, 2.0]), [-2, 0, 2], atol=0.08)


def test_wide_data_with_few_draws():
    wave = 0.15 * np.sin(np.linspace(0, 9, 1000))
    m0 = bf.GaussianNoise(1, 1000)
    m1 = bf.Signal(lambda a: a[:, None] * wave, a=bf.Gaussian(0, 1)) + m0
    data = bf.simulate(m1, 300).data
    assert error_where_it_matters(quick(m0, m1, n=20_000)(data), tilt_log_k(data, spread=1, x=wave)) < 0.8


def test_identical_models_give_no_evidence():
    fc = bf.forecast(bf.train(M1, M1, n=30_000), M1, 20_000)
    assert rms(fc.log_k) < 0.1 and fc.probability(bf.sigma(2)).value == 0


def test_the_same_seed_gives_the_same_network():
    first, again, other = (bf.train(M0, M1, n=3000, seed=seed, recipe="paper")(DATA) for seed in (1, 1, 2))
    assert np.array_equal(first, again) and not np.array_equal(first, other)
    assert np.array_equal(quick(M0, M1, 5000)(DATA), quick(M0, M1, 5000)(DATA))


def test_the_papers_network_has_the_papers_layers():
    net = bf.train(shifted(0), shifted(2), n=200_000, recipe="paper", alpha=1.5)
    kernels = [w.shape for w in net.learner.classifier.members[0] if w.ndim == 2]
    assert kernels == [(1, 130), (130, 16), (16, 16), (16, 16), (16, 16), (16, 1)]
    np.testing.assert_allclose(net([[0.0], [1.0], [2.0]]), [-2, 0, 2], atol=0.25)


@given(st.floats(-1e30, 1e30), st.sampled_from([0.5, 1, 2, 7]), st.sampled_from([0.0, 1.0]))
def test_the_lpop_loss_and_its_gradient_never_overflow(output, alpha, label):
    tf, loss = tensorflow_and_keras()[0], Loss("lpop", alpha)
    with tf.GradientTape() as tape:
        tape.watch(f := tf.constant(output, "float32"))
        value = loss(loss.log_k(f), label)
    assert np.isfinite(value) and np.isfinite(tape.gradient(value, f))
    if abs(output) < 1.4:
        log_k = output + np.sign(output) * abs(output) ** alpha
        assert float(value) == pytest.approx(np.exp((0.5 - label) * log_k), rel=1e-4)


def twisted(depth):
    """Twelve normal numbers, with a bias in the product of the first three, which no covariance shows."""

    def simulate(n, rng):
        data = rng.standard_normal((4 * n + 50, 12))
        return data[
            2 * rng.random(len(data)) < 1 + depth * np.tanh(2 * data[:, 0] * data[:, 1] * data[:, 2])
        ][:n]

    return simulate


def small_body():
    keras = tensorflow_and_keras()[1]
    return keras.Sequential(
        [
            keras.layers.Cropping1D((0, 9)),
            keras.layers.Flatten(),
            *(keras.layers.Dense(32, "silu") for _ in range(2)),
        ]
    )


@pytest.mark.parametrize("loss", ["logistic", "exponential", "lpop"])
def test_a_body_learns_what_the_densities_miss_and_is_saved(loss, tmp_path):
    m0, m1 = (lambda n, rng, depth=depth: twisted(depth)(n, rng)[..., None] for depth in (-0.8, 0.8))
    net, data = bf.train(m0, m1, n=30_000, body=small_body(), loss=loss), m1(1000, np.random.default_rng(0))
    exact = 2 * np.arctanh(0.8 * np.tanh(2 * data[:, :3, 0].prod(axis=1)))
    assert net.learner.classifier.loss.name == loss and rms(net(data) - exact) < 0.6 * rms(exact)
    net.save(tmp_path / "net")
    assert np.array_equal(bf.load(tmp_path / "net")(data), net(data))


def test_a_summary_must_be_handed_back_on_loading(tmp_path):
    net = quick(M0, M1, summary=lambda data: data @ X)
    assert error_where_it_matters(net(DATA), EXACT) < 0.15
    net.save(path := tmp_path / "net")
    assert np.array_equal(bf.load(path, summary=lambda data: data @ X)(DATA), net(DATA))
    with pytest.raises(ValueError, match="needs your summary function"):
        bf.load(path)
    with pytest.raises(ValueError, match="not the one"):
        bf.load(path, summary=lambda data: data @ X**3)


def test_a_saved_network_gives_the_same_answer_in_a_new_process(net, tmp_path):
    net.save(tmp_path / "net")
    np.save(tmp_path / "data.npy", DATA)
    code = "import numpy as np, bayesfc as bf; np.save('out.npy', bf.load('net')(np.load('data.npy')))"
    code += "; import sys; assert 'tensorflow' not in sys.modules"
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert np.array_equal(np.load(tmp_path / "out.npy"), net(DATA)) and done.stderr == ""


def test_bad_files_are_named_for_what_they_are(net, tmp_path):
    net.save(path := tmp_path / "net.npz")
    whole = path.read_bytes()
    for content in (whole[: len(whole) // 2], b"", b"hello", whole[:-3000] + b"\0" * 50 + whole[-2950:]):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="truncated, damaged or not"):
            bf.load(path)
    np.savez(path, weights=np.ones(3))
    with pytest.raises(ValueError, match="not a bayesfc file"):
        bf.load(path)
    np.savez(
        path, header=np.frombuffer(json.dumps({"format_version": FORMAT_VERSION + 1}).encode(), np.uint8)
    )
    with pytest.raises(ValueError, match="newer format"):
        bf.load(path)


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_files_of_every_format_still_open(version):
    folder = Path(__file__).with_name(f"format_{version}")
    for name, expected in json.loads((folder / "expected.json").read_text()).items():
        loaded = bf.load(folder / name)
        data = pd.DataFrame(expected["data"]) if name == "named.npz" else expected.get("data")
        found = loaded.log_k[:3] if name == "forecast.npz" else loaded(data)
        np.testing.assert_allclose(found, expected["log_k"], atol=1e-3)


def test_stored_draws_are_never_used_twice():
    stored = [bf.simulate(model, 3000, seed).data for seed, model in enumerate((M0, M1))]
    seen = []

    def spy(data):
        seen.append(data[:, 0].copy())
        return data @ X

    def rows_seen(action):
        seen.clear()
        return action(), set(np.concatenate(seen))

    net, trained = rows_seen(lambda: bf.train(*stored, summary=spy, recipe="densities"))
    _, validated = rows_seen(lambda: bf.validate(net, *stored))
    _, forecast = rows_seen(lambda: bf.forecast(net, stored[1].copy()))
    assert [len(trained), len(validated), len(forecast)] == [4200, 600, 600]
    assert len(trained | validated | forecast) == 5400
    assert np.array_equal(bf.forecast(net, DATA).log_k, net(DATA, check=False))
    with pytest.raises(ValueError, match="none are left"):
        bf.forecast(quick(*stored, n=3000), stored[1])


def test_strange_observations_are_refused_by_default(net):
    noise = bf.simulate(M0, 1).data
    for data, cause in [
        (1000 * noise, "units"),
        (noise / 1000, "units"),
        (noise + 6, "unlike"),
        (noise * 1e200, "unlike"),
    ]:
        with pytest.raises(ValueError, match=cause):
            net(data)
    assert np.isfinite(net(noise + 6, check=False)).all()
    for data, cause in [(noise[:, :5], "Expected data of shape"), (noise * np.nan, "NaN")]:
        with pytest.raises(ValueError, match=cause):
            net(data)


def test_one_outlier_does_not_reject_a_large_batch_and_forecasts_keep_it(net):
    batch = np.vstack([DATA, 1000 * DATA[:1]])
    with pytest.warns(UserWarning, match="row 2000"):
        assert len(net(batch)) == 2001
    assert len(bf.forecast(net, batch)) == 2001


@pytest.mark.filterwarnings("error")
def test_loud_and_heavy_tailed_draws_are_not_refused():
    def noise(n, rng):
        return rng.standard_t(3, (n, 10))

    def loud(n, rng):
        return noise(n, rng) + 10 ** rng.uniform(-1, 4, (n, 1))

    net = quick(noise, loud, n=30_000)
    null, signal = (net(bf.simulate(model, 200_000, seed=5).data) for model in (noise, loud))
    assert abs(special.expit([null, signal]).mean() - 0.5) < 0.01
