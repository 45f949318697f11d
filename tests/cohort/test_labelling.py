"""What `train` learns from a cohort's files, and the cohorts that it refuses."""

import numpy as np
import pytest
from dicom_phantoms import write_series
from phantoms import axial_grid, ellipsoid, saved

import glandfit
from glandfit.cohort.discovery import read_cohort
from glandfit.cohort.labelling import read_labelled
from glandfit.errors import InputError
from glandfit.geometry import Structure
from glandfit.io.read import read_scan
from glandfit.io.write import encode_structures

GRID = axial_grid((24, 48, 48), (4.0, 2.5, 2.5))
GLAND = ellipsoid(GRID, (20, 16, 18), (0, 0, -16))
BLADDER = ellipsoid(GRID, (28, 22, 16), (0, -14, 24))
URETHRA = ellipsoid(GRID, (4, 4, 14), (0, 0, -16))
BEHIND = GRID.points()[..., 1] > GLAND.centroid[1] + 5
PZ, TZ = (GLAND.with_array(GLAND.array & side) for side in (BEHIND, ~BEHIND))
NAMES = "1=Prostate,2=Bladder,3=Urethra"


def cohort(folder, *cases, values=None):
    """Each case maps labels to masks for a label map, or names to masks for a `.seg.nrrd`."""
    noise = np.random.default_rng(0).uniform(200, 900, GRID.shape).astype("f4")
    rows = ["image,mask"]
    for index, masks in enumerate(cases):
        saved(GLAND.with_array(noise if values is None else values), folder / f"{index}.nii")
        if isinstance(next(iter(masks)), str):
            structures = [Structure(name, mask) for name, mask in masks.items()]
            path = folder / f"{index}.seg.nrrd"
            path.write_bytes(encode_structures(structures, ".seg.nrrd", GRID))
        else:
            array = np.zeros(GRID.shape, np.uint8)
            for label, mask in masks.items():
                array[mask.array] = label
            saved(GLAND.with_array(array), path := folder / f"{index}_seg.nii")
        rows.append(f"{index}.nii,{path.name}")
    (folder / "cases.csv").write_text("\n".join(rows))
    return folder / "cases.csv"


def read(manifest, **options):
    return read_labelled(read_cohort(manifest), **options)


def test_every_named_structure_is_learnt_and_a_case_may_lack_some(tmp_path):
    whole = {1: GLAND, 2: BLADDER, 3: URETHRA}
    cases, task = read(cohort(tmp_path, whole, whole, {1: GLAND}, {2: BLADDER}), labels=NAMES)
    assert task.structures == ("Prostate", "Bladder", "Urethra")
    assert [list(each.masks) for each in cases[2:]] == [["Prostate"], ["Bladder"]]
    # The urethra's label has left a hole in the gland's, which is filled.
    assert np.array_equal(cases[0].masks["Prostate"].array, GLAND.array)
    assert np.array_equal(cases[0].masks["Urethra"].array, URETHRA.array)


def test_spellings_of_one_structure_are_one_and_sides_stay_apart(tmp_path):
    first = {"Blase": BLADDER, "prostate": GLAND, "Femur_L": PZ, "Femur_R": TZ}
    second = {"Prostata": GLAND, "bladder": BLADDER, "femur l": PZ, "femur r": TZ}
    _, task = read(cohort(tmp_path, first, second))
    assert task.structures == ("Prostate", "Bladder", "Femur_L", "Femur_R")


@pytest.mark.parametrize("structure", [None, "Prostate", "1,2"])
def test_named_zones_are_the_gland_and_its_division(tmp_path, structure):
    manifest = cohort(tmp_path, {1: PZ, 2: TZ}, {1: PZ, 2: TZ})
    cases, task = read(manifest, labels="1=PZ,2=TZ", structure=structure)
    assert (task.structures, task.zones) == (("Prostate",), True)
    assert np.array_equal(cases[0].masks["Prostate"].array, GLAND.array)
    assert np.array_equal(cases[0].zones[0].array, PZ.array)


