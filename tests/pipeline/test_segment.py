"""`segment` from end to end, on scans drawn from the shipped appearance model."""

import json
import subprocess
import sys

import nibabel as nib
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
import trimesh
from dicom_phantoms import T1, write_series, write_study
from phantoms import VOXEL_ORDERS, axial_grid, reordered, saved

import glandfit
from glandfit.appearance import synthesise
from glandfit.geometry import Grid, Volume
from glandfit.measures.overlap import dice

METHODS = ("best", "aam")
OUTPUTS = {"mask.nii.gz", "surface.stl", "medial.json", "result.json", "report.html"}
OUTPUTS |= {"structures.seg.nrrd", "zones.nii.gz"}


@pytest.fixture(scope="module")
def case():
    return synthesise(glandfit.load_models().appearance, 0)


@pytest.fixture(scope="module")
def results(case):
    return {method: glandfit.segment(case[0], method=method) for method in METHODS}


def names(folder):
    return {path.name for path in folder.iterdir() if not path.name.startswith(".")}


def test_the_demo_passes_and_its_files_agree(tmp_path, cli, case):
    run = cli("demo", "-o", tmp_path, "--json")
    assert run.exit_code == 0
    assert names(tmp_path) == OUTPUTS | {"scan.nii.gz"}
    result = json.loads((tmp_path / "result.json").read_text())
    assert result == json.loads(run.stdout)
    assert (result["verdict"], result["provenance"]["method"]) == ("pass", "best")

    scan, mask = (nib.load(tmp_path / name) for name in ("scan.nii.gz", "mask.nii.gz"))
    assert mask.shape == scan.shape and np.array_equal(mask.affine, scan.affine)
    assert set(np.unique(mask.dataobj)) == {0, 1}
    volume = mask.get_fdata().sum() * abs(np.linalg.det(mask.affine)) / 1000
    assert result["volume_ml"] == pytest.approx(volume, abs=0.06)
    mesh = trimesh.load_mesh(tmp_path / "surface.stl")
    assert mesh.is_watertight and mesh.volume / 1000 == pytest.approx(volume, rel=0.02)
    assert mesh.center_mass == pytest.approx(case[1].centroid, abs=2)

    before = {name: (tmp_path / name).read_bytes() for name in OUTPUTS}
    assert cli("demo", "-o", tmp_path).exit_code == 0
    assert before == {name: (tmp_path / name).read_bytes() for name in OUTPUTS}


@pytest.mark.parametrize("method", METHODS)
def test_the_gland_is_found(case, results, method):
    assert dice(results[method].mask, case[1]) > 0.85


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("order", "suffix", "gain", "offset"),
    [(11, ".nii.gz", 1e-4, 0), (30, ".nrrd", 900, 0), (45, ".mha", 3, 500)],
)
def test_order_format_and_intensity_scale_change_nothing(
    tmp_path, case, results, method, order, suffix, gain, offset
):
    image = reordered(case[0].with_array(case[0].array * gain + offset), *VOXEL_ORDERS[order])
    found = glandfit.segment(saved(image, tmp_path / f"scan{suffix}"), method=method)
    assert found.mask.array.shape == sitk.GetArrayViewFromImage(image).shape
    assert dice(found.mask.axial(), results[method].mask.axial()) > 0.99
    assert found.verdict == results[method].verdict


@pytest.mark.parametrize("method", METHODS)
def test_a_tilted_scan_with_the_gland_off_centre(case, method):
    scan, truth = (each.axial() for each in case)
    wide = scan.grid.window((-6, 0, 0), np.add(scan.grid.shape, (0, 30, 60)))
    tilted = axial_grid(wide.shape, wide.spacing, (40, -90, 300), tilt=(15, 0, 4))
    found = glandfit.segment(Volume(scan.resampled(wide).array, tilted), method=method)
    assert dice(found.mask.array, truth.resampled(wide, nearest=True).array) > 0.85


@pytest.mark.parametrize("method", METHODS)
def test_a_large_scan_that_stays_integer_gives_the_same_result(case, monkeypatch, method):
    scan = case[0].with_array((case[0].array * 25).clip(0, 65_535).astype("u2"))
    usual = glandfit.segment(scan, method=method)
    monkeypatch.setattr("glandfit.io.images.LARGE_SCAN_VOXELS", 0)
    large = glandfit.segment(scan, method=method)
    assert large.scan.volume.array.dtype == "u2"
    assert large.files() == usual.files()


