"""`fuse` from end to end: its inputs, its files and its verdict."""

import csv
import json
import shutil

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
import trimesh
from browser import chromium, visit  # noqa: F401
from dicom_phantoms import named_uid, noise, write_series
from fusion_phantoms import INNER, LESION, MR_GRID, MR_MIDDLE, Probe, ball, mr_gland
from phantoms import reordered, saved

import glandfit
from glandfit import InputError
from glandfit.appearance import synthesise
from glandfit.geometry import Grid, Structure, Volume
from glandfit.geometry.smoothing import smooth_surface
from glandfit.io.dicom.write_rtstruct import encode_rtstruct
from glandfit.io.dicom.write_seg import encode_seg
from glandfit.io.meshes import encode_surface
from glandfit.io.seg_nrrd import encode_seg_nrrd

PROBE = Probe()
MR, US = mr_gland(), PROBE.gland()
TRUE_LESION = PROBE.to_us(LESION)
US_FRAME = named_uid("ultrasound")


@pytest.fixture(scope="module")
def shared():
    return glandfit.fuse(MR, US)


@pytest.fixture
def fusion(shared):
    """With nothing carried yet."""
    return glandfit.Fusion(shared.setup, shared.pair)


@pytest.fixture(scope="module")
def dicom(tmp_path_factory):
    """An MR series, an ultrasound series with slices 2.5 mm apart, and its structure set."""
    folder, grid = tmp_path_factory.mktemp("dicom"), PROBE.grid(2.5)
    write_series(folder / "mr", noise(MR_GRID))
    write_series(folder / "us", noise(grid), 9, Modality="US", FrameOfReferenceUID=US_FRAME)
    mr, us = (glandfit.read_scan(folder / each, any_series=True).dicom for each in ("mr", "us"))
    drawn = {"Prostate": PROBE.gland(us.volume.grid), "Rectum": ball(us.volume.grid, PROBE.middle)}
    (folder / "us" / "rs.dcm").write_bytes(
        encode_rtstruct(us, [Structure(*each) for each in drawn.items()])
    )
    return folder, mr, us


def table(path, points):
    rows = (f"p{i},{x},{y},{z}\n" for i, (x, y, z) in enumerate(np.reshape(points, (-1, 3))))
    path.write_text("name,x,y,z\n" + "".join(rows))
    return path


def near(point, goal=TRUE_LESION, within=1.2):
    return np.linalg.norm(np.subtract(point, goal)) < within


def contours(path):
    """By pydicom alone: each structure's points, and the file."""
    dataset = pydicom.dcmread(path)
    pairs = zip(dataset.StructureSetROISequence, dataset.ROIContourSequence, strict=True)
    found = {
        roi.ROIName: np.concatenate(
            [np.reshape(c.ContourData, (-1, 3)) for c in of.ContourSequence]
        )
        for roi, of in pairs
    }
    return found, dataset


def moved(volume, matrix=1.0, shift=0.0):
    grid, matrix = volume.grid, np.eye(3) * matrix
    return Volume(volume.array, Grid(grid.shape, matrix @ grid.origin + shift, matrix @ grid.steps))


