"""What bayesfc leaves behind, what it takes of the machine, and the rules of other systems."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager

import numpy as np
import psutil
import pytest
from problems import rms

from bayesfc._base.disk_arrays import DiskArray
from bayesfc._base.parallel import tensorflow_and_keras
from bayesfc._base.storage import Scratch, atomic_write, write_archive
from bayesfc.networks.classifiers import Trainer, build, cosine_schedule, with_base
from bayesfc.networks.losses import Loss

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
HOLD_DRAWS = """
import sys, numpy as np
from bayesfc._base.disk_arrays import DiskArray
array = DiskArray([np.arange(5)])
print("ready", flush=True)
sys.stdin.read()
print(array.head(5).sum())
"""


@contextmanager
def python(code, *options, **environment):
    """Another process, which has printed its first line."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
    with subprocess.Popen(
        [sys.executable, *options, "-c", code], env=os.environ | environment, **pipes
    ) as process:
        try:
            process.said = process.stdout.readline().strip()
            yield process
        finally:
            process.kill()


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return tmp_path


@pytest.mark.lowest
def test_the_next_run_removes_a_killed_runs_draws_and_spares_a_live_ones(temporary):
    with python(HOLD_DRAWS) as live:
        with python(HOLD_DRAWS):
            pass
        assert len(list(temporary.rglob("*.npy"))) == 2
        DiskArray()
        assert len(list(temporary.rglob("*.npy"))) == 1
        assert live.communicate()[0] == "10\n"
    assert list(temporary.iterdir()) == []


def test_folders_that_are_not_ours_are_left_alone(temporary, monkeypatch):
    ours = Scratch().path.name
    kept = ["bayesfc-results/lock", "bayesfc-node/scratch-on-another-node/0.npy", f"elsewhere/{ours}/0.npy"]
    for name in kept:
        (temporary / name).parent.mkdir(parents=True)
        (temporary / name).touch()
    (temporary / "bayesfc-link").symlink_to(temporary / "elsewhere")
    before = set(temporary.rglob("*"))
    DiskArray()
    assert set(temporary.rglob("*")) == before
    (theirs := temporary / "bayesfc-theirs" / ours).mkdir(parents=True)
    monkeypatch.setattr(os, "getuid", lambda: theirs.stat().st_uid + 1, raising=False)
    DiskArray()
    assert theirs.exists()


@pytest.mark.lowest
@linux_only
def test_a_forked_child_leaves_its_parents_draws(temporary):
    code = HOLD_DRAWS.replace('print("ready"', 'import os\nos.fork() or sys.exit()\nos.wait()\nprint("ready"')
    with python(code) as parent:
        DiskArray()
        assert parent.communicate()[0] == "10\n"


@linux_only
def test_no_file_is_deleted_while_it_is_mapped_or_open(temporary, monkeypatch):
    """Windows would refuse."""
    in_use, remove = [], shutil.rmtree

    def watched(folder, **options):
        held = [*psutil.Process().memory_maps(), *psutil.Process().open_files()]
        in_use.extend(entry.path for entry in held if entry.path.startswith(str(folder)))
        remove(folder, **options)

    monkeypatch.setattr(shutil, "rmtree", watched)
    rows = next(iter(DiskArray([np.arange(5)])))[1:]
    assert rows.sum() == 10
    del rows
    assert in_use == [] and list(temporary.iterdir()) == []


def test_only_our_own_stale_partial_files_are_removed(tmp_path):
    stale, fresh, foreign = (tmp_path / f".a.npz.{tag}.partial" for tag in ("0" * 32, "f" * 32, "mine"))
    for path in (stale, fresh, foreign):
        path.touch()
    for path in (stale, foreign):
        os.utime(path, (0, 0))
    with atomic_write(tmp_path / "b.npz"):
        pass
    assert set(tmp_path.iterdir()) == {fresh, foreign, tmp_path / "b.npz"}


@pytest.mark.lowest
def test_python_objects_are_never_pickled_into_a_file(tmp_path):
    with pytest.raises(ValueError, match="Python objects"):
        write_archive(tmp_path / "a.npz", "example", np.array([{}]))


