"""A researcher's own masks, structures and columns, corrections, and the exports."""

import csv
import json
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
import synthetic
from dicom_phantoms import ADC, write_series
from phantoms import saved

import glandfit
from glandfit import Grid, Volume
from glandfit.cohort.batch import record_edit
from glandfit.cohort.batch_case import stored_summary
from glandfit.cohort.discovery import read_cohort
from glandfit.cohort.workers import Workers
from glandfit.io.output import save_folder, saved_result
from glandfit.pipeline.segment.run import edited
from glandfit.processes import _performed

MANIFEST = """Case;Image;Mask;Lesion;ADC;PSA (µg/l);Site;Notes;Label
a;a;a_zones.nii.gz;a_lesions.nii.gz;;6,2;UCL;=1+1;benign
b;b.nii.gz;b_zones.nii.gz;b_lesion.nii.gz;b_adc.nii.gz;;ucl;;cancer
"""
OPTIONS = {"use_masks": True, "labels": "1=PZ,2=TZ", "add": "lesion"}


@pytest.fixture(autouse=True)
def in_this_process(monkeypatch):
    """Starting helpers has its own tests, and takes longer than these cases."""

    @contextmanager
    def workers(*_, **__):
        yield Workers(lambda tasks: enumerate(map(_performed, tasks)))

    monkeypatch.setattr(import_module("glandfit.cohort.batch"), "workers", workers)


def ball(grid, centre, radius):
    return np.linalg.norm(grid.points() - centre, axis=-1) < radius


def centre_of(mask):
    return mask.grid.to_points(np.argwhere(mask.array).mean(0))


@pytest.fixture
def cohort(tmp_path):
    """Two cases. Each one's ADC is a ramp along x, on a coarser grid."""
    for name, seed in zip("ab", (0, 1), strict=True):
        scan, gland = synthetic.pair(seed)
        grid, centre = scan.grid, centre_of(gland)
        coarse = Grid.around(grid.centre + 0.3, (24, 50, 50), (3, 2, 2))
        adc = Volume(1000 + 10 * (coarse.points()[..., 0] - centre[0]), coarse)
        zones = gland.array * np.where(grid.points()[..., 1] > centre[1] + 5, 1, 2)
        saved(gland.with_array(zones.astype("u1")), tmp_path / f"{name}_zones.nii.gz")
        first, second = (ball(grid, centre + np.array([x, 0, 0]), 6) for x in (8, -8))
        if name == "a":
            write_series(write_series(tmp_path / "a", scan), adc, 7, **ADC)
            lesions = (first + 2 * second).astype("u1")
            saved(gland.with_array(lesions), tmp_path / "a_lesions.nii.gz")
        else:
            saved(scan, tmp_path / "b.nii.gz"), saved(adc, tmp_path / "b_adc.nii.gz")
            saved(gland.with_array(first), tmp_path / "b_lesion.nii.gz")
    (tmp_path / "cases.csv").write_bytes(MANIFEST.encode("cp1252"))
    return tmp_path / "cases.csv"


