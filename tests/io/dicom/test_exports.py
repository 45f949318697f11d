"""RTSTRUCT and SEG as other tools read them."""

import io
import shutil
import subprocess

import highdicom
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from dicom_phantoms import ellipsoid, enhanced, noise, save, series_datasets, tilted_grid
from skimage.color import lab2rgb

from glandfit import Structure
from glandfit.io.dicom import write_rtstruct, write_seg
from glandfit.io.dicom.study import read_series
from glandfit.io.itk import from_itk
from glandfit.io.read import read_mask, read_structures


def named(masks, origin):
    return [Structure(name, mask, origin=origin) for name, mask in masks.items()]


def encode_rtstruct(series, masks, origin="automatic", **options):
    return write_rtstruct.encode_rtstruct(series, named(masks, origin), **options)


def encode_seg(series, masks, origin="automatic", **options):
    return write_seg.encode_seg(series, named(masks, origin), **options)


both = pytest.mark.parametrize("encode", [encode_rtstruct, encode_seg])
TYPE_2 = ["PatientName", "PatientID", "PatientBirthDate", "PatientSex", "StudyDate", "StudyTime"]
TYPE_2 += ["StudyID", "AccessionNumber", "ReferringPhysicianName", "PositionReferenceIndicator"]
ANONYMISED = dict.fromkeys([*TYPE_2, "SliceThickness", "SeriesNumber", "SeriesDate", "SeriesTime"])


def needs(tool):
    return pytest.mark.skipif(not shutil.which(tool), reason=f"needs {tool}")


def case(folder, pitch=14, yaw=5, multiframe=False, **attributes):
    """A series, a gland with a urethra and an island, and a margin round it."""
    grid = tilted_grid((12, 63, 57), pitch=pitch, yaw=yaw)
    datasets = series_datasets(noise(grid), **attributes)[::-1]
    series = read_series(save([enhanced(datasets)] if multiframe else datasets, folder / "scan"))
    gland = ellipsoid(grid).array & ~ellipsoid(grid, (4, 4, 99)).array
    gland |= ellipsoid(grid, (3, 3, 5), (22, 20, 0)).array
    margin = ellipsoid(grid, (24, 19, 17))
    return series, {"Prostate": margin.with_array(gland), "PTV": margin}


def test_both_exports_give_a_structure_the_same_colour(tmp_path):
    series, structures = case(tmp_path)
    structures = dict.fromkeys("ABCDEF", structures["PTV"])
    contours = parsed(encode_rtstruct(series, structures)).ROIContourSequence
    segments = parsed(encode_seg(series, structures)).SegmentSequence
    for contour, segment in zip(contours, segments, strict=True):
        lab = np.divide(segment.RecommendedDisplayCIELabValue, (655.35, 257, 257)) - (0, 128, 128)
        assert 255 * lab2rgb(lab) == pytest.approx(list(contour.ROIDisplayColor), abs=1)


def parsed(data):
    return pydicom.dcmread(io.BytesIO(data))


def saved(folder, data):
    (folder / "export.dcm").write_bytes(data)
    return folder / "export.dcm"


def dciodvfy_errors(path):
    lines = subprocess.run(["dciodvfy", path], capture_output=True).stderr.splitlines()
    assert {b"RTStructureSet", b"Segmentation"} & set(lines)
    return [line for line in lines if b"Error" in line]


def by_plastimatch(path, images, folder):
    options = ["--referenced-ct", images, "--output-prefix", folder, "--prefix-format", "mha"]
    subprocess.run(["plastimatch", "convert", "--input", path, *options], check=True)
    return {each.stem: from_itk(sitk.ReadImage(each), each) for each in folder.glob("*.mha")}


@needs("dciodvfy")
@both
@pytest.mark.parametrize(
    "source",
    [{}, ANONYMISED, {"multiframe": True}, {"PatientIdentityRemoved": "YES"}],
    ids=["classic", "anonymised", "multi-frame", "de-identified"],
)
def test_dciodvfy_finds_no_error(tmp_path, encode, source):
    series, masks = case(tmp_path, **source)
    masks["Ünïcode\\ and far too long " * 4] = masks["PTV"].with_array(masks["PTV"].array & False)
    data = encode(series, masks, label="REVIEW " * 5, description="A reason.\n" * 200)
    assert not dciodvfy_errors(saved(tmp_path, data))


