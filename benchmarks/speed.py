"""Every command on small and large inputs: time, peak memory and the ratio to its peer.

    python benchmarks/speed.py [WORD]...

With words, only the rows that contain one are run. A row's time is that of the whole process,
the median of three where it is short. `In Python` is the same job, saving included, in a process
that has done it before.
"""

import contextlib
import io
import shutil
import statistics
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import fusion_recipe
import numpy as np
from common import DATA, GLANDFIT, MANIFEST, fastest, run_taps, whole_process
from fusion_simulation import formula, simulated
from radiotherapy_simulation import planning

import glandfit
from glandfit.cli import main as command_line
from glandfit.cohort.discovery import read_cohort
from glandfit.geometry import Grid, Volume
from glandfit.io.images import encode_image
from glandfit.io.tables import encode_table

STUDY = DATA / "dicom" / "ProstateX-0000"
MASK = DATA / "dicom" / "masks" / "ProstateX-0000.nii.gz"
SIZES = {"128 x 128 x 12": (12, 128, 128), "1024 x 1024 x 120": (120, 1024, 1024)}
SHORT_S = 4


@dataclass(frozen=True)
class Job:
    command: str
    on: str
    arguments: tuple
    peer: tuple[str, Callable[[], float]] | None = None
    output: str = "out"
    """With an extension, a file that is given without `-o`."""


def saved(volume, name):
    whole = volume.array if volume.array.dtype == bool else volume.array.round().astype("int16")
    Path(name).write_bytes(encode_image(volume.with_array(whole)))
    return name


def resized(volume, shape, **options):
    grid = volume.grid
    other = Grid.around(grid.centre, shape, grid.extent_mm / shape, grid.directions)
    return volume.resampled(other, **options)


def scaled(volume, factor):
    return Volume(
        volume.array, Grid(volume.grid.shape, volume.grid.origin, volume.grid.steps * factor)
    )


def manifest(name, rows):
    Path(name).write_bytes(encode_table(rows))
    return name


def peer_process(*command):
    return lambda: min(whole_process(*command).seconds for _ in range(2))


@cache
def taps():
    cost = run_taps(Path("scan.nii.gz"), Path("taps.nii.gz"))
    print(f"| TAPS | 384 x 384 x 19 | {cost.seconds:.1f} | {cost.megabytes:.0f} | | |")
    return cost.seconds


def single_cases():
    scan = glandfit.read_scan(STUDY).volume
    mask = glandfit.read_mask(MASK, scan.grid)
    usual, peer = saved(scan, "scan.nii.gz"), ("TAPS", taps)
    yield Job("segment", "384 x 384 x 19", (usual,), peer)
    yield Job("segment --method aam", "384 x 384 x 19", (usual,), peer)
    yield Job("segment", "The same, as a DICOM study", (STUDY,), peer)
    yield Job("segment --method medial", "384 x 384 x 19", (usual,), peer)
    pelvis = planning(scan, mask, np.random.default_rng(0), (1.64, 1.64, 1.64)).scan
    grid = Grid.around(pelvis.grid.centre, (128, 256, 256), 1.64, pelvis.grid.directions)
    whole = saved(pelvis.resampled(grid), "pelvis.nii.gz")
    yield Job("segment", "A simulated whole pelvis, 256 x 256 x 128", (whole,))
    yield Job("demo", "", ())
    for size, shape in SIZES.items():
        image = saved(resized(scan, shape), f"scan{shape[0]}.nii.gz")
        gland = saved(resized(mask, shape, nearest=True), f"mask{shape[0]}.nii.gz")
        yield Job("segment", size, (image,))
        yield Job("segment --method aam", size, (image,))
        yield Job("segment --margin 5 --mask", size, (gland, image))
        yield Job("evaluate", size, (MASK, gland), output="")
        yield Job("convert", f"{size} to STL", (gland,), output="out.stl")
        yield Job("shape fit", size, (gland,))
    other = simulated(MASK, formula).mask()
    for volume in (15, 300):
        factor = np.cbrt(volume / mask.volume_ml)
        image, gland, ultrasound = (
            saved(scaled(each, factor), f"{name}{volume}.nii.gz")
            for name, each in (("t2", scan), ("mr", mask), ("us", other))
        )
        recipe = peer_process(sys.executable, fusion_recipe.__file__, gland, ultrasound, "r.tfm")
        yield Job("segment", f"{volume} ml", (image,))
        yield Job("shape fit", f"{volume} ml", (gland,))
        yield Job("fuse", f"Masks of {volume} ml", (gland, ultrasound), ("SimpleITK", recipe))
    yield Job("fuse", "A DICOM study", (STUDY, saved(other, "us.nii.gz"), "--carry", MASK))
    yield Job("convert", "Mask to RTSTRUCT", ("--like", STUDY, MASK), output="out.dcm")


