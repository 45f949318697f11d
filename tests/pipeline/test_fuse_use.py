"""`fuse` in use: axes, errors, guides, margins, needles, DICOM out, refitting and the report."""

import csv
import json

import nibabel
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
import synthetic
from browser import chromium, visit  # noqa: F401
from fusion_phantoms import INNER, LESION, MR_MIDDLE, Probe, ball, mr_gland
from hypothesis import given, settings
from hypothesis import strategies as st
from phantoms import saved

import glandfit
from glandfit import InputError
from glandfit.fusion.orientation import CODES, axes_code, axes_matrix
from glandfit.fusion.resampling import turned_volume
from glandfit.geometry import Grid, Structure, Structures, Volume
from glandfit.io.points import encode_points
from glandfit.pipeline.fuse.guides import read_landmarks
from glandfit.pipeline.fuse.run import load_fusion, prepare

PROBE = Probe()
MR, US = mr_gland(), PROBE.gland()
TRUE_LESION = PROBE.to_us(LESION)
ORIGIN = TRUE_LESION + np.array([-40, 20, 30])


@pytest.fixture(scope="module")
def upright():
    return glandfit.fuse(MR, US, **options(np.eye(3)))


def options(matrix):
    rectum = Structure("Rectum", ball(centre=LESION + np.array([0, 12, 0]), radius=6))
    return {
        "carry": Structures((Structure("Lesion", ball()), rectum)),
        "margins": ["Boost=error95,posterior=9,of=Lesion,avoid=Rectum"],
        "template_origin": matrix @ ORIGIN,
    }


def points_file(path, **points):
    path.write_bytes(encode_points(np.array(list(points.values())), list(points), ".csv"))
    return path


def place(row):
    return np.array([row[axis] for axis in "xyz"], float)


@pytest.mark.parametrize("code", ["LAI", "RPS", "PSR"])
def test_stated_axes_give_the_same_fusion_in_the_ultrasound_s_own_coordinates(upright, code):
    back = axes_matrix(code).T
    fusion = glandfit.fuse(MR, turned_volume(US, back), us_axes=code.lower(), **options(back))
    assert fusion.verdict == "pass"
    assert np.allclose(fusion.to_us(INNER), upright.to_us(INNER) @ back.T, atol=0.01)
    assert np.allclose(fusion.us_to_mr.TransformPoint(back @ TRUE_LESION), LESION, atol=1)
    assert fusion.surface.volume_ml == pytest.approx(upright.surface.volume_ml, 1e-3)
    assert np.array_equal(fusion.margins[0].mask.array, upright.margins[0].mask.array)
    for ours, theirs in zip(fusion.needles, upright.needles, strict=True):
        assert ours == pytest.approx(theirs, abs=0.05)
    assert fusion.to_json()["us_axes"]["code"] == code
    assert fusion.to_json()["jacobian_min"] > 0.5


@settings(max_examples=6)
@given(st.sampled_from(CODES[1:]))
def test_no_flip_or_turn_passes_and_the_reason_names_the_right_axes(upright, code):
    assert axes_code(axes_matrix(code)) == code
    try:
        fusion = glandfit.fuse(MR, turned_volume(US, axes_matrix(code).T))
    except InputError as error:
        assert "cannot be the same" in str(error)
    else:
        assert f"--us-axes {code} or" in fusion.reasons[0]


@pytest.mark.parametrize("code", ["", "LP", "LRS", "XYZ", "LPSS"])
def test_a_code_that_names_no_three_axes_is_refused(code):
    with pytest.raises(InputError, match="does not name three axes"):
        glandfit.fuse(MR, US, us_axes=code)


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".mha"])
def test_a_file_that_states_no_axes_is_asked_for_them(tmp_path, suffix):
    path, voxels, sizes = tmp_path / f"us{suffix}", US.array.astype(np.uint8), "76 70 70"
    if suffix == ".nii.gz":
        image = nibabel.Nifti1Image(voxels.T, None)
        image.header.set_zooms((0.9, 0.9, 1))
        image.to_filename(path)
    else:
        header = {
            ".nrrd": f"NRRD0004\ntype: uchar\ndimension: 3\nsizes: {sizes}\nspacings: 0.9 0.9 1\n"
            "encoding: raw\n\n",
            ".mha": f"NDims = 3\nDimSize = {sizes}\nElementSpacing = 0.9 0.9 1\n"
            "ElementType = MET_UCHAR\nElementDataFile = LOCAL\n",
        }
        path.write_bytes(header[suffix].encode() + voxels.tobytes())
    with pytest.raises(InputError, match=r"does not say which way.*--us-axes"):
        prepare(MR, path)
    assert prepare(MR, path, us_axes="LPS").axes_from == "--us-axes"
    assert prepare(MR, saved(US, path)).axes_from == "its file's header"