@needs("plastimatch")
@pytest.mark.parametrize(("pitch", "yaw"), [(0, 0), (22, 0), (-15, 9), (180, 0)])
def test_plastimatch_rasterises_the_same_voxels(tmp_path, pitch, yaw):
    series, masks = case(tmp_path, pitch, yaw)
    path = saved(tmp_path, encode_rtstruct(series, masks))
    theirs = by_plastimatch(path, tmp_path / "scan", tmp_path / "out")
    for name, mask in masks.items():
        assert theirs[name].grid.matches(mask.grid)
        assert np.array_equal(theirs[name].array != 0, mask.array)


@needs("plastimatch")
@needs("dciodvfy")
def test_exports_on_a_real_tilted_series(data, tmp_path):
    (images,) = (data / "dicom" / "ProstateX-0000").glob("4.*")
    series = read_series(images)
    mask = read_mask(data / "dicom" / "masks" / "ProstateX-0000.nii.gz", series.volume.grid)
    for encode in encode_seg, encode_rtstruct:
        path = saved(tmp_path, encode(series, {"Prostate": mask}))
        assert not dciodvfy_errors(path)
    theirs = by_plastimatch(path, images, tmp_path / "out")["Prostate"]
    assert np.array_equal(theirs.array != 0, mask.array)


@pytest.mark.parametrize("multiframe", [False, True])
def test_highdicom_reads_the_seg_by_its_references_and_by_its_geometry(tmp_path, multiframe):
    series, masks = case(tmp_path, multiframe=multiframe)
    seg = highdicom.seg.segread(saved(tmp_path, encode_seg(series, masks)))
    expected = np.stack([mask.array for mask in masks.values()], -1)
    if multiframe:
        frames = [image.frame for image in series.images]
        pixels = seg.get_pixels_by_source_frame(series.images[0].sop_instance, frames)
    else:
        pixels = seg.get_pixels_by_source_instance([each.sop_instance for each in series.images])
    assert np.array_equal(pixels, expected)
    volume = seg.get_volume()
    centre = volume.map_indices_to_reference(np.argwhere(volume.array[..., 0])).mean(0)
    assert centre == pytest.approx(masks["Prostate"].centroid, abs=1e-3)
    assert (seg.NumberOfFrames, seg.SegmentsOverlap) == (24, "YES")
    codes = [seg.get_segment_description(n).segmented_property_type.value for n in (1, 2)]
    assert codes == ["41216001", "228793007"]


def test_each_contour_lies_on_the_image_that_it_refers_to(tmp_path):
    series, masks = case(tmp_path)
    images = {(each := pydicom.dcmread(p)).SOPInstanceUID: each for p in tmp_path.glob("scan/*")}
    rtstruct = parsed(encode_rtstruct(series, masks, label="REVIEW"))
    assert rtstruct.file_meta.TransferSyntaxUID.is_implicit_VR
    assert (rtstruct.StructureSetLabel, rtstruct.ApprovalStatus) == ("REVIEW", "UNAPPROVED")
    assert rtstruct.StructureSetROISequence[0].ROIGenerationAlgorithm == "AUTOMATIC"
    (frame,) = rtstruct.ReferencedFrameOfReferenceSequence
    (study,) = frame.RTReferencedStudySequence
    (referred,) = study.RTReferencedSeriesSequence
    assert {each.ReferencedSOPInstanceUID for each in referred.ContourImageSequence} == set(images)
    for contour in rtstruct.ROIContourSequence[0].ContourSequence:
        image = images[contour.ContourImageSequence[0].ReferencedSOPInstanceUID]
        assert frame.FrameOfReferenceUID == image.FrameOfReferenceUID
        assert study.ReferencedSOPInstanceUID == image.StudyInstanceUID
        assert referred.SeriesInstanceUID == image.SeriesInstanceUID
        points = np.reshape(contour.ContourData, (contour.NumberOfContourPoints, 3))
        normal = np.cross(*np.reshape(image.ImageOrientationPatient, (2, 3)))
        assert np.abs((points - image.ImagePositionPatient) @ normal).max() < 1e-3
        assert max(len(str(value)) for value in contour.ContourData) <= 16


