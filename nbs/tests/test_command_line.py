import json
import re
import subprocess
import sys
import time
from pathlib import Path

import h5py
import numpy as np
import pytest
from distributed import LocalCluster
from problems import tilt_chance, tilt_log_k, tilt_models

import bayesfc as bf
from bayesfc.studies.catalogue import BUILT_IN
from bayesfc.studies.cli import main
from bayesfc.studies.folders import job_for
from bayesfc.studies.settings import read_study

COMMAND = str(Path(sys.executable).with_name("bayesfc"))
MODELS = """
import time
import numpy as np
import bayesfc as bf
from helper import X

def models(noise=1.0, pause=0.0):
    def tilt(**p):
        time.sleep(pause)
        return p["f_x$<i>"][:, None] * X
    m0 = bf.GaussianNoise(noise, 20)
    return m0, bf.Signal(tilt, **{"f_x$<i>": bf.Gaussian(0, 1.5)}) + m0

def first_half(data):
    return data[:, :10]
"""
STUDY = """
title = "<script>alert(1)</script> {{ 7 * 7 }}"
models.factory = "models.py:models"
training = { n = 30000, recipe = "densities" }
validation.n = 10000
forecast.n = 50000
"""


def write_study(folder):
    for name, text in {
        "models.py": MODELS,
        "helper.py": "import numpy as np\nX = np.linspace(-1, 1, 20)",
        "study.toml": STUDY,
    }.items():
        (folder / name).write_text(text)
    sys.modules.pop("helper", None)
    return str(folder / "study.toml")


def results(out):
    return json.loads((out / "results.json").read_text())


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    assert main(["run", write_study(folder), "--out", str(folder / "out")]) == 0
    return folder / "out"


def test_a_run_writes_the_right_answer_and_every_output(finished):
    answer = results(finished)["probability"]["3 sigma"]
    assert (
        abs(answer["value"] - tilt_chance(5.912)) < 3 * answer["error"]
        and answer["status"] == "corrected by the reference"
    )
    found = results(finished)
    assert found["validation"]["status"][answer["condition"]] == "verified by a reference"
    assert found["verdict"] == "passed" and not found["correction"]["budget_ran_out"]
    assert (
        f"integration for {found['correction']['integrated']:,} of" in (finished / "report.html").read_text()
    )
    assert bf.load(finished / "forecast.npz").probability(bf.sigma(3)).value == answer["value"]
    for figure in ("triangle", "curve", "validation"):
        assert (finished / f"{figure}.pdf").read_bytes().startswith(b"%PDF")
    page = (finished / "report.html").read_text()
    assert (
        "&lt;script&gt;alert(1)&lt;/script&gt; {{ 7 * 7 }}" in page
        and "<i>" not in page
        and "<script" not in page
    )
    assert f"{answer['value']:.2%}" in page and not re.search(r'(src|href)="(?!data:)', page)


def test_evaluate(finished, tmp_path, capsys):
    spectrum = bf.simulate(tilt_models()[0], 1).data[0] + np.linspace(-1, 1, 20)
    np.savetxt(path := tmp_path / "seen.csv", spectrum)
    assert main(["evaluate", str(finished), str(path), "--csv", "--prior", "0.2"]) == 0
    log_k, error, posterior = map(float, capsys.readouterr().out.splitlines()[1].split(","))
    assert abs(log_k - tilt_log_k(spectrum)) < 3 * error and posterior == pytest.approx(
        1 / (1 + 4 * np.exp(-log_k)), rel=1e-4
    )
    np.savetxt(path, 1000 * spectrum)
    assert main(["evaluate", str(finished), str(path)]) == 2 and "units" in capsys.readouterr().err


def test_a_finished_result_is_not_replaced_unasked(finished, capsys):
    before, arguments = results(finished), ["run", str(finished.parent), "--out", str(finished)]
    assert main(arguments) == 0 and "... train" not in capsys.readouterr().err
    assert main([*arguments, "--seed", "1"]) == 2 and "--overwrite" in capsys.readouterr().err
    (finished.parent / "helper.py").write_text("import numpy as np\nX = np.linspace(-1, 1, 20)  # edited")
    assert main(arguments) == 2 and results(finished) == before


def test_a_killed_run_resumes_on_workers_to_the_same_result(finished, tmp_path):
    out = tmp_path / "out"
    command = [
        COMMAND,
        "run",
        write_study(tmp_path),
        "--out",
        str(out),
        "--set",
        "models.arguments.pause=0.03",
    ]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while len(list(out.glob(".bayesfc/draws-*/*.npz"))) < 40 and process.poll() is None:
            time.sleep(0.02)
        process.kill()
    assert not (out / "results.json").exists()
    done = subprocess.run([*command, "--workers", "2"], capture_output=True, text=True, check=True)
    assert done.stderr.splitlines() == ["... train (already done)", "... forecast", "... validate"]
    assert results(out)["probability"] == results(finished)["probability"]


