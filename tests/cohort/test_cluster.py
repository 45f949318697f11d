"""A real `dask scheduler` and two `dask worker` processes, on loopback."""

import json
import os
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest
import synthetic
import tasks
from medial_phantoms import random_gland
from phantoms import saved
from servers import LOOPBACK, Programs, free_port, kill, printed, until

import glandfit
from glandfit.cohort.workers import workers
from glandfit.processes import WorkerDiedError

distributed = pytest.importorskip("distributed", reason="needs the `cluster` extra")
psutil = pytest.importorskip("psutil")
DASK = (sys.executable, "-m", "dask")
LOCAL = ("--host", LOOPBACK, "--no-dashboard", "--dashboard-address", f"{LOOPBACK}:0")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """It runs in another folder than the tests, as a real one does."""
    folder = tmp_path_factory.mktemp("cluster")
    # The workers must import the very glandfit that is under test, and not an installed one.
    paths = [Path(tasks.__file__).parent, Path(glandfit.__file__).parents[1]]
    file, environment = folder / "scheduler.json", {"PYTHONPATH": os.pathsep.join(map(str, paths))}
    with Programs(folder) as programs:

        def start(*words):
            return programs.start(*DASK, *words, *LOCAL, cwd=folder, env=os.environ | environment)

        def start_worker():
            options = ("--nthreads", 1, "--no-nanny", "--local-directory", folder)
            return start("worker", "--scheduler-file", file, *options)

        scheduler = start("scheduler", "--port", 0, "--scheduler-file", file)
        started = [start_worker(), start_worker()]
        for worker in started:
            printed(worker, "Registered to")
        for process in (scheduler, *started):
            bound = psutil.Process(process.pid).net_connections()
            assert {each.laddr.ip for each in bound} == {LOOPBACK}
        address = json.loads(file.read_text())["address"]
        yield SimpleNamespace(address=address, scheduler=scheduler, workers=started)


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cohort")
    for seed in range(6):
        scan, mask = synthetic.pair(seed)
        saved(scan, folder / f"Case{seed}.nii.gz")
        saved(mask.with_array(mask.array.astype("u1")), folder / f"Case{seed}_segmentation.nii.gz")
    return folder


def files_in(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def test_a_crash_costs_one_task_and_no_dask_worker(cluster):
    with workers(scheduler=cluster.address) as pool:
        outcomes = dict(pool.each(tasks.square_or_die, [2, 13, 3]))
        with pytest.raises(glandfit.InputError, match="negative"):
            pool.map(tasks.square, [-1])
    assert isinstance(outcomes.pop(1), WorkerDiedError) and outcomes == {0: 4, 2: 9}
    assert [worker.poll() for worker in cluster.workers] == [None, None]


def test_crossvalidate_is_the_same_as_a_local_one(cluster, cohort, tmp_path, cli, monkeypatch):
    monkeypatch.chdir(cohort)
    rows = [f"Case{n}.nii.gz,Case{n}_segmentation.nii.gz,{n % 2}" for n in range(6)]
    Path("folds.csv").write_text("\n".join(["image,mask,fold", *rows]))
    for name, where in (("far", ("--scheduler", cluster.address)), ("near", ("--jobs", 1))):
        run = cli("crossvalidate", "folds.csv", "-o", tmp_path / name, "--method", "aam", *where)
        assert run.exit_code == 0, run.stderr
    assert files_in(tmp_path / "far") == files_in(tmp_path / "near")


def test_shape_build_is_the_same_as_a_local_one(cluster, tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed in range(5):
        mask = random_gland(seed)
        saved(mask.with_array(mask.array.astype("u1")), tmp_path / "masks" / f"{seed}.nii")
    for name, where in (("far", ("--scheduler", cluster.address)), ("near", ("--jobs", 1))):
        run = cli("shape", "build", "masks", "-o", name, "--rounds", 2, "--lattice", "3x3", *where)
        assert run.exit_code == 0, run.stderr
    assert Path("far/shape.model").exists() and files_in(Path("far")) == files_in(Path("near"))


def test_batch_is_the_same_as_a_local_one_though_a_worker_is_killed(
    cluster, cohort, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    Path("cases.csv").write_text(
        "\n".join(["image", *(f"{cohort}/Case{n}.nii.gz" for n in "0123")])
    )

    def kill_midway(stage, done, total):
        if done == 1:
            with distributed.Client(cluster.address, set_as_default=False) as client:
                busy = [address for address, keys in client.processing().items() if keys]
                victim = client.run(os.getpid, workers=busy[:1])[busy[0]]
            kill(next(worker for worker in cluster.workers if worker.pid == victim))

    far = glandfit.batch("cases.csv", "far", scheduler=cluster.address, progress=kill_midway)
    near = glandfit.batch("cases.csv", "near", jobs=1)
    assert sorted(worker.poll() is None for worker in cluster.workers) == [False, True]
    assert len(far.cases) == 4 and not far.failed
    assert files_in(far.folder) == files_in(near.folder)


def test_a_lost_scheduler_is_a_sentence(cluster, tmp_path):
    marker = tmp_path / "marker"
    killer = threading.Thread(target=lambda: (until(marker.exists), kill(cluster.scheduler)))
    killer.start()
    lost = pytest.raises(glandfit.InputError, match="was lost")
    with lost, workers(scheduler=cluster.address) as pool:
        pool.map(tasks.linger, [marker])
    killer.join()


def test_a_scheduler_that_is_not_there_is_refused(cohort, tmp_path, cli, monkeypatch):
    monkeypatch.setattr("glandfit.cohort.workers_dask.CONNECT_S", 0.2)
    for address in (f"tcp://{LOOPBACK}:{free_port()}", f"odd://{LOOPBACK}:{free_port()}", " "):
        refused = cli("batch", cohort, "-o", tmp_path / "out", "--scheduler", address)
        assert refused.exit_code == 2 and "like tcp://HOST:8786" in refused.stderr
    assert not (tmp_path / "out").exists()
