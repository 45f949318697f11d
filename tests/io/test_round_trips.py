"""Any set of structures keeps its names and voxels through any chain of formats that hold it."""

import shutil
import subprocess

import highdicom
import numpy as np
import pytest
import SimpleITK as sitk
from dicom_phantoms import noise, tilted_grid, write_series
from hypothesis import given, settings
from hypothesis import strategies as st

import glandfit
from glandfit import Structure, Volume
from glandfit.anatomy import Code

GRID = tilted_grid((9, 37, 29), (2.5, 1.1, 0.9), pitch=11, yaw=4)
LABEL_MAPS = [".nii.gz", ".nrrd", ".mha"]
LAYERED = [".seg.nrrd", ".dcm", ".seg.dcm"]
ODD = ["Prostate", "PZ", "Lesion 1", "1", "2,3", "a+b", "=cmd|x", "../up", "CON", "a\\b", "x" * 90]
ODD += ["Prostate^é~", "前立腺", "<b>&\"'", "k:=v", "Rectum wall"]
names = st.sampled_from(ODD) | st.text(st.characters(categories="LNPS"), min_size=1, max_size=20)


def shape(kind, rng):
    at = np.indices(GRID.shape).transpose(1, 2, 3, 0) * GRID.spacing
    far = np.linalg.norm(at - rng.uniform(0.15, 0.85, 3) * GRID.extent_mm, axis=-1)
    ball, slices = far < rng.uniform(4, 11), np.arange(GRID.shape[0])[:, None, None]
    return {
        "ball": ball,
        "hollow": (far < 10) & (far > 4),
        "shell": np.abs(far - 8) < 0.6,
        "sheet": (far < 12) & (slices == np.unravel_index(far.argmin(), far.shape)[0]),
        "every other slice": (far < 12) & (slices % 2 == 0),
        "specks": (far < 9) & (rng.random(GRID.shape) < 0.2),
        "voxel": far == far.min(),
        "parts": ball | ball[::-1, ::-1],
    }[kind]


KINDS = ["ball", "hollow", "shell", "sheet", "every other slice", "specks", "voxel", "parts"]


@st.composite
def structure_sets(draw):
    rng = np.random.default_rng(draw(st.integers(0, 1 << 20)))
    return [
        Structure(
            name,
            Volume(shape(draw(st.sampled_from(KINDS)), rng), GRID),
            colour=tuple(rng.integers(0, 256, 3).tolist()),
            code=Code(str(900 + index), "99TEST", "A code"),
            origin=draw(st.sampled_from(["automatic", "semiautomatic", "manual"])),
        )
        for index, name in enumerate(draw(st.lists(names, min_size=1, max_size=5)))
    ]


@pytest.fixture(scope="module")
def scan(tmp_path_factory):
    folder = write_series(tmp_path_factory.mktemp("scan"), noise(GRID))
    return folder, glandfit.read(folder)


def facts(structure):
    voxels = structure.voxels(GRID).array.tobytes()
    return structure.name, structure.colour, structure.code, structure.origin, voxels


@settings(max_examples=20)
@given(structure_sets(), st.permutations(LABEL_MAPS + LAYERED), st.booleans())
def test_every_chain_keeps_every_structure(scan, tmp_path_factory, structures, chain, overlap):
    taken = np.zeros(GRID.shape, bool)
    for each in () if overlap else structures:
        each.mask.array[taken] = False
        taken |= each.mask.array
    folder, source = tmp_path_factory.mktemp("chain"), structures
    for suffix in chain:
        if not (overlap and suffix in LABEL_MAPS):
            source = glandfit.convert(
                source, folder / f"a{suffix}", like=scan[1], everything=True
            ).path
            found = glandfit.read_structures(source, like=GRID)
            assert [facts(each) for each in found if each.is_solid] == [
                facts(each) for each in structures if each.is_solid
            ]
            assert found.names == [each.name for each in structures]


@settings(max_examples=10)
@given(structure_sets())
def test_a_folder_holds_each_structure_under_a_safe_name(scan, tmp_path_factory, structures):
    folder = tmp_path_factory.mktemp("split")
    done = glandfit.convert(glandfit.Structures(tuple(structures), grid=GRID), folder)
    found = [glandfit.read(path)[0] for path in done.path.glob("*.nii.gz")]
    assert sorted(map(facts, found)) == sorted(map(facts, structures))


@pytest.mark.skipif(not all(map(shutil.which, ["dciodvfy", "plastimatch"])), reason="needs both")
def test_other_programs_read_every_kind_of_structure(scan, tmp_path):
    rng = np.random.default_rng(3)
    titles = ["Prostate", "PZ", "TZ", "Urethra", "Rectum", "Lesion", "PTV", "Other"]
    drawn = [Structure(t, Volume(shape(k, rng), GRID)) for t, k in zip(titles, KINDS, strict=True)]
    rtstruct, seg = (
        glandfit.convert(drawn, tmp_path / n, like=scan[1]).path for n in ("a.dcm", "seg.dcm")
    )
    for path in rtstruct, seg:
        assert b"Error" not in subprocess.run(["dciodvfy", path], capture_output=True).stderr
    options = ["--referenced-ct", scan[0], "--output-prefix", tmp_path, "--prefix-format", "mha"]
    subprocess.run(["plastimatch", "convert", "--input", rtstruct, *options], check=True)
    images = [each.sop_instance for each in scan[1].dicom.images]
    pixels = highdicom.seg.segread(seg).get_pixels_by_source_instance(images)
    for index, each in enumerate(drawn):
        assert np.array_equal(pixels[..., index], each.mask)
        assert np.array_equal(
            sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / f"{each.name}.mha")), each.mask
        )
