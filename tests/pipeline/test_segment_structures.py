"""`segment` with what a person drew: a gland, other structures, and margins round them."""

import json

import numpy as np
import pydicom
import pytest
import synthetic
from dicom_phantoms import write_series
from phantoms import ellipsoid, saved

import glandfit
from glandfit import InputError, Structure

SCAN = synthetic.scan()
GRID = SCAN.grid
GLAND = ellipsoid(GRID, (24, 18, 20))
BACK = GLAND.with_array(GLAND.array & (GRID.points()[..., 1] > GRID.centre[1] + 7))
LESION = ellipsoid(GRID, (4, 4, 4), (15, 11, -1))
URETHRA = ellipsoid(GRID, (3, 3, 25), (8, 8, 0))


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return write_series(tmp_path_factory.mktemp("study"), SCAN)


def about_the_contour(result):
    return " ".join(each for each in result.reasons if "unusual" not in each)


def test_added_structures_and_margins_are_in_every_output(study, tmp_path, cli):
    files = {"gland": GLAND, "lesion": LESION, "urethra": URETHRA, "PZ": BACK}
    paths = {name: saved(mask, tmp_path / f"{name}.nii.gz") for name, mask in files.items()}
    added = [word for name in list(files)[1:] for word in ("--add", paths[name])]
    margin = "Boost=5,of=Lesion,avoid=Urethra"
    words = ("--mask", paths["gland"], *added, "--margin", margin, "--psa", 6)
    out = tmp_path / "out"
    assert cli("segment", study, "-o", out, *words).exit_code == 0

    names = ["Prostate", "Transition zone", "lesion", "urethra", "PZ", "Boost"]
    for file in "rtstruct.dcm", "seg.dcm", "structures.seg.nrrd":
        found = glandfit.read_structures(out / file)
        assert found.names == names
        assert np.array_equal(found["urethra"].voxels(GRID), URETHRA)
    boost = glandfit.read_mask(out / "targets" / "Boost.nii.gz")
    assert not (boost.array & URETHRA.array).any()
    ball = ellipsoid(GRID, (9, 9, 9), (15, 11, -1)).array & ~URETHRA.array
    assert boost.volume_ml == pytest.approx(ball.sum() * GRID.voxel_ml, rel=0.15)

    result = json.loads((out / "result.json").read_text())
    rows = {row["name"]: row for row in result["structures"]}
    assert all((out / row["file"]).exists() for row in rows.values())
    assert rows["lesion"]["sector"] == "left mid PZpl"
    assert result["peripheral_zone_ml"] == pytest.approx(BACK.volume_ml, abs=1e-3)
    rest = GLAND.volume_ml - BACK.volume_ml
    assert result["transition_zone_psa_density"] == pytest.approx(6 / rest, abs=1e-4)
    assert all(name in (out / "report.html").read_text() for name in names)


@pytest.mark.parametrize(
    ("offset", "place"),
    [
        ((-8, -8, 12), ("transition", "base", "right", "right base TZa")),
        ((-5, 10, -12), ("peripheral", "apex", "right", "right apex PZpm")),
        ((0, -8, 0), ("transition", "middle", "midline", "midline mid TZa")),
        ((30, 20, 0), ("outside", "middle", "left", "left mid outside the gland")),
    ],
)
def test_a_lesions_place(offset, place):
    drawn = [Structure("PZ", BACK), Structure("Lesion", ellipsoid(GRID, (3, 3, 3), offset))]
    row = glandfit.segment(SCAN, mask=GLAND, add=drawn).to_json()["structures"][-1]
    assert tuple(row[key] for key in ("zone", "level", "side", "sector")) == place


def test_a_supplied_gland_gets_zones_that_cover_it():
    result = glandfit.segment(SCAN, mask=synthetic.pair()[1])
    assert np.array_equal(result.zones.array > 0, result.mask)
    assert set(np.unique(result.zones.array)) == {0, 1, 2}
    assert result.expected_dice is None


@pytest.mark.parametrize("name", ["PTV", "Rectum", "femur_left", "Prostate+SV", "Liver"])
def test_another_structure_never_passes_as_the_prostate(study, tmp_path, name):
    path = glandfit.convert(GLAND, tmp_path / "rs.dcm", like=study, name=name).path
    result = glandfit.segment(study, mask=path)
    assert result.verdict == "review" and repr(name) in about_the_contour(result)
    files = result.files()
    assert b"41216001" not in files["seg.dcm"] + files["rtstruct.dcm"]
    assert result.structures.names == [name]


def test_picking_an_unknown_name_says_that_it_is_the_gland():
    result = glandfit.segment(SCAN, mask=Structure("Drüse", GLAND), structure="drüse")
    assert (result.name, about_the_contour(result)) == ("Prostate", "")


