"""`convert`'s time and memory beside other tools, and the exports as those tools read them.

python benchmarks/convert.py speed|many|exports

Needs plastimatch, and for `exports` dciodvfy.
"""

import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import DATA, GLANDFIT, ROOT, whole_process

import glandfit
from glandfit import Grid, Structure, Volume, read_mask, read_structures
from glandfit.geometry.contours import signed_area
from glandfit.io.dicom.study import read_series
from glandfit.io.images import encode_image
from glandfit.io.write import encode_structures
from glandfit.measures.overlap import dice

STUDY = DATA / "dicom" / "ProstateX-0000"
SERIES = {"ProstateX-0000": "4.*", "ProstateX-0001": "10.*", "Prostate3T-03-0001": None}
ECLIPSE_ML = {"Bladder": 116.8, "PTV": 48.6, "Rectum": 30.3}

HIGHDICOM = """
import pathlib, sys, highdicom as hd, pydicom, SimpleITK as sitk
images = [pydicom.dcmread(path) for path in pathlib.Path(sys.argv[1]).iterdir()]
images.sort(key=lambda image: image.ImagePositionPatient[2])
mask = sitk.GetArrayFromImage(sitk.ReadImage(sys.argv[2]))
code = hd.sr.CodedConcept("41216001", "SCT", "Prostate")
segment = hd.seg.SegmentDescription(1, "Prostate", code, code, "MANUAL")
made = (hd.UID(), 1, hd.UID(), 1, "a", "b", "c", "d")
seg = hd.seg.Segmentation(images, mask, "BINARY", [segment], *made, omit_empty_frames=False)
seg.save_as(sys.argv[3])
"""


def images_of(case: str) -> Path:
    folder = DATA / "dicom" / case
    return next(folder.glob(SERIES[case])) if SERIES[case] else folder


def row(job: str, ours: tuple, peer: str = "", theirs: list[tuple] = ()) -> None:
    """A peer that takes one file a command is given `theirs` one after another."""
    costs = [whole_process(GLANDFIT, "convert", *ours) for _ in range(3)]
    seconds = statistics.median(each.seconds for each in costs)
    other = ""
    if peer:
        runs = 1 if len(theirs) > 1 else 3
        total = statistics.median(
            sum(whole_process(*each).seconds for each in theirs) for _ in range(runs)
        )
        other = f"{peer} {total:.2f} s: {total / seconds:.1f}x"
    print(f"| {job} | {seconds:.2f} | {costs[0].megabytes:.0f} | {other} |", flush=True)


def speed(folder: Path) -> None:
    images, mask = images_of(STUDY.name), folder / "mask.nii.gz"
    glandfit.convert(DATA / "dicom/masks/ProstateX-0000.nii.gz", mask, like=images)
    like, rtstruct = ("--like", images), folder / "rtstruct.dcm"
    plastimatch = ("plastimatch", "convert", "--referenced-ct", images)

    def to_masks(path: Path) -> tuple:
        prefix = ("--output-prefix", folder / "theirs" / path.stem, "--prefix-format", "nii.gz")
        return (*plastimatch, "--input", path, *prefix)

    def to_rtstruct(path: Path) -> tuple:
        return (*plastimatch, "--input-ss-img", path, "--output-dicom", folder / "theirs")

    print("| `convert`, whole process | Seconds | MB | Against its peer |\n" + "| --- " * 4 + "|")
    highdicom = (sys.executable, "-c", HIGHDICOM, images, mask, folder / "hd.dcm")
    row("Mask to SEG", (*like, mask, folder / "seg.dcm"), "highdicom", [highdicom])
    row("Mask to RTSTRUCT", (*like, mask, rtstruct), "plastimatch", [to_rtstruct(mask)])
    back = (*like, rtstruct, folder / "back.nii.gz")
    row("RTSTRUCT to mask", back, "plastimatch", [to_masks(rtstruct)])

    masks = hundred_glands(folder / "masks", glandfit.read_scan(images).volume.grid)
    ours = (*like, *masks, f"{folder}/sets/", "--to", "rtstruct")
    row("100 masks to RTSTRUCTs", ours, "plastimatch", list(map(to_rtstruct, masks)))
    sets = sorted((folder / "sets").glob("*.dcm"))
    ours = (*like, *sets, f"{folder}/back/")
    row("100 RTSTRUCTs to masks", ours, "plastimatch", list(map(to_masks, sets)))


def hundred_glands(folder: Path, grid: Grid) -> list[Path]:
    """Other patients' glands, each moved to the middle of this scan."""
    folder.mkdir()
    for path in sorted((DATA / "picai-masks").glob("*.nii.gz"))[:100]:
        gland = read_mask(path)
        own = gland.grid
        moved = Grid(own.shape, own.origin + grid.centre - gland.centroid, own.steps)
        mask = Volume(gland.array, moved).resampled(grid, nearest=True)
        (folder / path.name).write_bytes(encode_image(mask))
    return sorted(folder.iterdir())


