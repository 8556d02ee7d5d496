"""bf.run, and kinds of noise, summary and learner that the package has never seen."""

import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from problems import tilt_chance, tilt_log_k, tilt_models
from scipy import stats

import bayesfc as bf
from bayesfc._base.storage import read_archive, write_archive
from bayesfc.studies.cli import main

SMALL = {"training": {"recipe": "densities"}, "validation": {"n": 3000}, "forecast": {"n": 20_000}}


@dataclass
class Counts(bf.Noise):
    background: bf.Uniform
    shape: tuple

    def sample(self, signal, params, rng):
        return rng.poisson(signal + params["background"][:, None])

    def log_density(self, data, signal, params):
        return stats.poisson.logpmf(data, signal + params["background"][:, None]).sum(axis=1)


def test_a_new_noise_is_a_full_model():
    sky = (bf.Signal(lambda: np.array([0.0, 5.0])) + Counts(bf.Uniform(1, 3), (2,))).where(
        lambda background: background > 2
    )
    data, params = bf.simulate(sky, 20_000)
    assert data.mean(axis=0) == pytest.approx([2.5, 7.5], abs=0.07) and params["background"].min() > 2
    assert (
        sky.log_likelihood(data[0], {"background": np.array([2.0])}, 1)
        == stats.poisson.logpmf(data[0], [2, 7]).sum()
    )
    with pytest.raises(ValueError, match="one noise"):
        sky + bf.GaussianNoise(1, 2)
    levels = np.linspace(2, 3, 2001)[1::2, None]
    likelihoods = stats.poisson.pmf(data[0], levels + np.array([0, 5])).prod(axis=1)
    known = bf.Signal(lambda: np.array([0.0, 5.0])) + Counts(bf.Fixed(2.0), (2,))
    exact = np.log(likelihoods.mean() / stats.poisson.pmf(data[0], [2, 7]).prod())
    assert bf.reference(known, sky)(data[0]) == pytest.approx(exact, abs=0.01)


@pytest.mark.parametrize(
    "noise",
    [Counts(bf.LogUniform(1, 3), (2,)), bf.GaussianNoise(cov=[[2, 1], [1, 2]]), bf.GaussianNoise(2, (2, 3))],
)
def test_a_noise_saves_and_loads_itself(noise, tmp_path):
    write_archive(tmp_path / "noise", "noise", noise)
    assert np.array_equal(
        bf.simulate(read_archive(tmp_path / "noise", "noise"), 9).data, bf.simulate(noise, 9).data
    )


def test_a_likelihood_model_takes_new_priors_and_can_be_added_to():
    model = bf.LikelihoodModel(
        lambda rng, mean: rng.normal(mean)[:, None], lambda data, mean: -((data - mean) ** 2) / 2, mean=0.0
    )
    shifted = model.with_priors(mean=3.0) + bf.Signal(lambda: np.ones(1))
    assert bf.simulate(shifted, 10_000).data.mean() == pytest.approx(4, abs=0.04)
    with pytest.raises(ValueError, match="no known likelihood"):
        bf.nested(model, shifted)


def test_run_gives_the_exact_chance_and_what_the_three_calls_give(tmp_path, capsys):
    m0, m1 = tilt_models()
    result = bf.run(
        m0, m1, 20_000, 4, out=tmp_path, title="<i>", **SMALL | {"forecast": {"n": 20_000, "correct": False}}
    )
    answer = result.probability(bf.sigma(3))
    assert (
        abs(answer.value - tilt_chance(5.912)) < 3 * answer.error
        and answer.status == "verified by a reference"
    )
    net = bf.train(m0, m1, n=20_000, seed=4, recipe="densities")
    assert np.array_equal(bf.forecast(net, m1, 20_000, 4).log_k, result.forecast.log_k)
    assert "&gt; 5.912" in result._repr_html_() and "&lt;i&gt;" in (tmp_path / "report.html").read_text(
        encoding="utf-8"
    )
    np.save(tmp_path / "seen.npy", seen := bf.simulate(m1, 1).data)
    assert main(["evaluate", str(tmp_path), str(tmp_path / "seen.npy"), "--csv"]) == 0
    assert float(capsys.readouterr().out.split()[1].split(",")[0]) == pytest.approx(
        tilt_log_k(seen)[0], abs=0.5
    )
    with pytest.raises(FileExistsError, match="overwrite=True"):
        bf.run(m0, m1, out=tmp_path)


@pytest.mark.parametrize(
    "settings, cause",
    [
        ({"forcast": {}}, "Did you mean 'forecast'"),
        ({"training": {"recipe": "papr"}}, "Did you mean 'paper'"),
        ({"n": 5}, "at least 100"),
    ],
)
def test_a_mistake_in_run_is_named(settings, cause):
    with pytest.raises(ValueError, match=cause):
        bf.run(*tilt_models(), **settings)


OWN_LEARNER = """
from dataclasses import dataclass
import numpy as np, bayesfc as bf

@dataclass
class Shift(bf.Learner):
    mean: np.ndarray
    recipe = "shift"

    @classmethod
    def learn(cls, draws, rng):
        return cls(draws.fit[1].head(10_000).mean(axis=0))

    def members(self, rows):
        return (rows @ self.mean - self.mean @ self.mean / 2)[None]

def models():
    return bf.GaussianNoise(1, 3), bf.Signal(lambda: np.full(3, 2.0)) + bf.GaussianNoise(1, 3)
"""


def test_a_study_may_bring_its_own_learner(tmp_path):
    (tmp_path / "models.py").write_text(OWN_LEARNER)
    (tmp_path / "study.toml").write_text(
        'models.factory = "models.py:models"\ntraining = {n = 20000, recipe = "shift"}\nvalidation.n = 3000\n'
        "forecast.error = 0.003"
    )
    assert main(["run", str(tmp_path), "--out", str(tmp_path / "out")]) == 0
    found = json.loads((tmp_path / "out" / "results.json").read_text())["probability"]["3 sigma"]
    assert abs(found["value"] - stats.norm.sf(5.912, 6, 12**0.5)) < 3 * found["error"]
    np.save(tmp_path / "seen.npy", np.ones(3))
    command = [
        Path(sys.executable).with_name("bayesfc"),
        "evaluate",
        tmp_path / "out",
        tmp_path / "seen.npy",
        "--csv",
    ]
    assert abs(float(subprocess.check_output(command, text=True).split()[1].split(",")[0])) < 0.1


def decay(level, rate):
    return level[:, None] * np.exp(-rate[:, None] * np.linspace(0, 1, 12))


@pytest.mark.parametrize("version", [1, 2])
def test_older_networks_that_need_code_and_older_runs_still_open(version, capsys):
    folder = Path(__file__).with_name(f"format_{version}")
    model = bf.Nuisance(decay, level=bf.Uniform(900, 1100), rate=bf.Uniform(1, 2)) + bf.GaussianNoise(1, 12)
    expected = json.loads((folder / "with_code.json").read_text())
    for name, code in [("nuisance.npz", {"model": model}), ("summary.npz", {"summary": np.fft.rfft})]:
        found = bf.load(folder / name, **code)(expected[name]["data"])
        np.testing.assert_allclose(found, expected[name]["log_k"], atol=0.02)
    # That run failed its validation, and must still say so.
    assert main(["evaluate", str(folder / "run"), str(folder / "run" / "seen.csv"), "--csv"]) == 3
    assert float(capsys.readouterr().out.split()[1].split(",")[0]) == pytest.approx(expected["run"], abs=1e-3)