def test_the_command_carries_a_lesion_and_its_files_agree(tmp_path, cli):
    mr, us = saved(MR, tmp_path / "mr.nii.gz"), saved(US, tmp_path / "us.nrrd")
    lesion = saved(reordered(ball(), (1, 2, 0), (True, False, True)), tmp_path / "lesion.nii.gz")
    origin = ",".join(map(str, TRUE_LESION + np.array([-20, 15, 30])))
    for out in (tmp_path / "again", tmp_path / "out"):
        run = cli("fuse", mr, us, "-o", out, "--carry", lesion, "--template-origin", origin)
    assert run.exit_code == 0
    assert "PASS: target error not measured" in run.stdout
    for file in filter(lambda each: each.is_file(), out.rglob("*")):
        assert file.read_bytes() == (tmp_path / "again" / file.relative_to(out)).read_bytes()

    carried = glandfit.read_mask(out / "carried" / "lesion.nii.gz")
    assert carried.grid.matches(US.grid)
    assert near(carried.centroid)
    assert carried.volume_ml == pytest.approx(ball().volume_ml, rel=0.15)
    forth, back = (sitk.ReadTransform(str(out / f"{way}.tfm")) for way in ("mr_to_us", "us_to_mr"))
    assert near(forth.TransformPoint(LESION))
    assert near(back.TransformPoint(TRUE_LESION), LESION)
    assert near(back.TransformPoint(forth.TransformPoint(LESION)), LESION, 0.05)
    (target,) = csv.DictReader((out / "targets.csv").read_text().splitlines())
    assert (target["name"], target["hole"]) == ("lesion", "C2.5")
    assert float(target["depth_mm"]) == pytest.approx(-30, abs=1)
    result = json.loads((out / "result.json").read_text())
    assert result["target_error_mm"] == "not measured"
    assert 0.5 < result["jacobian_min"] < result["jacobian_max"] < 1.5
    assert result["rotation_degrees"] == pytest.approx(PROBE.turn, abs=2.5)
    assert glandfit.read_mask(out / "gland.nii.gz").volume_ml == pytest.approx(US.volume_ml, 0.03)


@pytest.mark.parametrize("rigid", [False, True])
def test_simpleitk_moves_points_as_glandfit_does(tmp_path, rigid):
    fusion = glandfit.fuse(MR, US, rigid=rigid)
    fusion.save(tmp_path)
    points = MR_MIDDLE + np.random.default_rng(0).uniform(-75, 75, (300, 3))
    ways = (("mr_to_us", fusion.to_us, points), ("us_to_mr", fusion.to_mr, fusion.to_us(points)))
    for name, warp, given in ways:
        transform = sitk.ReadTransform(str(tmp_path / f"{name}.tfm"))
        assert np.allclose(
            [transform.TransformPoint(each) for each in given], warp(given), atol=1e-3
        )


def test_tables_markups_and_meshes_keep_their_form(tmp_path, fusion):
    (tmp_path / "cores.csv").write_text("Core;X;Y;Z;Gleason\n=a;17,0;31;-37;3+4\n")
    ras = (LESION * (-1, -1, 1)).tolist()
    markup = {"coordinateSystem": "RAS", "controlPoints": [{"label": "T", "position": ras}]}
    (tmp_path / "t.mrk.json").write_text(json.dumps({"markups": [markup]}))
    (tmp_path / "lesion.ply").write_bytes(encode_surface(smooth_surface(ball()), ".ply"))
    for name in ("cores.csv", "t.mrk.json", "lesion.ply"):
        fusion.carry(tmp_path / name)
    out = fusion.save(tmp_path / "out") / "carried"
    (row,) = csv.DictReader((out / "cores.csv").read_text().splitlines())
    assert (row["Core"], row["Gleason"]) == ("'=a", "3+4")
    assert near([float(row[axis]) for axis in "XYZ"])
    point = json.loads((out / "t.mrk.json").read_text())["markups"][0]["controlPoints"][0]
    assert near(np.multiply(point["position"], (-1, -1, 1)))
    assert near(trimesh.load(out / "lesion.ply").center_mass)


def test_labels_keep_their_numbers_and_a_speck_survives(tmp_path, fusion):
    labels = (3 * ball().array + 300 * ball(centre=MR_MIDDLE - 8).array).astype(np.int16)
    labels[12, 50, 40] = 7
    carried = fusion.carry(Volume(labels, MR_GRID))
    assert carried.volume.array.dtype == np.int16
    assert np.unique(carried.volume.array).tolist() == [0, 3, 7, 300]
    assert near(carried.volume.with_array(carried.volume.array == 3).centroid)
    assert glandfit.read_mask(carried.save(tmp_path / "a.nii.gz"), structure="3").grid.matches(
        US.grid
    )
    with pytest.raises(InputError, match="Keep the extension"):
        carried.save(tmp_path / "a.stl")


def test_separate_lesions_are_separate_targets(fusion):
    fusion.carry(MR.with_array(ball().array | ball(centre=MR_MIDDLE - 8, radius=4).array))
    first, second = ([each[axis] for axis in "xyz"] for each in fusion.targets)
    assert near(first)
    assert near(second, PROBE.to_us(MR_MIDDLE - 8))


