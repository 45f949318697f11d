"""Whatever is done to a file, its reader gives a value or an `InputError`."""

import contextlib
import json
import zipfile

import numpy as np
import pytest
import SimpleITK as sitk
from dicom_phantoms import write_series
from hypothesis import given
from hypothesis import strategies as st
from phantoms import axial_grid, ellipsoid

import glandfit
from glandfit.cohort.discovery import read_cohort
from glandfit.io.images import encode_image
from glandfit.io.label_names import parse_labels
from glandfit.io.placing import placed
from glandfit.io.points import read_points
from glandfit.medial import generic
from glandfit.pipeline.models import SHIPPED
from glandfit.pipeline.shape.files import encode_figure


def every_mask(path):
    return placed(glandfit.read_structures(path), None)


READERS = {
    **dict.fromkeys(("a.nii", "a.nii.gz", "a.nrrd", "a.mha", "study.zip"), glandfit.read_scan),
    **dict.fromkeys(("a.stl", "a.ply", "a.obj", "a.dcm", "a.seg.dcm"), glandfit.read_mask),
    **dict.fromkeys(("b.seg.nrrd", "b.nii", "b.mha", "b.dcm", "b.seg.dcm", "b.vtk"), every_mask),
    "dataset.json": parse_labels,
    "a.csv": read_points,
    "a.mrk.json": read_points,
    "cases.csv": read_cohort,
    "medial.json": glandfit.read_figure,
    "shape.model": glandfit.load_shape_model,
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sound")
    mask = ellipsoid(axial_grid((8, 20, 20), (6, 3, 3)))
    scan = mask.with_array(mask.array.astype(np.int16))
    study = write_series(folder / "study", scan)
    with zipfile.ZipFile(folder / "study.zip", "w") as archive:
        for path in study.iterdir():
            archive.write(path, path.name)
    for suffix in (".nii", ".nii.gz", ".nrrd", ".mha"):
        (folder / f"a{suffix}").write_bytes(encode_image(scan, suffix))
    for name in ("a.stl", "a.ply", "a.obj", "a.dcm", "a.seg.dcm"):
        glandfit.convert(mask, folder / name, like=study)
    zones = mask.with_array(mask.array * np.arange(1, 3, dtype="u1").repeat(10))
    for name in ("b.seg.nrrd", "b.nii", "b.mha", "b.dcm", "b.seg.dcm"):
        glandfit.convert(zones, folder / name, like=study, labels="1=PZ,2=TZ")
    glandfit.convert(mask, folder / "b.vtk")
    (folder / "dataset.json").write_text(json.dumps({"labels": {"PZ": 1, "gland": [1, 2]}}))
    markups = [{"coordinateSystem": "RAS", "controlPoints": [{"position": [1, 2, 3]}] * 2}]
    (folder / "a.mrk.json").write_text(json.dumps({"markups": markups}))
    (folder / "a.csv").write_text("x,y,z\n1,2,3\n4.5,5,6\n")
    (folder / "cases.csv").write_text("case,image,mask\na,a.nii,a.stl\nb,a.mha,a.ply\n")
    (folder / "medial.json").write_bytes(encode_figure(generic()))
    (folder / "shape.model").write_bytes((SHIPPED / "shape.model").read_bytes())
    return folder


def damaged(data, seed):
    """Cut short, or with bytes changed, dropped or repeated, mostly in the header."""
    random, data = np.random.default_rng(seed), bytearray(data)
    for _ in range(random.integers(1, 4)):
        at, length = int(len(data) * random.random() ** 3), random.integers(1, 5)
        match random.integers(6):
            case 0:
                del data[at:]
            case 1:
                del data[at : at + length]
            case 2:
                data[at:at] = data[at : at + length]
            case 3:
                data[at : at + length] = random.bytes(length)
            case _:
                data[at : at + length] = (
                    bytes(random.choice(list(b"\0\xff\x7f9-e ,"), 1).tolist()) * length
                )
    return bytes(data)


@pytest.mark.parametrize("name", READERS)
def test_the_sound_file_is_read(folder, name):
    assert READERS[name](folder / name)


@pytest.mark.parametrize("name", READERS)
@given(seed=st.integers(0, 10**6))
def test_a_damaged_file_is_read_or_refused_by_name(folder, name, seed):
    path = folder / f"damaged-{name}"
    path.write_bytes(damaged((folder / name).read_bytes(), seed))
    try:
        found = READERS[name](path)
    except glandfit.InputError as error:
        assert path.name in str(error)
    else:
        volume = getattr(found, "volume", found)
        assert not isinstance(volume, glandfit.Volume) or np.isfinite(volume.grid.corners).all()


WORDS = [
    *"=,+;: -.19",
    "of",
    "avoid",
    "left",
    "PTV",
    "PZ",
    "mm",
    "1e9",
    "\N{ARABIC-INDIC DIGIT ONE}",
    "\0",
]


@pytest.mark.parametrize(
    "parse", [glandfit.Margin.parse, parse_labels, glandfit.Structures(()).has]
)
@given(words=st.lists(st.sampled_from(WORDS), max_size=12))
def test_any_option_is_understood_or_refused(parse, words):
    with contextlib.suppress(glandfit.InputError):
        found = parse("".join(words))
        assert not isinstance(found, glandfit.Margin) or parse(found.spec()) == found


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".nhdr", ".mha", ".mhd"])
def test_a_changed_bit_in_compressed_voxels_is_never_read(tmp_path, suffix):
    grid, path = axial_grid((8, 20, 20), (6, 3, 3)), tmp_path / f"a{suffix}"
    array = np.random.default_rng(0).integers(50, size=grid.shape, dtype=np.int16)
    sitk.WriteImage(glandfit.Volume(array, grid).to_itk(), str(path), useCompression=True)
    assert np.array_equal(glandfit.read_scan(path).volume.array, array)
    voxels = max(tmp_path.iterdir(), key=lambda each: each.stat().st_size)
    data = voxels.read_bytes()
    for at in range(len(data) - 2000, len(data) - 20, 199):
        voxels.write_bytes(data[:at] + bytes([data[at] ^ 4]) + data[at + 1 :])
        with pytest.raises(glandfit.InputError, match="damaged"):
            glandfit.read_scan(path)