def test_a_ragged_contour_is_split_to_fit_an_element(tmp_path):
    grid = tilted_grid((2, 70, 70))
    series = read_series(save(series_datasets(noise(grid)), tmp_path))
    mask = series.volume.with_array(series.volume.array > 1000)
    path = saved(tmp_path, encode_rtstruct(series, {"Sponge": mask}))
    contours = pydicom.dcmread(path).ROIContourSequence[0].ContourSequence
    assert 20_000 < max(each.get_item(0x30060050).length for each in contours) < 65_534
    assert np.array_equal(read_mask(path, like=grid).array, mask.array)


@both
@pytest.mark.parametrize("multiframe", [False, True])
def test_exports_are_read_back_exactly(tmp_path, encode, multiframe):
    series, masks = case(tmp_path, multiframe=multiframe)
    path = saved(tmp_path, encode(series, masks))
    for name, mask in masks.items():
        found = read_mask(path, structure=name.lower(), like=mask.grid)
        assert np.array_equal(found.array, mask.array)
    assert read_mask(path).volume_ml == pytest.approx(masks["Prostate"].volume_ml, rel=0.01)


@both
def test_uids_follow_the_content(tmp_path, encode):
    series, masks = case(tmp_path)
    assert encode(series, masks) == encode(read_series(tmp_path / "scan"), masks)
    exports = [encode(series, masks), encode(series, masks, "manual")]
    masks["PTV"].array[0, 0, 0] = True
    exports = [parsed(each) for each in (*exports, encode(series, masks))]
    uids = {uid for each in exports for uid in (each.SOPInstanceUID, each.SeriesInstanceUID)}
    assert len(uids) == 6
    assert all(uid.is_valid for uid in uids)
    assert exports[0].file_meta.MediaStorageSOPInstanceUID == exports[0].SOPInstanceUID


@both
@pytest.mark.parametrize(
    ("character_set", "patient", "name", "written"),
    [
        ("ISO_IR 100", "Müller^Jörg", "Próstata", "ISO_IR 100"),
        ("ISO_IR 100", "Müller^Jörg", "前立腺", "ISO_IR 192"),
        (["", "ISO 2022 IR 87"], "Yamada^Tarou=山田^太郎", "Prostate", ["", "ISO 2022 IR 87"]),
        (None, "Plain^Name", "Prostate", None),
    ],
)
def test_names_survive_in_the_source_character_set_if_it_can_spell_them(
    tmp_path, encode, character_set, patient, name, written
):
    series, masks = case(tmp_path, SpecificCharacterSet=character_set, PatientName=patient)
    path = saved(tmp_path, encode(series, {name: masks["PTV"]}))
    export = read_structures(path)
    assert export.header.get("SpecificCharacterSet") == written
    assert (export.header.PatientName, export[0].name) == (patient, name)


@both
def test_removed_tags_are_exported_empty(tmp_path, encode):
    export = parsed(encode(*case(tmp_path, **ANONYMISED, FrameOfReferenceUID=None)))
    assert all(export[keyword].is_empty for keyword in TYPE_2)
    assert export.FrameOfReferenceUID.is_valid


@both
def test_names_that_dicom_cannot_hold_are_kept_apart_and_come_back(tmp_path, encode):
    series, masks = case(tmp_path)
    names = ["x" * 70 + "3", "x" * 70 + "5", "a\\b", "lesion", "Lesion"]
    path = saved(tmp_path, encode(series, dict.fromkeys(names, masks["PTV"])))
    written = [
        e.value for e in pydicom.dcmread(path).iterall() if e.keyword in ("ROIName", "SegmentLabel")
    ]
    assert written == ["x" * 64, "x" * 62 + "_2", "a/b", "lesion", "Lesion_2"]
    assert read_structures(path).names == names


def test_points_and_lines_are_written_beside_another_structure_set(tmp_path):
    series, masks = case(tmp_path)
    target = read_structures(saved(tmp_path, encode_rtstruct(series, masks)))
    points = np.array([[1.5, 2, 3], [4, 5, 6.25]])
    drawn = [Structure("Seeds", points=points), Structure("Needle", lines=[points])]
    found = read_structures(saved(tmp_path, write_rtstruct.encode_rtstruct(target, drawn)))
    seeds, needle = found
    assert (found.series_uid, seeds.frame_of_reference) == (series.uid, series.frame_of_reference)
    assert np.array_equal(seeds.points, points) and seeds.role == "MARKER"
    assert np.array_equal(needle.lines[0], points)