def test_a_slicer_segmentation_keeps_all_that_it_says_of_its_segments(tmp_path, fusion):
    tags = {"ID": "Segment_7", "Tags": "Site:left|"}
    segments = [
        Structure("Gland", MR, colour=(1, 2, 3)),
        Structure("Läsion", ball(), colour=(200, 0, 9), tags=tags),
        Structure("Unused"),
    ]
    (path := tmp_path / "s.seg.nrrd").write_bytes(encode_seg_nrrd(segments, MR_GRID))
    out = glandfit.read_structures(fusion.carry(path).save(tmp_path / "out.seg.nrrd"))
    for before, after in zip(glandfit.read_structures(path), out, strict=True):
        assert (before.name, before.colour, before.tags) == (after.name, after.colour, after.tags)
    assert out["Läsion"].tags["ID"] == "Segment_7" and "Site:left" in out["Läsion"].tags["Tags"]
    assert near(out["Läsion"].voxels().centroid)
    assert out["Gland"].volume_ml == pytest.approx(US.volume_ml, 0.04)


def test_an_image_is_resampled(fusion):
    image = fusion.carry(Volume(MR_GRID.points()[..., 1].astype(np.float32), MR_GRID)).volume
    assert np.abs(image.sample(PROBE.to_us(INNER)) - INNER[:, 1]).mean() < 0.6


def test_a_lesion_beyond_the_field_of_view_is_not_clipped():
    fusion = glandfit.fuse(MR, US.window((0, 0, 0), (42, 70, 76)))
    carried = fusion.carry(ball(centre=MR_MIDDLE + np.array([0, 0, 12])))
    assert carried.volume.volume_ml == pytest.approx(0.56, abs=0.1)
    assert "cut off at the base" in fusion.notes[0]
    assert "got a larger one" in fusion.notes[-1]


@pytest.mark.parametrize("with_images", [False, True])
def test_on_dicom_the_lesion_becomes_a_structure_set(tmp_path, dicom, with_images):
    folder, _, us = dicom
    fusion = glandfit.fuse(MR, folder / "us" / ("" if with_images else "rs.dcm"))
    fusion.carry(saved(ball(), tmp_path / "GTV.nii.gz"))
    fusion.carry(table(tmp_path / "seed.csv", LESION))
    found, dataset = contours(fusion.save(tmp_path / "out") / "rtstruct.dcm")
    assert list(found) == ["GTV", "p0", "MR gland"]
    assert dataset.ReferencedFrameOfReferenceSequence[0].FrameOfReferenceUID == US_FRAME
    assert near((found["GTV"].min(0) + found["GTV"].max(0)) / 2, within=1.6)
    assert near(found["p0"][0])
    slices = us.volume.grid.to_indices(found["GTV"])[:, 0]
    assert np.allclose(slices, slices.round(), atol=0.01)
    assert "ContourImageSequence" in dataset.ROIContourSequence[0].ContourSequence[0]
    assert "Phantom" not in (tmp_path / "out" / "result.json").read_text()


def test_structure_sets_segs_and_series_are_carried(tmp_path, dicom, fusion):
    folder, mr, _ = dicom
    needle = LESION + np.array([[0, 0, -9], [0, 0, 0]])
    outlines = [
        Structure("Prostate", MR),
        Structure("../DIL", ball()),
        Structure("N", lines=[needle]),
    ]
    (rs := tmp_path / "rs.dcm").write_bytes(encode_rtstruct(mr, outlines))
    (seg := tmp_path / "seg.dcm").write_bytes(
        encode_seg(mr, [Structure("DIL", ball(mr.volume.grid))])
    )
    both = glandfit.fuse(rs, folder / "us", carry=[rs, seg, folder / "mr"])
    out = both.save(tmp_path / "out") / "carried"
    found, dataset = contours(out / "rs.dcm")
    assert dataset.FrameOfReferenceUID == US_FRAME
    assert near(found["N"][1])
    assert near(glandfit.read_mask(out / "rs.dcm", structure="../DIL").centroid)
    assert near(glandfit.read_mask(out / "seg.dcm").centroid)
    assert glandfit.read_scan(out / "mr.nii.gz").volume.grid.matches(PROBE.grid(2.5))

    plain = fusion.carry(rs).files
    assert list(plain) == ["rs-1-Prostate.nii.gz", "rs-2-_DIL.nii.gz", "rs-points.csv"]
    foreign = write_series(tmp_path / "other", noise(MR_GRID), patient="P002")
    with pytest.raises(InputError, match="that is not the MR's"):
        both.carry(foreign)