def test_a_landmark_off_the_midline_tells_left_from_right(upright):
    assert upright.pair.axes.left_right == "not checked"
    assert "No contour tells left from right" in upright.notes[0]
    marks = LESION[None], TRUE_LESION[None]
    assert glandfit.fuse(MR, US, check=marks).pair.axes.left_right == "confirmed"
    mirror = np.diag([-1.0, 1, 1])
    mirrored = glandfit.fuse(MR, turned_volume(US, mirror), check=(marks[0], marks[1] @ mirror))
    assert "left and right swapped" in mirrored.reasons[0] and "RPS" in mirrored.reasons[0]


def test_the_error_holds_the_truth_and_grows_as_less_is_known(upright):
    cut = US.with_array(US.array & (US.grid.points()[..., 2] < PROBE.middle[2] + 6))
    outlines = np.concatenate(PROBE.outlines())
    rough = outlines + 2 * np.sin(outlines[:, ::-1] / 3)
    fusions = [upright, *map(upright.refit, (cut, outlines, rough, outlines[3::9]))]
    fusions.append(glandfit.fuse(MR, US, rigid=True))
    radii = np.array([each.error95_mm(INNER) for each in fusions])
    for fusion, radius in zip(fusions, radii, strict=True):
        errors = np.linalg.norm(fusion.to_us(INNER) - PROBE.to_us(INNER), axis=1)
        assert (errors <= radius).mean() > 0.95
    whole, with_cut, two, poor, few, rigid = np.median(radii, 1)
    assert whole < 3 and whole < min(with_cut, two, rigid) and two < min(poor, few)
    assert upright.error95_mm(MR_MIDDLE + 30) > 3 * whole


def test_a_margin_grows_by_the_error_and_avoids_an_organ(upright):
    lesion, rectum, boost = (each.voxels(US.grid) for each in upright.structures)
    assert not (boost.array & rectum.array).any()
    widths = [each.cropped().grid.extent_mm[2] for each in (lesion, boost)]
    assert widths[1] - widths[0] == pytest.approx(2 * upright.targets[0]["error95_mm"], abs=1)
    met = {(row["structure"], row["meets"]) for row in upright.needles}
    assert met == {("Lesion", "target"), ("Lesion", "margin"), ("Boost", "target")}
    with pytest.raises(InputError, match="Name one with of="):
        glandfit.fuse(MR, US, margins="error95").to_json()


def test_a_urethra_settles_the_pitch_of_a_ball_though_its_ends_differ():
    probe = Probe(0, (20, 0, 0), 1)
    grid = Grid.around(MR_MIDDLE, 50, 1)
    mr, us = ball(grid, MR_MIDDLE, 20), ball(probe.grid(), probe.middle, 20)
    line = MR_MIDDLE + np.outer(np.arange(-18, 19.0), (0, 0, 1))
    tube = Volume(np.linalg.norm((grid.points() - MR_MIDDLE)[..., :2], axis=-1) < 3, grid)
    drawn = Structures(
        (Structure("Prostate", us), Structure("Urethra", lines=[probe.to_us(line[4:])]))
    )
    assert probe.error(glandfit.fuse(mr, drawn).to_us) > 3
    guided = glandfit.fuse(
        Structures((Structure("Prostate", mr), Structure("urethra", tube))), drawn
    )
    assert probe.error(guided.to_us) < 1.5
    assert guided.verdict == "pass" and "guided the fit" in guided.notes[0]
    with pytest.raises(InputError, match="runs through its gland"):
        glandfit.fuse(mr, us, urethra=(probe.to_us(line), tube))


def test_landmarks_are_paired_by_name(tmp_path):
    a, b, c = np.eye(3)
    first = points_file(tmp_path / "mr.csv", Base=a, Cyst=b, Stone=c)
    found = read_landmarks(
        [first, points_file(tmp_path / "us.csv", Apex=c, cyst=2 * b, Base=2 * a)]
    )
    assert found.names == ["Base", "Cyst"]
    assert np.array_equal(found.points[1], 2 * found.points[0])
    assert "Stone, Apex" in found.notes[0]
    other = read_landmarks([first, points_file(tmp_path / "us.csv", U1=a, U2=b, U3=c)])
    assert "by their order" in other.notes[0]


def test_labels_name_a_carried_map_and_the_names_stay_with_it(tmp_path):
    labels = MR.with_array((2 * ball().array + 5 * ball(centre=MR_MIDDLE - 8).array).astype("u1"))
    mr, path = saved(MR, tmp_path / "mr.nii.gz"), saved(labels, tmp_path / "found.nii.gz")
    fusion = glandfit.fuse(mr, US, carry=path, labels="2=Lesion,5=Cyst")
    assert [row["name"] for row in fusion.targets] == ["Lesion", "Cyst"]
    out = glandfit.read_structures(fusion.save(tmp_path / "out") / "carried" / "found.nii.gz")
    assert [(each.name, each.number) for each in out] == [("Lesion", 2), ("Cyst", 5)]
    with pytest.raises(InputError, match="could mean"):
        prepare(mr, US, carry=[path, saved(labels, tmp_path / "zones.nii.gz")], labels="2=PZ")