def test_structures_are_chosen_ordered_and_renamed(tmp_path):
    manifest = cohort(tmp_path, *[{"Body": TZ, "CTV": GLAND, "Bladder": BLADDER}] * 2)
    assert read(manifest, structure=["Prostate=CTV", "bladder"])[1].structures == (
        "Prostate",
        "Bladder",
    )
    assert not read(manifest, structure="Bladder")[1].is_prostate


def test_a_manifest_may_give_each_structure_its_own_file(tmp_path):
    cohort(tmp_path, {1: GLAND}, {1: GLAND}, {1: BLADDER})
    rows = "image,mask,Bladder\n0.nii,0_seg.nii,2_seg.nii\n1.nii,1_seg.nii,\n"
    (tmp_path / "cases.csv").write_text(rows)
    cases, _ = read(tmp_path / "cases.csv")
    assert [list(each.masks) for each in cases] == [["Prostate", "Bladder"], ["Prostate"]]


BOTH = {1: GLAND, 2: BLADDER}
NAMED = {"Prostate": GLAND, "Bladder": BLADDER}


@pytest.mark.parametrize(
    ("cases", "options", "words"),
    [
        ([BOTH] * 3, {}, "several labels"),
        ([BOTH] * 3, {"labels": NAMES}, "No case has Urethra"),
        ([BOTH] * 3, {"labels": "1=Prostate"}, "label 2 has no name"),
        ([BOTH] * 3, {"structure": ["1", "2"]}, "Label 2 has no name"),
        ([NAMED] * 3, {"structure": ["Prostate", "Rectum"]}, "Rectum"),
        ([{1: GLAND}, {1: GLAND}, {2: BLADDER}], {}, "only label 2"),
        ([NAMED] * 3 + [{"Prostate": GLAND, "Blader": BLADDER}], {}, "misspelt"),
        ([NAMED, NAMED, dict(reversed(NAMED.items()))], {"structure": "1"}, "in others"),
        ([BOTH] * 3 + [{2: GLAND, 1: BLADDER}], {"labels": NAMES[:20]}, "3_seg.nii.*each other's"),
        ([{1: PZ, 2: TZ}] * 3 + [{2: PZ, 1: TZ}], {"labels": "1=PZ,2=TZ"}, "each other's"),
        ([NAMED] * 3, {"modality": "ct"}, "not in Hounsfield"),
        ([NAMED] * 2, {}, "at least 3"),
    ],
)
def test_an_inconsistent_cohort_is_refused_before_training(tmp_path, cases, options, words):
    pytest.importorskip("torch")
    with pytest.raises(InputError, match=words):
        glandfit.train(cohort(tmp_path, *cases), steps=10**6, **options)


def test_a_ct_is_not_trained_on_as_mr(tmp_path):
    units = np.where(GLAND.array | BEHIND, 40, -100).astype("f4")
    with pytest.raises(InputError, match="--modality ct"):
        read(cohort(tmp_path, NAMED, values=units))


def test_a_plans_organs_are_learnt_and_the_rest_is_named_as_left_out(tmp_path, caplog):
    drawn = {"Prostate": GLAND, "Bladder": BLADDER, "PTV": GLAND, "Ring": PZ}
    for patient in ("a", "b"):
        image = GLAND.with_array(GLAND.array * 100.0)
        series = write_series(tmp_path / patient, image, patient=patient)
        structures = [Structure(name, mask) for name, mask in drawn.items()]
        plan = encode_structures(structures, "rtstruct", GRID, series=read_scan(series).dicom)
        (series / "RS.dcm").write_bytes(plan)
    cases, task = read(tmp_path)
    assert task.structures == ("Prostate", "Bladder")
    assert np.array_equal(cases[0].masks["Bladder"].resampled(GRID).array > 0.5, BLADDER.array)
    assert "Left out PTV, Ring" in caplog.text
