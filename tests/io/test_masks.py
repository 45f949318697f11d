import json

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
import trimesh
from phantoms import axial_grid, ellipsoid, saved

import glandfit
from glandfit.errors import InputError
from glandfit.geometry import Grid, Volume
from glandfit.geometry.smoothing import smooth_surface
from glandfit.io.meshes import encode_surface
from glandfit.io.read import read_mask
from glandfit.measures.overlap import dice

GLAND = ellipsoid(radii=(20, 15, 15), offset=(0, 0, -10))
BLADDER = ellipsoid(radii=(22, 22, 13), offset=(0, -8, 15)).array & ~GLAND.array
INNER = ellipsoid(radii=(14, 11, 12), offset=(0, -4, -10)).array & GLAND.array


@pytest.mark.parametrize(
    "values",
    [
        GLAND.array * np.uint8(255),
        GLAND.array * np.float32(0.3),
        np.where(GLAND.array, 1.0, np.nan),
        GLAND.array * np.float32(1.004),
        GLAND.array * 0.9 + np.random.default_rng(0).uniform(0, 0.1, GLAND.grid.shape),
    ],
    ids=["255", "float", "nan", "scaled", "probabilities"],
)
def test_ways_to_mark_a_gland(values):
    assert np.array_equal(read_mask(GLAND.with_array(values)), GLAND)


def test_organs_must_be_chosen():
    organs = GLAND.with_array(GLAND.array * np.uint8(3) + BLADDER * np.uint8(7))
    with pytest.raises(InputError, match="labels are 3, 7"):
        read_mask(organs)
    with pytest.raises(InputError, match="no label 4"):
        read_mask(organs, structure="4")
    assert np.array_equal(read_mask(organs, structure="3"), GLAND)
    assert np.array_equal(read_mask(organs, structure="3, 7"), GLAND.array | BLADDER)


ZONES = GLAND.with_array(GLAND.array * np.uint8(1) + INNER)


def test_labels_are_merged_only_when_asked_or_named_as_zones():
    with pytest.raises(InputError, match="labels are 1, 2, and have no names"):
        read_mask(ZONES)
    with pytest.raises(InputError, match=r"no structure named 'PZ'. Its labels are 1, 2"):
        read_mask(ZONES, structure="PZ")
    assert np.array_equal(read_mask(ZONES, structure="1,2"), GLAND)
    assert np.array_equal(read_mask(ZONES, labels="1=PZ, 2=transition zone"), GLAND)
    assert np.array_equal(read_mask(ZONES, structure="TZ", labels={2: "Central gland"}), INNER)
    assert np.array_equal(read_mask(ZONES, labels="1=SV,2=Prostate"), INNER)


@pytest.mark.parametrize("labels", ["PZ,TZ", "1=PZ 2=TZ", "1=", "1=A,1=B", "-1=A"])
def test_labels_that_cannot_be_read_are_refused(labels):
    with pytest.raises(InputError, match="--labels"):
        read_mask(ZONES, labels=labels)


def test_labels_stored_with_a_scale_factor_are_rounded():
    scaled = ZONES.with_array(np.array([0, 1.004, 1.992])[ZONES.array])
    assert np.array_equal(read_mask(scaled, structure=2), INNER)


@pytest.mark.parametrize("values", [(1, 2), (2, 1), (3, 5), (127, 255)])
def test_labels_that_were_interpolated_are_refused(values):
    labels = ZONES.with_array(np.array([0, *values], np.float32)[ZONES.array])
    with pytest.raises(InputError, match="nearest neighbour"):
        read_mask(labels.resampled(axial_grid((41, 77, 75), (1.4, 0.93, 0.97))))


@pytest.mark.parametrize("value", [1, 3, 255])
def test_one_mask_that_was_interpolated_is_cut_at_half_its_height(value):
    moved = GLAND.with_array(GLAND.array * np.float32(value))
    moved = moved.resampled(axial_grid((41, 77, 75), (1.4, 0.93, 0.97)))
    assert read_mask(moved).volume_ml == pytest.approx(GLAND.volume_ml, rel=0.02)


def test_a_faint_probability_map_marks_nothing():
    faint = GLAND.array * np.random.default_rng(0).uniform(0.2, 0.4, GLAND.grid.shape)
    with pytest.raises(InputError, match="empty"):
        read_mask(GLAND.with_array(faint))


def test_a_hundred_labels_are_no_scan():
    blocks = (
        np.arange(1, 101, dtype=np.uint8).reshape(4, 5, 5).repeat(5, 0).repeat(16, 1).repeat(14, 2)
    )
    found = glandfit.read(Volume(blocks, axial_grid(blocks.shape)))
    assert [each.number for each in found] == list(range(1, 101))


@pytest.mark.parametrize(
    "labels",
    [
        {"background": 0, "PZ": 1, "TZ": 2},
        {"0": "background", "1": "PZ", "2": "TZ"},
        {"background": 0, "whole prostate": [1, 2], "TZ": 2},
    ],
)
def test_a_data_set_names_its_labels(tmp_path, labels):
    path = saved(ZONES, tmp_path / "labelsTr" / "prostate_01.nii.gz")
    (tmp_path / "dataset.json").write_text(json.dumps({"labels": labels}))
    assert np.array_equal(read_mask(path), GLAND)
    assert np.array_equal(read_mask(path, structure="tz"), INNER)


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".mha"])
def test_stored_names_hold_only_for_their_own_voxels_and_file(tmp_path, suffix):
    path = glandfit.convert(GLAND, tmp_path / f"a{suffix}", name="Prostate").path
    assert glandfit.read(path).names == ["Prostate"]
    assert glandfit.read(path.rename(tmp_path / f"urethra{suffix}")).names == ["urethra"]