def many(folder: Path) -> None:
    """Fifty generated structures, some of which overlap, on a 512 x 512 x 200 CT."""
    sys.path.append(str(ROOT / "tests"))
    from dicom_phantoms import CT, write_series

    grid, rng = Grid.around((0, 0, 0), (200, 512, 512), (2, 0.98, 0.98)), np.random.default_rng(0)
    scan = write_series(folder / "ct", Volume(np.zeros(grid.shape, np.float32), grid), **CT)
    drawn, labels = [], np.zeros(grid.shape, np.uint8)
    for number in range(1, 51):
        radii = np.array([170, 120, 190]) if number == 1 else rng.uniform(8, 50, 3)
        centre = rng.uniform(-1, 1, 3) * (110, 60, 140) * (number > 1)
        start, stop = np.sort(grid.to_indices([centre - radii, centre + radii]), 0).astype(int)
        box = grid.window(start, stop + 2)
        inside = np.square((box.points() - centre) / radii).sum(-1) < 1
        drawn.append(Structure(f"Organ {number}", Volume(inside, box)))
        labels[tuple(map(slice, start, stop + 2))][inside] = number
    source = glandfit.convert(drawn, folder / "a.seg.nrrd", like=scan).path
    (folder / "labels.nii.gz").write_bytes(encode_image(Volume(labels, grid)))
    names = ",".join(f"{number}=Organ {number}" for number in range(1, 51))

    print("| 50 structures on 512 x 512 x 200 | Seconds | MB |\n| --- | --- | --- |")
    for job, *words in (
        ("Label map to RTSTRUCT", folder / "labels.nii.gz", folder / "l.dcm", "--labels", names),
        ("`.seg.nrrd` to RTSTRUCT", source, folder / "a.dcm"),
        ("RTSTRUCT to SEG", folder / "a.dcm", folder / "a.seg.dcm"),
        ("SEG to `.seg.nrrd`", folder / "a.seg.dcm", folder / "b.seg.nrrd"),
        ("RTSTRUCT to 50 masks", folder / "a.dcm", f"{folder}/parts/"),
    ):
        cost = whole_process(GLANDFIT, "convert", *words, "--like", scan)
        print(f"| {job} | {cost.seconds:.1f} | {cost.megabytes:.0f} |", flush=True)
    for before, after in zip(drawn, read_structures(folder / "b.seg.nrrd"), strict=True):
        assert before.name == after.name
        assert np.array_equal(before.mask, after.voxels(before.mask.grid))


def exports(folder: Path) -> None:
    columns = ["Series", "Tilt", "dciodvfy errors", "plastimatch Dice", "plastimatch volume"]
    columns += ["Polygons' volume", "Points a contour"]
    print(f"| {' | '.join(columns)} |\n{'| --- ' * len(columns)}|")
    for case in SERIES:
        series, path = read_series(images_of(case)), folder / "export.dcm"
        grid, errors = series.volume.grid, 0
        mask = read_mask(DATA / "dicom" / "masks" / f"{case}.nii.gz", grid)
        for kind in ("seg", "rtstruct"):
            path.write_bytes(encode_structures([Structure("Prostate", mask)], kind, series=series))
            errors += subprocess.run(["dciodvfy", path], capture_output=True).stderr.count(b"Error")
        options = ["--referenced-ct", images_of(case), "--output-prefix", folder / case]
        whole_process("plastimatch", "convert", "--input", path, *options)
        theirs = read_mask(folder / case / "Prostate.mha", grid)
        rings = read_structures(path)[0].contours
        area = sum(signed_area(grid.to_indices(ring)[:, 1:]) for ring in rings)
        sizes = [len(ring) for ring in rings]
        print(
            f"| {case} | {np.degrees(np.arccos(grid.directions[2, 0])):.0f}° | {errors} "
            f"| {dice(theirs.array, mask.array):.4f} "
            f"| {theirs.volume_ml / mask.volume_ml - 1:+.2%} "
            f"| {area / mask.array.sum() - 1:+.2%} | {min(sizes)} to {max(sizes)} |"
        )
    print("\n| Structure | Eclipse, ml | glandfit, ml | Difference |\n| --- | --- | --- | --- |")
    for name, theirs in ECLIPSE_ML.items():
        ours = read_mask(DATA / "formats/eclipse-phantom/rtstruct.dcm", structure=name)
        print(f"| {name} | {theirs} | {ours.volume_ml:.1f} | {ours.volume_ml / theirs - 1:+.1%} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        {"speed": speed, "many": many, "exports": exports}[sys.argv[1]](Path(scratch))
