import hashlib
import json
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pooch
import pytest
from problems import rms
from scipy import stats
from test_nested import SAMPLERS

import bayesfc as bf
from bayesfc import cm21
from bayesfc._base import downloads
from bayesfc.cm21.signal import PRIORS, Emulator
from bayesfc.networks.nuisance_summaries import nuisance_summary
from bayesfc.studies.cli import main

NAME, CONTENT = "edges/figure1_plotdata.csv", b"1,2,3\n" * 1000


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The file that a loopback server offers in place of the real one."""
    server = ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "site")
    )
    threading.Thread(target=server.serve_forever, daemon=True).start()
    monkeypatch.delenv("BAYESFC_DATA", raising=False)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setattr(downloads, "HOST", f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setattr(pooch, "os_cache", lambda name: tmp_path / "cache")
    monkeypatch.setitem(downloads.HASHES, NAME, hashlib.sha256(CONTENT).hexdigest())
    path = tmp_path / "site" / downloads.address(NAME).removeprefix(f"{downloads.HOST}/")
    path.parent.mkdir(parents=True)
    yield path
    server.shutdown()
    server.server_close()


def test_a_download_is_checked_and_cached(served):
    served.write_bytes(CONTENT)
    assert (downloads.data_folder("edges") / served.name).read_bytes() == CONTENT
    served.unlink()
    assert (downloads.data_folder("edges") / served.name).read_bytes() == CONTENT


@pytest.mark.parametrize(
    "content", [CONTENT[:100], CONTENT[::-1], None], ids=["truncated", "wrong", "absent"]
)
def test_a_bad_download_is_not_kept(served, tmp_path, content):
    if content:
        served.write_bytes(content)
    with pytest.raises(downloads.DataUnavailable, match=f"BAYESFC_DATA/{NAME}"):
        downloads.data_folder("edges")
    assert not [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]


def test_a_wrong_local_file_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("BAYESFC_DATA", str(tmp_path))
    (tmp_path / "edges").mkdir()
    (tmp_path / NAME).write_bytes(CONTENT)
    with pytest.raises(ValueError, match="SHA-256 differs"):
        downloads.data_folder("edges")


def test_the_emulators_range_includes_table_1_and_nothing_far_beyond():
    emulator, corners = (
        Emulator(cm21.frequencies()),
        {name: np.array(prior.bounds) for name, prior in PRIORS.items()},
    )
    single, batch = (
        emulator(**corners),
        emulator(**{name: np.tile(ends, 20) for name, ends in corners.items()}),
    )
    np.testing.assert_allclose(single, batch[:2], atol=1e-6)
    for name in PRIORS:
        for value in (0.0, 1e4, np.nan):
            with pytest.raises(ValueError, match=f"{name} = "):
                emulator(**{**corners, name: value})
    with pytest.raises(ValueError, match="redshifts"):
        cm21.models(z_range=(4, 28))


def test_the_radiometer_equation():
    assert cm21.radiometer_noise([75], hours=1)[0] == pytest.approx(2050 / 60_000)
    assert cm21.models(hours=4, signal="trough")[0].noise.root == pytest.approx(
        cm21.radiometer_noise(cm21.frequencies(), 1) / 2
    )


def test_the_reference_matches_polychord():
    sets = cm21.published_sets()
    assert rms(bf.reference(*cm21.models())(sets.data) - sets.polychord) < 0.2


def test_the_foreground_reference_matches_polychord_within_its_scatter():
    sets = cm21.published_sets(foregrounds=True)
    difference = (
        bf.reference(*cm21.models(0.015, foregrounds=True))(sets.data[::20], check=False)
        - sets.polychord[::20]
    )
    assert abs(np.median(difference)) < 0.3 and np.median(np.abs(difference)) < 0.7


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_nested_sampling_matches_the_integral_that_matches_the_published_polychord(sampler):
    data = cm21.published_sets().data[::500]
    with bf.workers(2) as pool:
        value, error, _ = bf.nested(*cm21.models(), sampler, executor=pool).estimate(data)
    integral = bf.reference(*cm21.models()).estimate(data)
    # The 99.9% point for 4 sets. The published values scatter far more than either of these.
    assert np.mean((value - integral.value) ** 2 / (error**2 + integral.error**2)) < 4.6


def test_wrong_units_noise_and_offset_are_refused():
    m0, m1 = cm21.models()
    net = bf.train(m0, m1, n=100_000, recipe="densities")
    for noise in bf.simulate(m0, 20).data:
        for data in (1000 * noise, 3 * noise, noise + 0.3):
            with pytest.raises(ValueError, match="unlike the draws of both models"):
                net(data)


def test_foregrounds_near_a_corner_of_their_prior_leave_only_noise():
    m0 = cm21.models(0.015, foregrounds=True, signal="trough")[0]
    corner = m0.with_priors(
        d0=bf.Uniform(1995, 2000), tau_e=bf.Uniform(0.03, 0.045), t_e=bf.Uniform(1900, 2000)
    )
    summary = nuisance_summary(m0)(bf.simulate(corner, 5000).data)
    assert (summary[:, :118] ** 2).sum(axis=1).max() < 210  # chance exceeds that once in 3 million
    assert np.mean(np.abs(summary[:, 118:]).max(axis=1) > 5) < 0.005


@pytest.mark.parametrize(
    "experiment, region",
    [
        (
            {"noise": 0.015},
            {
                "d0": (1550, 1700),
                "d1": (-0.45, -0.25),
                "d2": (-0.035, -0.02),
                "tau_e": (0.198, 0.2),
                "t_e": (1800, 2000),
            },
        ),
        ({"noise": 0.001}, {"d1": (-0.1, 0.05), "d2": (0.03, 0.05), "tau_e": (0.07, 0.12)}),
        (
            {"noise": 0.015, "z_range": (7.5, 14)},
            {"d0": (1500, 1700), "tau_e": (0.15, 0.2), "t_e": (1500, 2000)},
        ),
    ],
)
def test_a_foreground_with_a_false_second_fit_is_not_taken_for_a_signal(experiment, region):
    m0, m1 = cm21.models(foregrounds=True, signal="trough", **experiment)
    data = bf.simulate(
        m0.with_priors(**{name: bf.Uniform(*ends) for name, ends in region.items()}), 5000
    ).data
    chi2 = (nuisance_summary(m0)(data)[:, : data.shape[1]] ** 2).sum(axis=1)
    assert chi2.max() < stats.chi2(data.shape[1]).isf(1e-7)
    # Under M0, K exceeds k less often than 1 / k.
    assert bf.reference(m0, m1)(data[np.argsort(chi2)[-10:]], check=False).max() < 14


def test_a_foreground_network_needs_its_model_on_loading(tmp_path):
    m0, m1 = cm21.models(0.015, foregrounds="log-polynomial", order=2, signal="trough")
    net, data = bf.train(m0, m1, n=30_000, recipe="densities"), bf.simulate(m1, 100).data
    exact = bf.reference(m0, m1)(data, check=False)
    assert rms((net(data) - exact)[exact < 20]) < 1
    net.save(tmp_path / "net")
    assert np.array_equal(bf.load(tmp_path / "net", model=m0)(data), net(data))
    with pytest.raises(ValueError, match="model=m0"):
        bf.load(tmp_path / "net")


@pytest.mark.slow
@pytest.mark.parametrize(
    "study, expected",
    [
        ("paper", {"2 sigma": (0.739, 0.003), "3 sigma": (0.649, 0.003), "5 sigma": (0.524, 0.003)}),
        ("paper-original", {"3 sigma": (0.652, 0.015), "5 sigma": (0.523, 0.025)}),
    ],
)
def test_the_papers_forecast_at_full_size(study, expected, tmp_path):
    cm21.models()
    assert main(["run", study, "--out", str(tmp_path)]) in ((0,) if study == "paper" else (0, 3))
    found = json.loads((tmp_path / "results.json").read_text())["probability"]
    for name, (value, tolerance) in expected.items():
        assert abs(found[name]["value"] - value) < tolerance