def test_a_header_copied_onto_other_voxels_names_nothing(tmp_path):
    path = glandfit.convert(GLAND, tmp_path / "a.nii", name="Prostate").path
    old = nibabel.load(path)
    nibabel.Nifti1Image(INNER.T.astype("u1"), old.affine, old.header).to_filename(path)
    assert glandfit.read(path).names == ["a"]


def test_a_thin_stack_of_1_mm_is_read_if_its_scan_confirms_it():
    grid = Grid(GLAND.grid.shape, np.zeros(3), np.eye(3))
    assert np.array_equal(
        read_mask(Volume(GLAND.array, grid), grid.window((0, 0, 0), grid.shape)), GLAND
    )
    tilted = axial_grid((60, 256, 256), (1, 1, 1), tilt=(12, 0, 0))
    assert glandfit.read_scan(Volume(np.ones(tilted.shape), tilted)).volume.grid is tilted


def test_slicer_segments_by_name_and_layer(tmp_path):
    layers = (BLADDER * np.uint8(1) + GLAND.array * np.uint8(2), INNER * np.uint8(1))
    image = sitk.Compose([GLAND.with_array(layer).to_itk() for layer in layers])
    for number, fields in enumerate([("Bladder", 1, 0), ("PROSTATE", 2, 0), ("Lesion", 1, 1)]):
        for key, value in zip(("Name", "LabelValue", "Layer"), fields, strict=True):
            image.SetMetaData(f"Segment{number}_{key}", str(value))
    path = saved(image, tmp_path / "Segmentation.seg.nrrd")
    assert np.array_equal(read_mask(path), GLAND)
    assert np.array_equal(read_mask(path, structure="lesion"), INNER)
    with pytest.raises(InputError, match=r"'Bladder' .1., 'PROSTATE' .2., 'Lesion' .3."):
        read_mask(path, structure="rectum")


def test_another_grid_is_resampled_in_patient_space_if_it_overlaps():
    other = axial_grid((70, 70, 70), (0.9, 0.9, 0.9), tilt=(20, 0, 10))
    assert dice(read_mask(ellipsoid(other), like=GLAND.grid), ellipsoid()) > 0.985
    with pytest.raises(InputError, match="do not overlap"):
        read_mask(GLAND, like=axial_grid(centre=(200, 0, 0)))


def test_what_is_no_mask_is_refused():
    with pytest.raises(InputError, match="empty"):
        read_mask(GLAND.with_array(GLAND.array & False))
    with pytest.raises(InputError, match="looks like a scan"):
        read_mask(GLAND.with_array(np.random.default_rng(0).gamma(2, 90, GLAND.grid.shape)))
    with pytest.raises(InputError, match="probably lost"):
        read_mask(Volume(GLAND.array, Grid(GLAND.grid.shape, np.zeros(3), np.eye(3))))


@pytest.mark.parametrize("suffix", [".stl", ".ply", ".obj"])
def test_meshes_open_in_trimesh_and_give_the_mask_back(tmp_path, suffix):
    path = tmp_path / f"gland{suffix.upper()}"
    path.write_bytes(encode_surface(smooth_surface(GLAND), suffix))
    mesh = trimesh.load_mesh(path)
    assert mesh.is_watertight
    assert mesh.volume / 1000 == pytest.approx(GLAND.volume_ml, rel=0.02)
    assert dice(read_mask(path, like=GLAND.grid), GLAND) > 0.99
    assert read_mask(path).volume_ml == pytest.approx(mesh.volume / 1000, rel=0.002)

    path.write_bytes(path.read_bytes().replace(b"SPACE=LPS", b"SPACE=RAS"))
    assert read_mask(path).centroid == pytest.approx(GLAND.centroid * [-1, -1, 1], abs=0.3)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    with pytest.raises(InputError, match="gland"):
        read_mask(path)


def test_a_real_mesh_matches_its_label_map(data):
    expected = read_mask(data / "formats" / "biopsy-stl" / "gland.nii.gz")
    found = read_mask(data / "formats" / "biopsy-stl" / "gland.STL", like=expected.grid)
    assert dice(found, expected) > 0.995


def test_real_zones_are_one_gland(data):
    for path in (data / "decathlon-masks").iterdir():
        assert np.array_equal(
            read_mask(path, labels="1=PZ,2=TZ"), sitk.GetArrayFromImage(sitk.ReadImage(path)) > 0
        )


def test_real_slicer_layers(data):
    folder = data / "formats" / "slicer-seg-nrrd"
    flat, layered = (
        read_mask(folder / f"{name}.seg.nrrd", structure="Cervical Vertebral Column")
        for name in ("Segmentation", "SegmentationOverlapping")
    )
    labels = sitk.GetArrayFromImage(sitk.ReadImage(folder / "Segmentation.seg.nrrd"))
    assert np.array_equal(flat, labels == 2)
    assert np.array_equal(layered, flat)