def test_a_study_gives_dicom_that_comes_back_as_a_corrected_contour(tmp_path, cli, case):
    write_study(tmp_path / "study", case[0], patient="Secret")
    options = ("--psa", "6,5", "--margin", "PTV=3,posterior=0")
    assert cli("segment", tmp_path / "study", "-o", tmp_path / "a", *options).exit_code == 0
    assert names(tmp_path / "a") == OUTPUTS | {"rtstruct.dcm", "seg.dcm", "targets"}
    text = (tmp_path / "a" / "result.json").read_text()
    first = json.loads(text)
    assert "Secret" not in text and str(tmp_path) not in text
    assert first["psa_density_ng_per_ml2"] == pytest.approx(6.5 / first["volume_ml"], abs=1e-3)
    structures = pydicom.dcmread(tmp_path / "a" / "rtstruct.dcm").StructureSetROISequence
    assert [each.ROIName for each in structures] == [
        "Prostate",
        "Peripheral zone",
        "Transition zone",
        "PTV",
    ]

    again = glandfit.segment(tmp_path / "study", mask=tmp_path / "a" / "rtstruct.dcm")
    assert np.array_equal(again.mask, glandfit.read_mask(tmp_path / "a" / "mask.nii.gz"))
    assert again.provenance["method"] == "supplied"
    assert set(again.files()) == OUTPUTS | {"rtstruct.dcm", "seg.dcm"}


def test_a_series_that_says_it_is_no_t2_never_passes(tmp_path, case):
    result = glandfit.segment(write_series(tmp_path, case[0], **T1), series=4)
    assert result.verdict == "review" and "not an axial T2" in result.reasons[0]


@pytest.mark.parametrize("method", METHODS)
def test_no_gland_is_status_3_and_leaves_no_earlier_mask(tmp_path, cli, case, results, method):
    results[method].save(tmp_path / "out")
    noise = np.random.default_rng(0).random(case[0].grid.shape, np.float32)
    scan = saved(case[0].with_array(noise), tmp_path / "noise.nii")
    run = cli("segment", scan, "-o", tmp_path / "out", "--method", method)
    assert run.exit_code == 3 and "FAIL" in run.stderr
    assert names(tmp_path / "out") == {"result.json", "report.html"}


def test_refusals_are_status_2_and_write_nothing(tmp_path, cli, case):
    scan = saved(case[0], tmp_path / "scan.nii")
    cut = tmp_path / "cut.nii"
    cut.write_bytes(scan.read_bytes()[:9000])
    empty = saved(case[1].with_array(case[1].array & False), tmp_path / "empty.nii")
    across = Grid.around((0, 0, 0), (200, 200, 20), (0.8, 0.8, 3.5))
    sagittal = saved(Volume(np.ones(across.shape, np.uint8), across), tmp_path / "side.nii")
    for words, cause in [
        ((cut,), "truncated"),
        ((sagittal,), "sagittal slices"),
        ((scan, "--mask", empty), "empty"),
        ((scan, "--model", scan), "not a glandfit model"),
        ((scan, "--series", 3), "not DICOM"),
        ((scan, "--name", "a name that is too long"), "16 characters"),
    ]:
        run = cli("segment", *words, "-o", tmp_path / "out")
        assert (run.exit_code, run.stdout) == (2, "")
        assert cause in run.stderr
        assert not (tmp_path / "out").exists()


WATCHED = """
import os, sys
sockets = []
sys.addaudithook(lambda event, _: event.startswith("socket.") and sockets.append(event))
import glandfit
assert "numpy" not in sys.modules
glandfit.demo(method="aam").files()
glandfit.demo().files()
assert not {"torch", "matplotlib", "trimesh", "scipy.ndimage"} & set(sys.modules)
assert os.environ["ORT_DISABLE_TELEMETRY"] == "1" and not sockets, sockets
"""


def test_a_run_opens_no_socket_and_loads_only_what_it_needs(monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY", raising=False)
    run = subprocess.run([sys.executable, "-c", WATCHED], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr


@pytest.mark.parametrize("method", METHODS)
def test_an_unseen_real_study(data, method):
    found = glandfit.segment(data / "dicom" / "ProstateX-0000", method=method)
    other = glandfit.read_mask(data / "dicom/masks/ProstateX-0000.nii.gz", found.mask.grid)
    assert dice(found.mask, other) > {"best": 0.83, "aam": 0.78}[method]