def test_a_lesion_outlined_on_one_slice_is_as_thick_as_that_slice(tmp_path, dicom, fusion):
    disc = MR.with_array(ball().array & (np.indices(MR_GRID.shape)[0] == 13))
    (tmp_path / "rs.dcm").write_bytes(encode_rtstruct(dicom[1], [Structure("DIL", disc)]))
    (target,) = fusion.carry(tmp_path / "rs.dcm").targets
    assert target["volume_ml"] == pytest.approx(disc.volume_ml, rel=0.15)


def test_headers_of_two_patients_or_in_the_wrong_order_are_for_review(tmp_path, dicom):
    folder, mr, _ = dicom
    (rs := tmp_path / "rs.dcm").write_bytes(encode_rtstruct(mr, [Structure("Prostate", MR)]))
    assert glandfit.fuse(rs, folder / "us").verdict == "pass"
    assert "wrong order" in glandfit.fuse(US, rs).reasons[0]
    dataset = pydicom.dcmread(rs)
    dataset.PatientID = "OTHER7"
    dataset.save_as(rs)
    fusion = glandfit.fuse(rs, folder / "us")
    assert "different patients" in fusion.reasons[0]
    files = fusion.files()
    assert b"OTHER7" in files["report.html"] and b"OTHER7" not in files["result.json"]


def test_a_structure_set_that_names_no_series_takes_the_images_in_its_frame(tmp_path, dicom):
    us = shutil.copytree(dicom[0] / "us", tmp_path / "us")
    dataset = pydicom.dcmread(us / "rs.dcm")
    del dataset.ReferencedFrameOfReferenceSequence[0].RTReferencedStudySequence
    dataset.save_as(us / "rs.dcm")
    origin = ",".join(map(str, TRUE_LESION + np.array([-66, 15, 30])))
    fusion = glandfit.fuse(MR, us, carry=[ball()], template_origin=origin)
    assert fusion.mask.grid.matches(dicom[2].volume.grid)
    assert "No hole of the template" in fusion.notes[-1]


def test_a_probability_map_is_interpolated(fusion):
    chances = MR.with_array(0.25 * MR.array + 0.5 * ball().array)
    carried = fusion.carry(chances)
    assert carried.volume.sample(TRUE_LESION) == pytest.approx(0.75)
    assert "no row of targets.csv" in fusion.carry(noise(MR_GRID)).notes[0]
    squares = ((MR_GRID.points() - LESION) ** 2).sum(-1)
    carried = fusion.carry(MR.with_array(0.9 / (1 + (squares / 25) ** 3)))
    assert 0.8 < carried.volume.array.max() < 0.91
    assert near([carried.targets[0][axis] for axis in "xyz"])


@pytest.mark.parametrize("form", ["mesh", "table", "structure set", "two painted slices", "5 mm"])
def test_each_form_of_the_ultrasound_gland(tmp_path, dicom, form):
    us = tmp_path / ("us.stl" if form == "mesh" else "us.dcm")
    if form == "mesh":
        us.write_bytes(encode_surface(smooth_surface(US)))
    elif form == "table":
        us = table(tmp_path / "us.csv", PROBE.outlines())
    elif form == "structure set":
        us.write_bytes(
            encode_rtstruct(dicom[2], [Structure("Prostate", contours=list(PROBE.outlines()))])
        )
    elif form == "5 mm":
        us.write_bytes(
            encode_rtstruct(
                dicom[2], [Structure("Prostate", PROBE.gland(grid := PROBE.grid(5)))], grid=grid
            )
        )
    else:
        slices, _, columns = np.indices(US.grid.shape)
        us = US.with_array(US.array & ((slices == 35) | (columns == 38)))
    fusion = glandfit.fuse(MR, us, carry=[ball()])
    assert fusion.reasons == ()
    assert PROBE.error(fusion.to_us) < 1.2
    assert fusion.mask.volume_ml == pytest.approx(US.volume_ml, rel=0.06)
    assert near(fusion.carried[0].volume.centroid, within=1.6)
    assert "report.html" in fusion.files()