@pytest.mark.parametrize("axis", range(3))
def test_a_gland_in_two_parts_never_passes(axis):
    offsets = np.abs(GRID.points() - GRID.centre)[..., axis]
    halves = GLAND.with_array(GLAND.array & (offsets > 3))
    result = glandfit.segment(SCAN, mask=halves)
    assert result.verdict == "review" and "separate parts" in about_the_contour(result)
    assert (result.mask.array >= halves.array).all()


def test_a_gland_that_the_scan_cuts_never_passes():
    wide = GRID.window((-10, 0, 0), GRID.shape)
    result = glandfit.segment(SCAN, mask=ellipsoid(wide, (24, 18, 20), (0, 0, -10)))
    assert "lies outside the scan" in about_the_contour(result)


def test_a_masks_other_structures_are_named_or_kept(study, tmp_path):
    drawn = [
        Structure("Prostate", GLAND),
        Structure("Lesion", LESION),
        Structure("Lesion", URETHRA),
    ]
    path = glandfit.convert(drawn, tmp_path / "rs.dcm", like=study).path
    assert "Left out Lesion, Lesion" in " ".join(glandfit.segment(study, mask=path).notes)
    others = glandfit.segment(study, mask=path, add=path).others
    assert [each.name for each in others] == ["Lesion 1", "Lesion 2"]
    with pytest.raises(InputError, match="'Lesion 1', 'Lesion 2'"):
        glandfit.segment(study, mask=path, add=path, margins="Boost=3,of=Lesion")


def test_a_planning_system_can_tell_a_corrected_set_from_the_automatic_one(study, tmp_path):
    keys = ("StructureSetLabel", "SeriesDescription", "SeriesNumber")
    listed = []
    for index, mask in enumerate((None, GLAND, GLAND.with_array(np.roll(GLAND.array, 1, 1)))):
        folder = glandfit.segment(study, mask=mask).save(tmp_path / str(index))
        listed.append([pydicom.dcmread(folder / "rtstruct.dcm").get(key) for key in keys])
    assert all(first != second for first, second in zip(*listed[:2], strict=True))
    assert listed[1][0] != listed[2][0]


def painted(*masks):
    """A label map in which each mask is painted over the last."""
    labels = np.zeros(GRID.shape, np.uint8)
    for number, mask in enumerate(masks, 1):
        labels[mask.array & GLAND.array] = number
    return GLAND.with_array(labels)


def test_a_lesion_or_a_central_zone_that_was_painted_over_the_gland_is_in_it():
    centre, large = ellipsoid(GRID, (8, 8, 8), (0, 0, 14)), ellipsoid(GRID, (8, 7, 8), (10, 12, 0))
    labels = painted(GLAND, BACK, centre, large)
    result = glandfit.segment(SCAN, mask=labels, add=labels, labels="1=TZ,2=PZ,3=CZ,4=Lesion")
    assert np.array_equal(result.mask, GLAND)
    assert result.verdict == "review" and "Put Lesion back" in about_the_contour(result)
    assert result.to_json()["structures"][-1]["zone"] == "peripheral"
    result = glandfit.segment(SCAN, mask=labels, labels="1=TZ,2=PZ,3=Other,4=Lesion")
    assert "Other seems to be cut out" in about_the_contour(result)


def test_labels_name_one_file(tmp_path):
    paths = [saved(each, tmp_path / f"{n}.nii") for n, each in (("a", GLAND), ("lesion", LESION))]
    result = glandfit.segment(SCAN, mask=paths[0], add=paths[1], labels="1=Prostate")
    assert [each.name for each in result.others] == ["lesion"]
    zones, spots = painted(GLAND, BACK), painted(LESION, URETHRA)
    with pytest.raises(InputError, match="--labels could be meant for"):
        glandfit.segment(SCAN, mask=zones, add=spots, labels="1=TZ,2=PZ")
    result = glandfit.segment(SCAN, mask=zones, structure="1,2", add=spots, labels="1=A,2=B")
    assert [each.name for each in result.others] == ["A", "B"]


@pytest.mark.parametrize("stem", ["ProstateBed", "prostate_3mm", "penile_bulb"])
def test_a_file_that_is_named_for_something_else_never_passes(tmp_path, stem):
    result = glandfit.segment(SCAN, mask=saved(GLAND, tmp_path / f"{stem}.nii"))
    assert result.name == stem and "not the prostate" in about_the_contour(result)


def test_a_review_outlives_a_correction_elsewhere_and_a_fusion(tmp_path):
    grid = glandfit.Grid.around(GRID.centre, (12, 96, 96), (6, 1.25, 1.25))
    thick = SCAN.resampled(grid)
    study = write_series(tmp_path / "study", thick.with_array(thick.array.round()))
    first = glandfit.segment(study)
    assert first.verdict == "review"
    same = first.mask.with_array(first.mask.array & (np.arange(12) == 6)[:, None, None])
    again = glandfit.segment(study, correct=same)
    assert "needed review" in about_the_contour(again)
    fusion = glandfit.fuse(first.save(tmp_path / "out") / "rtstruct.dcm", first.mask)
    assert "labelled REVIEW" in " ".join(fusion.reasons)