def test_a_plain_ultrasound_gets_a_dicom_series_in_patient_axes(tmp_path):
    back = axes_matrix("LAI").T
    image = turned_volume(US.with_array(US.grid.points()[..., 1] % 7 + 90 * US.array), back)
    lesion = saved(ball(), tmp_path / "roi.nii.gz")
    fusion = glandfit.fuse(MR, turned_volume(US, back), us_axes="LAI", us_image=image, carry=lesion)
    out = fusion.save(tmp_path / "out")
    names = sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(out / "ultrasound"))
    assert np.allclose(sitk.ReadImage(names).GetOrigin(), US.grid.origin)
    heights = {(d := pydicom.dcmread(n)).SOPInstanceUID: d.ImagePositionPatient[2] for n in names}
    dataset = pydicom.dcmread(out / "rtstruct.dcm")
    contours = dataset.ROIContourSequence[0].ContourSequence
    for each in contours:
        height = heights[each.ContourImageSequence[0].ReferencedSOPInstanceUID]
        assert np.allclose(each.ContourData[2::3], height, atol=0.01)
    points = np.concatenate([np.reshape(each.ContourData, (-1, 3)) for each in contours])
    assert np.allclose((points.min(0) + points.max(0)) / 2, TRUE_LESION, atol=1.2)
    assert dataset.RTROIObservationsSequence[0].RTROIInterpretedType == "GTV"


def test_clicks_complete_the_gland_and_a_saved_fusion_opens_again(tmp_path):
    mr, lesion = saved(MR, tmp_path / "mr.nii.gz"), saved(ball(), tmp_path / "lesion.nii.gz")
    setup = prepare(mr, carry=[lesion], margins="Boost=2,of=lesion", template_origin=ORIGIN)
    clicks = PROBE.boundary(np.r_[np.eye(3), -np.eye(3), [[0.7, 0.7, 0], [-0.7, 0.7, 0]]])
    fusion = setup.fit(clicks, (LESION[None], TRUE_LESION[None]), edited=True)
    vertices = fusion.us_gland.surface.vertices
    assert np.linalg.norm(vertices - clicks[:, None], axis=2).min(1).max() < 1
    assert fusion.us_gland.volume_ml == pytest.approx(US.volume_ml, 0.2)
    out = fusion.save(tmp_path / "out")
    again = load_fusion(out)
    assert np.allclose(place(again.targets[0]), place(fusion.targets[0]), atol=0.02)
    assert again.pair.edited and again.margins[0].name == "Boost"
    assert str(tmp_path) not in (out / "result.json").read_text()
    lesion.unlink()
    with pytest.raises(InputError, match="no longer there"):
        load_fusion(out)


def test_the_report_names_each_target_and_gives_the_glands_agreement(tmp_path, visit):  # noqa: F811
    two = [
        Structure(f"Lesion {n}", ball(centre=at), colour=(9, 9, 9))
        for n, at in enumerate((LESION, MR_MIDDLE - 8))
    ]
    marks = INNER[::200], PROBE.to_us(INNER[::200])
    fusion = glandfit.fuse(
        MR, US, carry=Structures(tuple(two)), check=marks, template_origin=ORIGIN
    )
    out = fusion.save(tmp_path)
    result = json.loads((out / "result.json").read_text())
    shared = (fusion.mask.array & US.array).sum()
    assert result["gland_dice"] == pytest.approx(
        2 * shared / (fusion.mask.array.sum() + US.array.sum()), abs=0.005
    )
    assert 0.3 < result["largest_gap_mm"] < 3
    page = visit((out / "report.html").read_text())
    rows = page.locator("tr[data-goto]:has(.swatch)").all()
    for row, target in zip(rows, csv.DictReader((out / "targets.csv").open()), strict=True):
        assert target["name"] in row.inner_text() and target["error95_mm"] in row.inner_text()
        assert np.allclose(np.array(row.get_attribute("data-goto").split(), float), place(target))
    assert len({row.locator(".swatch").get_attribute("style") for row in rows}) == 2
    assert all(word in page.inner_text("main") for word in ("Needles", "Check landmarks"))


def test_an_outside_pair_passes_only_in_its_own_axes(data):
    stem = data / "mr-ultrasound" / "deepreg" / "obs010"
    verdicts = [
        glandfit.fuse(f"{stem}_mr.nii.gz", f"{stem}_us.nii.gz", us_axes=code).verdict
        for code in ("LPS", "RAS", "LPI")
    ]
    assert verdicts == ["pass", "review", "review"]


def test_a_model_finds_the_ultrasound_s_gland_in_its_stated_axes():
    class AsIfForUltrasound(glandfit.Models):
        modality = "us"

    scan, truth = synthetic.pair()
    back = axes_matrix("LAI").T
    image = turned_volume(scan, back)
    fusion = glandfit.fuse(truth, image, us_model=AsIfForUltrasound(), us_axes="LAI")
    assert np.linalg.norm(fusion.to_us(truth.centroid) - back @ truth.centroid) < 2.5
    assert fusion.us_gland.mask.grid.matches(image.grid)
    assert "us_gland.nii.gz" in fusion.files()
    with pytest.raises(InputError, match="train --modality us"):
        glandfit.fuse(truth, image, us_model=glandfit.load_models())