def test_a_scan_is_segmented_and_no_gland_is_status_3(tmp_path, cli):
    scan, truth = synthesise(glandfit.load_models().appearance, 0)
    us, out = saved(moved(truth, shift=200), tmp_path / "us.nii.gz"), tmp_path / "out"
    fusion = glandfit.fuse(scan, us)
    assert near(fusion.to_us(truth.centroid), truth.centroid + 200, 2.5)
    assert fusion.to_json()["provenance"]["segmentation"]["method"] == "best"
    fusion.save(out)
    run = cli("fuse", saved(noise(scan.grid), tmp_path / "noise.nii.gz"), us, "-o", out)
    assert run.exit_code == 3
    assert {each.name for each in out.glob("[!.]*")} == {"result.json", "report.html"}
    assert json.loads((out / "result.json").read_text())["verdict"] == "fail"


def test_the_reasons_of_a_segmentation_carry_over():
    result = glandfit.Result("review", ("Odd.",), (), (), glandfit.read_scan(MR), {}, mask=MR)
    assert glandfit.fuse(result, US).reasons == ("MR gland: Odd.",)


def test_only_landmarks_outside_the_fit_measure_the_error(tmp_path):
    on_mr, on_us = INNER[::100][:4], PROBE.to_us(INNER[::100][:4])
    assert glandfit.fuse(MR, US, landmarks=(on_mr, on_us)).target_errors_mm is None
    first, second = table(tmp_path / "mr.csv", on_mr), table(tmp_path / "us.csv", on_us + 4)
    header, *rows = second.read_text().splitlines()
    second.write_text("\n".join([header, *rows[::-1]]))
    fusion = glandfit.fuse(MR, US, landmarks=(on_mr[:1], on_us[:1]), check=(first, second))
    assert fusion.target_errors_mm == pytest.approx([4 * 3**0.5] * 3, abs=1.3)
    assert "check landmarks are" in fusion.reasons[0]
    with pytest.raises(InputError, match="MR's points first"):
        glandfit.fuse(MR, US, landmarks=(second, first))
    with pytest.raises(InputError, match="no name in common"):
        glandfit.fuse(MR, US, check=(on_mr, on_us[1:]))


@pytest.mark.parametrize(
    ("mr", "us", "cause"),
    [
        (MR, moved(MR, 1.26), "2.00 times the volume"),
        (MR, moved(MR, 0.79), "0.49 times the volume"),
        (MR, moved(US, 0.1), "units are millimetres"),
        (MR, US.with_array(US.array & False), "is empty"),
        (MR, noise(US.grid), "give --us-model"),
        (MR, np.concatenate(PROBE.outlines()) * 1.3, "times the volume"),
        (MR, np.concatenate(PROBE.outlines()) / 10, "units in millimetres"),
        (MR, PROBE.outlines()[0], "lies in one plane"),
        (MR, PROBE.outlines()[0][:5], "too few"),
        (MR, US.array, "knows where its voxels lie"),
        (np.concatenate(PROBE.outlines()), US, "must be whole"),
    ],
)
def test_glands_that_cannot_be_the_same_are_refused(mr, us, cause):
    with pytest.raises(InputError, match=cause):
        glandfit.fuse(mr, us)


@pytest.mark.parametrize(
    ("matrix", "cause"),
    [((-1, -1, 1), "RAS is read as LPS"), ((1, 1, -1), "apex and base"), (1.1, "than swelling")],
)
def test_a_doubtful_pair_is_for_review(matrix, cause):
    fusion = glandfit.fuse(MR, moved(US, matrix))
    assert fusion.verdict == "review"
    assert cause in " ".join(fusion.reasons)


def test_a_ball_is_too_round_to_pass():
    (reason,) = glandfit.fuse(*(ball(g, g.centre, 20) for g in (MR_GRID, US.grid))).reasons
    assert "too round" in reason