def rows_of(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_own_masks_structures_and_columns_reach_the_summary(cohort, tmp_path):
    done = glandfit.batch(cohort, tmp_path / "out", **OPTIONS)
    a, b = rows_of(tmp_path / "out" / "summary.csv")
    assert done.notes == []
    gland = synthetic.pair(0)[1].volume_ml
    assert float(a["volume_ml"]) == pytest.approx(gland, rel=1e-3)
    inner = glandfit.read_mask(tmp_path / "a_zones.nii.gz", structure=2).volume_ml
    assert float(a["transition_zone_ml"]) == pytest.approx(inner, rel=1e-3)
    assert float(a["transition_zone_psa_density"]) == pytest.approx(6.2 / inner, rel=1e-3)
    for cell in (a["Lesion 1_ml"], a["Lesion 2_ml"], b["Lesion_ml"]):
        assert float(cell) == pytest.approx(4 / 3 * np.pi * 0.6**3, rel=0.15)
    assert (a["origin"], a["Site"], b["Site"], a["manifest_Notes"]) == (
        "manual",
        "UCL",
        "ucl",
        "'=1+1",
    )
    assert read_cohort(tmp_path / "out", "masks")[1].columns["label"] == "cancer"

    lesion = glandfit.read_mask(tmp_path / "b_lesion.nii.gz")
    saved(lesion.with_array(np.roll(lesion.array, 1, 2)), tmp_path / "b_lesion.nii.gz")
    again = glandfit.batch(cohort, tmp_path / "out", **OPTIONS)
    assert [case.reused for case in again.cases] == [True, False]


def test_what_is_not_used_is_said(cohort, tmp_path, cli):
    cohort.write_text("image,mask,lesion,free PSA\nb.nii.gz,b_zones.nii.gz,b_lesion.nii.gz,1")
    done = cli("batch", cohort, "-o", tmp_path / "out", "--method", "aam")
    assert done.exit_code == 0
    for words in ("--use-masks", "--add 'lesion'", "plainly the PSA: free PSA"):
        assert words in done.output
    assert "--use-masks" in rows_of(tmp_path / "out" / "summary.csv")[0]["notes"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"add": "urethra"}, "The cohort has: adc, lesion"),
        ({"structure": 1}, "Add --use-masks"),
        ({"labels": "1=PZ"}, "Add --use-masks or --add"),
        ({"on": "adc"}, "Add --export"),
        ({"export": "x", "layout": "bids"}, "no layout"),
    ],
)
def test_an_option_that_would_do_nothing_is_refused(cohort, tmp_path, options, cause):
    with pytest.raises(glandfit.InputError, match=cause):
        glandfit.batch(cohort, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_the_exports(cohort, tmp_path):
    export = tmp_path / "radiomics"
    glandfit.batch(cohort, tmp_path / "out", **OPTIONS, export=export, on="adc")
    means = {}
    for row in rows_of(export / "cases.csv"):
        image, mask = (sitk.ReadImage(export / row[key]) for key in ("Image", "Mask"))
        assert image.GetSpacing() == pytest.approx((2, 2, 3))
        # As in pyradiomics, the filter refuses a mask that is not on its image's very grid.
        (statistics := sitk.LabelStatisticsImageFilter()).Execute(image, mask)
        means[row["case"], row["series"], row["structure"]] = statistics.GetMean(int(row["Label"]))
    assert row["manifest_Label"] == "cancer"
    assert len(means) == 2 * (5 + 4)
    for key, expected in {"Prostate": 1000, "Lesion 1": 1080, "Lesion 2": 920}.items():
        assert means["a", "adc", key] == pytest.approx(expected, abs=4)
    assert means["b", "adc", "Lesion"] == pytest.approx(1080, abs=4)

    done = glandfit.batch(
        cohort, tmp_path / "out", **OPTIONS, export=export, layout="nnU-Net", images="adc"
    )
    assert not (export / "a").exists()
    assert json.loads((export / "dataset.json").read_text()) == {
        "channel_names": {"0": "T2", "1": "adc"},
        "labels": {"background": 0, "Peripheral zone": 1, "Transition zone": 2, "Lesion": 3},
        "numTraining": 2,
        "file_ending": ".nii.gz",
    }
    names = ("imagesTr/b_0000", "imagesTr/b_0001", "labelsTr/b")
    t2, adc, labels = (nib.load(export / f"{name}.nii.gz") for name in names)
    assert np.array_equal(t2.affine, adc.affine) and np.array_equal(t2.affine, labels.affine)
    assert np.array_equal(t2.get_fdata().T, synthetic.scan(1).array)
    zones, lesion = (nib.load(tmp_path / f"b_{n}.nii.gz").get_fdata() for n in ("zones", "lesion"))
    assert np.array_equal(labels.get_fdata(), np.where(lesion, 3, zones))
    assert "label of a smaller structure" in done.cases[1].notes[-1]
    assert "Lesion" in glandfit.read_structures(read_cohort(export)[0].mask).names


def test_a_case_that_cannot_be_exported_costs_only_itself(cohort, tmp_path, cli):
    cohort.write_text("image,mask\na,a_zones.nii.gz\nb.nii.gz,b_zones.nii.gz")
    options = ("--use-masks", "--structure", "1,2", "--export", tmp_path / "x", "--on", "ADC")
    done = cli("batch", cohort, "-o", tmp_path / "out", *options)
    assert done.exit_code == 2 and "it has no ADC image" in done.stderr
    assert {row["case"] for row in rows_of(tmp_path / "x" / "cases.csv")} == {"a"}


def test_a_correction_is_summarised_exported_and_never_replaced(cohort, tmp_path):
    cohort.write_text("case,image,mask,age\nb,b.nii.gz,b_zones.nii.gz,070")
    output, options = tmp_path / "out", {"use_masks": True, "structure": "1,2"}
    glandfit.batch(cohort, output, **options)
    scan = glandfit.read_scan(tmp_path / "b.nii.gz")
    gland = scan.volume.with_array(ball(scan.volume.grid, centre_of(synthetic.pair(1)[1]), 18))
    result = edited(scan, gland)
    kept = {name: (output / "b" / name).read_bytes() for name in saved_result(output / "b")[1]}
    hidden = {name: data for name, data in kept.items() if name.startswith(".")}
    save_folder(output / "b", hidden | result.files(), kind="edit", replaces=["batch"])
    record_edit(output, "b", result)
    (recorded,) = rows_of(output / "summary.csv")
    glandfit.batch(cohort, output, **options, margins="PTV=3", export=tmp_path / "x")
    (rerun,) = rows_of(output / "summary.csv")
    for row in (recorded, rerun):
        assert float(row["volume_ml"]) == pytest.approx(gland.volume_ml, abs=1e-3)
        assert (row["edited"], row["age"]) == ("yes", "070")
    assert "not applied" in rerun["notes"]
    assert np.array_equal(glandfit.read_mask(tmp_path / "x/b/Prostate.nii.gz"), gland)

    saved(synthetic.scan(0), tmp_path / "b.nii.gz")
    assert "another scan" in glandfit.batch(cohort, output, **options).cases[0].reasons[0]
    assert np.array_equal(glandfit.read_mask(output / "b" / "mask.nii.gz"), gland)


@pytest.mark.parametrize("sample", ["v1/case", "v2/batch"])
def test_a_stored_case_still_gives_its_row(sample):
    summary = stored_summary(Path(__file__).parents[1] / "formats" / sample)
    row = glandfit.CaseOutcome("a", "a.nii", "a", **summary).row()
    assert row["PTV_ml"] > row["volume_ml"] > 8