def cohorts():
    masks = sorted((DATA / "picai-masks").glob("*.nii.gz"))
    pairs = [{"image": str(case.image), "mask": str(case.mask)} for case in read_cohort(MANIFEST)]
    yield Job("shape show", "", ())
    for count in (10, 100):
        rows = [{"mask": str(path), "group": n % 2} for n, path in enumerate(masks[:count])]
        shapes = manifest(f"masks{count}.csv", rows)
        yield Job("shape sample", f"{count} shapes", ("-n", count))
        yield Job("shape build", f"{count} masks", (shapes,))
        yield Job("shape compare", f"{count} masks", (shapes,))
        yield Job("shape classify", f"{count} masks", (shapes, "--group", "group"))
    for count in (4, 40):
        studies = manifest(f"{count}.csv", [{"case": n, "image": str(STUDY)} for n in range(count)])
        yield Job("batch", f"{count} studies", (studies,), ("TAPS", lambda n=count: n * taps()))
    for count in (6, len(pairs)):
        cases = manifest(f"pairs{count}.csv", pairs[:count])
        yield Job("train --method aam", f"{count} cases", (cases,))
        yield Job("crossvalidate --method aam --folds 2", f"{count} cases", (cases,))


def row(job):
    folder = Path("results")
    target = [folder / job.output] if job.output else []
    words = [*job.command.split(), *job.arguments, *["-o"] * (job.output == "out"), *target]

    def process():
        shutil.rmtree(folder, ignore_errors=True)
        return whole_process(GLANDFIT, *words)

    def in_python():
        shutil.rmtree(folder, ignore_errors=True)
        with contextlib.redirect_stdout(io.StringIO()):
            command_line(list(map(str, words)), standalone_mode=False)

    costs, warm = [process()], ""
    if costs[0].seconds < SHORT_S:
        costs += [process(), process()]
        warm = f"{fastest(in_python, 2):.2f}"
    seconds = statistics.median(cost.seconds for cost in costs)
    ratio = f"{job.peer[1]() / seconds:.1f}x {job.peer[0]}" if job.peer else ""
    peak = max(cost.megabytes for cost in costs)
    return f"| `{job.command}` | {job.on} | {seconds:.2f} | {peak:.0f} | {warm} | {ratio} |"


def main(words):
    print(
        "| Command | Input | Seconds | MB | In Python | Against its peer |\n" + "| --- " * 6 + "|"
    )
    for job in (*single_cases(), *cohorts()):
        if not words or any(word in f"{job.command} {job.on}" for word in words):
            print(row(job), flush=True)
    for label, command in (
        ("glandfit --help", (GLANDFIT, "--help")),
        ("import glandfit", (sys.executable, "-c", "import glandfit")),
    ):
        seconds = statistics.median(whole_process(*command).seconds for _ in range(5))
        print(f"| `{label}` | | {seconds:.2f} | | | |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        main(sys.argv[1:])