def test_a_file_in_neither_frame_is_refused_and_nothing_is_written(tmp_path, cli):
    mr, us = saved(MR, tmp_path / "mr.nii.gz"), saved(US, tmp_path / "us.nii.gz")
    strays = [table(tmp_path / "ras.csv", LESION * (-1, -1, 1))]
    strays += [
        saved(moved(each, shift=90), tmp_path / f"{i}.nrrd")
        for i, each in enumerate((ball(), noise(MR_GRID)))
    ]
    for stray in strays:
        run = cli("fuse", mr, us, "-o", tmp_path / "out", "--carry", stray)
        assert run.exit_code == 2
        assert f"{stray} is not in the MR's frame" in run.stderr
    assert not (tmp_path / "out").exists()


def test_a_file_goes_the_way_that_it_is_told_or_is_refused(fusion):
    with pytest.raises(InputError, match="give it with --carry-back"):
        fusion.carry(ball(US.grid, TRUE_LESION))
    with pytest.raises(InputError, match="not in the ultrasound's frame"):
        fusion.carry(ball(), back=True)
    carried = fusion.carry(ball(US.grid, TRUE_LESION), back=True)
    assert carried.volume.grid.matches(MR_GRID)
    assert near(carried.volume.centroid, LESION)
    assert (carried.to, fusion.targets, fusion.verdict) == ("MR", [], "pass")


def test_where_the_frames_overlap_the_user_decides():
    probe = Probe(middle=tuple(MR_MIDDLE + np.array([0, 0, 25])))
    fusion, there = glandfit.fuse(MR, probe.gland()), probe.to_us(LESION)
    assert near(fusion.carry(there[None], back=True).points[0], LESION)
    assert fusion.carry(there[None]).to == "ultrasound"
    assert fusion.verdict == "pass"
    carried = fusion.carry(ball(probe.grid(), there))
    assert (carried.to, fusion.verdict) == ("ultrasound", "review")
    assert "--carry-back" in carried.reasons[0]


def test_far_points_are_doubted_and_twin_names_refused(tmp_path, fusion):
    first = table(tmp_path / "a.csv", [LESION, LESION, LESION + 80])
    assert "1 of the points" in fusion.carry(first).reasons[0]
    fusion.carry(first)
    assert len(fusion.carried) == 1
    (tmp_path / "b").mkdir()
    with pytest.raises(InputError, match="same name"):
        fusion.carry(table(tmp_path / "b" / "A.csv", LESION))


def test_an_image_of_something_else_is_refused(dicom):
    with pytest.raises(InputError, match="does not show the ultrasound gland"):
        glandfit.fuse(MR, US, us_image=noise(MR_GRID))
    with pytest.raises(InputError, match="another frame of reference"):
        glandfit.fuse(MR, dicom[0] / "us" / "rs.dcm", us_image=dicom[0] / "mr")
    with pytest.raises(InputError, match=r"--us-structure.* from: 'Prostate'.*'Rectum'"):
        glandfit.fuse(MR, dicom[0] / "us" / "rs.dcm", us_structure="CTV")


def test_the_report_claims_no_accuracy_and_keeps_names_as_text(tmp_path, fusion, visit):  # noqa: F811
    (tmp_path / "t.csv").write_text("name,x,y,z\n<img src=x>,17,31,-37\n")
    for source in (tmp_path / "t.csv", ball(), noise(MR_GRID)):
        fusion.carry(source)
    text = visit(fusion.files()["report.html"].decode()).inner_text("main")
    assert "not measured" in text
    assert "<img src=x>" in text
    assert "over the carried MR image" in text
    assert "Dice, which is not accuracy" in text


def test_the_real_pair_beats_its_centroids(data):
    stem = data / "mr-ultrasound" / "pellicer" / "ID0001"
    marks = [f"{stem}_{side}.mrk.json" for side in ("MR", "US")]
    fusion = glandfit.fuse(f"{stem}_MR_msk.nrrd", f"{stem}_US_msk.nrrd", check=marks)
    assert fusion.target_errors_mm.mean() < 0.6 * 5.3