def running(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.lowest
@pytest.mark.parametrize(
    "job", ["time.sleep(1e4)", pytest.param("sum(range(10**15))", marks=linux_only, id="holding the GIL")]
)
def test_workers_end_when_their_parent_is_killed(job):
    code = f"""
import time, bayesfc as bf
pool = bf.workers(2)
pool.submit(lambda: (print("busy", flush=True), {job})).result()
"""
    with python(code) as parent:
        family = psutil.Process(parent.pid).children(recursive=True)
    deadline = time.monotonic() + 60
    while (left := [process for process in family if running(process)]) and time.monotonic() < deadline:
        time.sleep(0.05)
    for process in left:
        process.kill()
    assert parent.said == "busy" and len(family) > 2 and left == []


COUNT_THREADS = """
import os, threadpoolctl, bayesfc as bf
from bayesfc._base.parallel import cores
bf.simulate(bf.GaussianNoise(1.0, 3), 10)
print(cores(), max(pool["num_threads"] for pool in threadpoolctl.threadpool_info()))
"""


@pytest.mark.parametrize("limit", ["SLURM_CPUS_PER_TASK", "LOKY_MAX_CPU_COUNT"])
def test_thread_pools_keep_within_the_cores_granted(limit):
    with python(COUNT_THREADS, **{limit: "1"}) as process:
        assert process.said == "1 1"


@linux_only
def test_workers_share_the_cores_that_we_have_and_not_the_hosts():
    code = """
import os
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
import bayesfc as bf
with bf.workers(1) as pool:
    print(pool.submit(os.getenv, "TF_NUM_INTRAOP_THREADS").result())
"""
    with python(code) as process:
        assert process.said == "1"
        process.wait()


@linux_only
def test_tensorflow_loads_without_a_console():
    code = """
import os, sys
os.close(2)
sys.stderr = sys.__stderr__ = None
from bayesfc._base.parallel import progress
from bayesfc._base.parallel import tensorflow_and_keras
with progress("train", 1):
    print(tensorflow_and_keras()[1].backend.backend(), flush=True)
"""
    with python(code) as process:
        assert process.said == "tensorflow"


def test_a_study_never_relies_on_the_locales_encoding(tmp_path):
    """On Windows that is seldom UTF-8."""
    code = f"""
import contextlib, io, os, warnings
from bayesfc.studies.cli import main
os.chdir({str(tmp_path)!r})
warnings.filterwarnings("error", category=EncodingWarning, module="bayesfc")
sizes = ["training.n=10000", "training.recipe='densities'", "validation.n=5000", "forecast.n=5000"]
with contextlib.redirect_stdout(io.StringIO()):
    main(["new", "étude"])
    main(["run", "étude", "--out", "out", *(word for size in sizes for word in ("--set", size))])
print("finished", flush=True)
"""
    with python(code, "-X", "warn_default_encoding"):
        assert (tmp_path / "out" / "results.json").exists()


def through_numpy():
    tf, keras = tensorflow_and_keras()

    class ThroughNumPy(keras.Layer):
        def call(self, x):
            return tf.ensure_shape(tf.numpy_function(np.negative, [x], x.dtype), x.shape)

    return keras.Sequential([ThroughNumPy(), keras.layers.Flatten(), keras.layers.Dense(8)])


def resized():
    layers = tensorflow_and_keras()[1].layers
    stack = [layers.Conv2D(2, 1), layers.Resizing(4, 4, "bicubic"), layers.Flatten(), layers.Dense(8)]
    return tensorflow_and_keras()[1].Sequential(stack)


@pytest.mark.lowest
@pytest.mark.parametrize("body", [through_numpy, resized])
def test_a_body_that_xla_cannot_compile_still_trains(body):
    tf, rng = tensorflow_and_keras()[0], np.random.default_rng(0)
    model = build(body, (2, 2, 1), Loss(), rng)
    with pytest.raises(tf.errors.InvalidArgumentError):
        tf.function(model, jit_compile=True, autograph=False)(tf.zeros((2, 5)))
    arrays, held = (
        [DiskArray([with_base(rng.normal(mean, size=(n, 4)))]) for mean in (-0.25, 0.25)]
        for n in (20_000, 2000)
    )
    schedule = cosine_schedule(40_000, epochs=4, fewest=500, most=500)
    trainer = Trainer(model, Loss(), schedule)
    trainer.fit(arrays, held, schedule, rng)
    exact = held[1].head(2000)[:, :4].sum(axis=1) / 2
    assert rms(trainer.on(held)[1] - exact) < 0.3 * rms(exact)