def test_a_dask_scheduler_and_a_sweep(finished, tmp_path):
    study = write_study(tmp_path)
    Path(study).write_text(STUDY + "[[sweeps]]\nsettings.noise = [0.4, 0.8]\ntarget = 0.6\nn = 50000")
    with LocalCluster(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        assert (
            main(["run", study, "--out", str(tmp_path / "out"), "--scheduler", cluster.scheduler_address])
            == 0
        )
    found = results(tmp_path / "out")
    assert found["probability"] == results(finished)["probability"]
    assert tilt_chance(5.912, 1.5 / found["sweeps"][0]["required"]["value"]) == pytest.approx(0.6, abs=0.01)


def test_failed_validation_marks_every_output_and_exits_with_3(tmp_path, capsys):
    out = tmp_path / "out"
    settings = ["--set=training.summary=models.py:first_half", "--set=forecast.correct=false"]
    assert main(["run", write_study(tmp_path), "--out", str(out), *settings]) == 3
    texts = [
        capsys.readouterr().out,
        results(out)["note"],
        (out / "report.html").read_text(),
        repr(bf.load(out / "forecast.npz")),
    ]
    assert all("VALIDATION FAILED" in text for text in texts)
    np.save(tmp_path / "seen.npy", bf.simulate(tilt_models()[0], 1).data)
    assert (
        main(["evaluate", str(out), str(tmp_path / "seen.npy")]) == 3
        and "VALIDATION FAILED" in capsys.readouterr().err
    )


def test_a_poor_network_is_corrected_and_keeps_its_own_warning(tmp_path, capsys):
    out, settings = tmp_path / "out", ["training.summary=models.py:first_half", "validation.n=2000"]
    assert main(["run", write_study(tmp_path), "--out", str(out), *(f"--set={s}" for s in settings)]) == 0
    found, answer = results(out), results(out)["probability"]["5 sigma"]
    assert abs(answer["value"] - tilt_chance(14.372)) < 3 * answer["error"] < 0.007
    assert (found["verdict"], found["validation"]["verdict"]) == ("passed", "failed")
    assert found["note"] == bf.load(out / "forecast.npz").note == ""
    for text in (capsys.readouterr().out, (out / "report.html").read_text()):
        assert "The network did not pass" in text and "VALIDATION FAILED" not in text
    np.save(tmp_path / "seen.npy", bf.simulate(tilt_models()[0], 1).data)
    assert main(["evaluate", str(out), str(tmp_path / "seen.npy")]) == 3
    assert "VALIDATION FAILED" in capsys.readouterr().err


def test_a_study_of_stored_draws(tmp_path):
    for m, model in enumerate(tilt_models()):
        data, params = bf.simulate(model, 40_000, seed=m)
        np.savez(tmp_path / f"m{m}.npz", data=data, **params)
    (tmp_path / "s.toml").write_text('[draws]\nm0 = "m0.npz"\nm1 = ["m1*.npz"]\nparameters = ["slope"]')
    assert main(["run", str(tmp_path / "s.toml"), "--out", str(tmp_path / "out")]) == 0
    found = results(tmp_path / "out")
    assert found["draws"] == {"training": [28_000, 28_000], "forecast": 8000}
    assert abs(found["probability"]["3 sigma"]["value"] - tilt_chance(5.912)) < 0.02


@pytest.mark.parametrize(
    "setting, cause",
    [
        ("forcast.n=5", "Unknown key 'forcast'. Did you mean 'forecast'?"),
        ("training.n=lots", "training.n: Input should be a whole number"),
        ("forecast.n=1e12", "above the limit"),
        ("forecast.error=0", "forecast.error"),
        ("forecast.seconds=-1", "forecast.seconds"),
        ("models.arguments.nois=1", "Did you mean 'noise'?"),
        ("models.arguments.noise=-1", "models.py, line 11: sigma must be positive"),
        ("models.factory=missing.py:models", "Loading missing.py failed"),
        ("priors.x={type='log-uniform',low=-1,high=1}", "priors.x"),
        ("priors.x=1", "Unknown prior 'x'"),
        ("plot.parameters=['x']", "Unknown parameter 'x'"),
        ("sweeps=[{settings={noise=[1,-1]}}]", "sigma must be positive"),
    ],
)
def test_a_mistake_gets_a_short_message_before_any_work(tmp_path, capsys, setting, cause):
    assert main(["run", write_study(tmp_path), "--out", str(tmp_path / "out"), "--set", setting]) == 2
    message = capsys.readouterr().err
    assert cause in message and len(message.splitlines()) == 1 and not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", BUILT_IN)
def test_new_copies_a_built_in_study_and_overwrites_nothing(tmp_path, name):
    assert main(["new", str(tmp_path / "mine"), "--from", name]) == 0
    assert read_study(str(tmp_path / "mine"))[0] == read_study(name)[0]
    assert main(["new", str(tmp_path / "mine")]) == 2


def test_importing_loads_nothing_heavy():
    heavy = {"tensorflow", "keras", "matplotlib", "anesthetic", "bayesfc.cm21"}
    code = f"import sys, bayesfc.studies.cli; print({heavy} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


def test_each_model_may_have_its_own_number_of_training_draws(tmp_path, capsys):
    arguments = ["run", write_study(tmp_path), "--out", str(tmp_path / "out"), "--set"]
    for bad in ("[1e4]", "[1e4, 5]", "[1e4, 1e4, 1e4]", "many"):
        assert main([*arguments, f"training.n={bad}"]) == 2
        assert "training.n: Input should be a whole number" in capsys.readouterr().err
    assert main([*arguments, "training.n=[2e4, 3e4]"]) == 0
    assert results(tmp_path / "out")["draws"]["training"] == [20_000, 30_000]


READER = """
import h5py, numpy as np, bayesfc as bf
{top}

def models(noise=1.0, cut=1.0):
    def tilt(slope):
        return (slope * np.where(slope > 6, {read}, 1))[:, None] * np.linspace(-1, 1, 20)
    m0 = bf.Signal(lambda level: level[:, None] * np.ones(20), level=bf.Gaussian(0, 1)) + bf.GaussianNoise(noise, 20)
    return m0, bf.Signal(tilt, slope=bf.Gaussian(0, 1.5)) + m0.with_priors(level=bf.Gaussian(0, 2))
"""
SMALL = ["training.n=5000", "validation.n=1000", "validation.reference_draws=300", "forecast.n=2000"]


def write_gain(folder, gain):
    (folder / "tables").mkdir(exist_ok=True)
    np.savetxt(folder / "tables" / "gain.txt", [gain])
    with h5py.File(folder / "tables" / "gain.h5", "w") as file:
        file["gain"] = gain


@pytest.mark.parametrize(
    "top, read",
    [
        ("", "np.loadtxt('tables/gain.txt')"),
        ("print(1, file=open('calls.txt', 'a'))", "np.loadtxt('tables/gain.txt') if slope.max() > 6 else 1"),
        ("from gains import GAIN", "GAIN"),
        ("with h5py.File('tables/' + 'gain' + '.h' + '5') as f: GAIN = f['gain'][()]", "GAIN"),
    ],
)
def test_a_data_file_that_matters_only_to_rare_skies_changes_the_fingerprint(
    tmp_path, monkeypatch, top, read
):
    path = write_study(tmp_path)
    (tmp_path / "models.py").write_text(READER.format(top=top, read=read))
    (tmp_path / "gains.py").write_text("import numpy\nGAIN = numpy.loadtxt('tables/gain.txt')")
    monkeypatch.chdir(tmp_path)

    def key():
        return job_for(*read_study(path), tmp_path / "out")[1]

    write_gain(tmp_path, 1.0)
    before = key()
    (tmp_path / "notes.txt").write_text("not read")
    assert key() == before
    write_gain(tmp_path, 2.0)
    assert key() != before


def test_relative_paths_on_a_cluster_infinite_settings_and_priors_that_differ(tmp_path):
    study, out = write_study(tmp_path), tmp_path / "out"
    (tmp_path / "models.py").write_text(READER.format(top="", read="np.loadtxt('tables/gain.txt')"))
    write_gain(tmp_path, 1.0)
    settings = [*SMALL, "models.arguments.cut=-inf", "sweeps=[{settings.cut=[inf], n=1000}]"]
    with LocalCluster(n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None) as cluster:
        options = ["--scheduler", cluster.scheduler_address, *(f"--set={setting}" for setting in settings)]
        assert main(["run", study, "--out", str(out), *options]) == 0
    found = json.loads((out / "results.json").read_text(), parse_constant=pytest.fail)
    assert found["study"]["models"]["arguments"]["cut"] == -np.inf == -found["sweeps"][0]["designs"][0]["cut"]
    assert "std=1" in found["priors"]["level in M0"] and "std=2" in found["priors"]["level in M1"]


def test_an_inconclusive_run_says_so_everywhere_and_exits_with_3(tmp_path, capsys):
    out, settings = tmp_path / "out", [*SMALL, "models.arguments.noise=100", "validation.reference=false"]
    assert main(["run", write_study(tmp_path), "--out", str(out), *(f"--set={s}" for s in settings)]) == 3
    forecast = bf.load(out / "forecast.npz")
    for text in (capsys.readouterr().out, (out / "report.html").read_text()):
        assert "INCONCLUSIVE" in text and "To settle it" in text and "0.15% (95% limit)" in text
    assert (
        results(out)["validation"]["verdict"]
        == results(out)["probability"]["3 sigma"]["status"]
        == "inconclusive"
    )
    assert "INCONCLUSIVE" in bf.plot_curve(forecast).figure.get_supxlabel()
