"""Ultrasound with a scale and no position, read; and a volume written as ultrasound."""

import copy
import subprocess

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from dicom_phantoms import ellipsoid, named_uid, noise, tilted_grid
from pydicom import examples
from servers import tool
from ultrasound_phantoms import (
    CORNER,
    MIDDLE,
    ORIGINS,
    PIXEL,
    SLICES,
    STEP,
    item,
    pixels,
    position,
    region,
    structure_set,
    sweep,
    write,
)

from glandfit import InputError
from glandfit.geometry import Grid, Structure, Structures, Volume
from glandfit.io.dicom.contour_images import contour_images, image_in_plane
from glandfit.io.dicom.image_export import encode_series
from glandfit.io.dicom.ultrasound import read_ultrasound
from glandfit.io.dicom.write_rtstruct import encode_rtstruct
from glandfit.io.itk import from_itk
from glandfit.io.read import read_structures


def read(folder, images, contours=None, **options):
    write(folder, images, contours)
    drawn = None if contours is None else read_structures(folder / "rs.dcm")
    return read_ultrasound(folder, drawn=drawn, **options)


def assert_placed(series, **placement):
    """Every slice lies where the planning system has it, and the gland's edge too."""
    corners = position([(index, *CORNER) for index in range(SLICES)], **placement)
    assert series.volume.sample(corners) == pytest.approx(10 + np.arange(SLICES), abs=0.01)
    gland = series.volume.with_array(series.volume.array == 200)
    assert gland.centroid == pytest.approx(position(MIDDLE, **placement), abs=0.01)
    assert np.linalg.det(series.volume.grid.steps[:, ::-1]) > 0


@pytest.mark.parametrize("multi_frame", [False, True])
@pytest.mark.parametrize(
    "placement",
    [
        {},
        {"step": STEP, "first_z": -12.5},
        {"zero": ORIGINS["first pixel"], "step": STEP},
        {"y_sign": -1},
    ],
)
def test_the_contours_place_the_images_that_they_refer_to(tmp_path, multi_frame, placement):
    images = sweep(multi_frame)
    series = read(tmp_path, images, structure_set(images, **placement))
    assert_placed(series, **placement)
    assert series.states_axes and not series.reasons
    assert series.frame_of_reference == named_uid("ultrasound frame")
    assert series.volume.array.max() == 200, "The banner, where names are burnt in, is blanked"


@pytest.mark.parametrize("multi_frame", [False, True])
def test_an_export_refers_to_the_images_and_lies_in_their_planes(tmp_path, multi_frame):
    images = sweep(multi_frame)
    series = read(tmp_path / "us", images, structure_set(images))
    lesion = Structure("Lesion", ellipsoid(series.volume.grid, (8, 8, 12), (0, 0, 0)))
    path = tmp_path / "out.dcm"
    path.write_bytes(encode_rtstruct(series, [lesion]))
    written = pydicom.dcmread(path)
    assert written.RTROIObservationsSequence[0].RTROIInterpretedType == "GTV"
    assert written.FrameOfReferenceUID == named_uid("ultrasound frame")
    contours = written.ROIContourSequence[0].ContourSequence
    assert len(contours) == 5
    for contour in contours:
        (image,), (z,) = contour.ContourImageSequence, set(contour.ContourData[2::3])
        index = round(z / -STEP)
        assert z == -STEP * index
        assert image.ReferencedSOPInstanceUID == images[0 if multi_frame else index].SOPInstanceUID
        assert image.get("ReferencedFrameNumber") == (index + 1 if multi_frame else None)
    assert errors_in(path) == []


@pytest.mark.parametrize("multi_frame", [False, True])
def test_without_contours_the_step_is_the_users_or_the_headers(tmp_path, multi_frame):
    with pytest.raises(InputError, match=r"no known scale along the probe.*--us-step"):
        read(tmp_path / "a", sweep(multi_frame, SliceThickness=1))
    series = read_ultrasound(tmp_path / "a", step_mm=STEP)
    assert_placed(series, step=STEP)
    assert not series.states_axes
    assert_placed(read(tmp_path / "b", sweep(multi_frame, SpacingBetweenSlices=STEP)), step=STEP)


def test_a_structure_set_among_the_images_places_them_unasked(tmp_path):
    images = sweep()
    series = read_ultrasound(write(tmp_path, images, structure_set(images)))
    assert_placed(series)
    grid, gland = series.volume.grid, series.volume.array == 200
    mask = Structures((Structure("Prostate", Volume(gland, grid)),), grid=grid)
    assert read_ultrasound(tmp_path, drawn=mask).images == series.images
    elsewhere = Structures((), grid=Grid(grid.shape, (0.1, 0.1, 0), grid.steps))
    with pytest.raises(InputError, match="not in the coordinates of the structure set"):
        read_ultrasound(tmp_path, drawn=elsewhere)


def test_a_structure_set_alone_tells_which_image_a_plane_is():
    known = contour_images(structure_set(sweep(multi_frame=True)))
    assert image_in_plane(known, position([(4, 0, 0), (4, 9, 9)])).frame == 5
    assert image_in_plane(known, position([(4.5, 0, 0)])) is None


def test_slice_locations_give_order_and_step_even_if_a_slice_was_taken_again(tmp_path):
    images = sweep()
    for index, image in enumerate(images):
        image.SliceLocation = 7 - STEP * index
    images[3].InstanceNumber = 20
    assert_placed(read(tmp_path, images), first_z=7)


def test_positions_that_a_planning_system_added_come_first(tmp_path):
    images, placement = sweep(), {"zero": (20, -30), "first_z": 40}
    for index, image in enumerate(images):
        image.ImagePositionPatient = position((index, 0, 0), **placement).tolist()
    series = read(tmp_path, images)
    assert_placed(series, **placement)
    assert series.states_axes


def test_what_had_to_be_assumed_is_a_reason_for_review(tmp_path):
    images = sweep()
    series = read(tmp_path / "a", images, structure_set(images, refers=False), step_mm=STEP)
    assert_placed(series)
    assert "don't say which images" in series.reasons[0]
    series = read(tmp_path / "b", images, structure_set(images, zero=(900, -700)))
    assert "centred on the contours" in series.reasons[0]
    assert sorted(series.volume.grid.corners[[0, -1], 2]) == [-60, 0]


@pytest.mark.parametrize(
    ("toward", "axes", "sign"), [("L", None, 1), ("R", None, -1), ("R", "RPI", 1)]
)
def test_a_mirrored_picture_is_told_by_its_patient_orientation(tmp_path, toward, axes, sign):
    images = sweep(PatientOrientation=[toward, "P"])
    series = read(tmp_path, images, structure_set(images), axes=axes)
    assert series.volume.grid.steps[0, 2] == pytest.approx(sign * PIXEL[1])


def test_a_mask_of_the_images_shape_lends_them_its_grid(tmp_path):
    def drawn(spacing):
        grid = Grid.around((5, 6, 7), pixels().shape, spacing)
        return Structures((Structure("Prostate", Volume(pixels() == 200, grid)),), grid=grid)

    write(tmp_path, sweep())
    mask = drawn((STEP, *PIXEL))
    volume = read_ultrasound(tmp_path, drawn=mask).volume
    assert volume.grid.matches(mask.grid) and ((volume.array == 200) == mask[0].mask.array).all()
    assert "upside down" in read_ultrasound(tmp_path, drawn=mask).reasons[0]
    with pytest.raises(InputError, match="lost the ultrasound's scale"):
        read_ultrasound(tmp_path, drawn=drawn(1.0), step_mm=STEP)
    with pytest.raises(InputError, match="slices 1 mm apart"):
        read_ultrasound(tmp_path, drawn=drawn((1, *PIXEL)), step_mm=STEP)


@pytest.mark.parametrize(
    ("attributes", "cause"),
    [
        ({"SequenceOfUltrasoundRegions": None}, "no known scale"),
        ({"SequenceOfUltrasoundRegions": None, "PixelSpacing": [1, 1]}, "no known scale"),
        ({"SequenceOfUltrasoundRegions": [region(PhysicalUnitsXDirection=4)]}, "no known scale"),
        ({"SequenceOfUltrasoundRegions": [region(PhysicalDeltaX=0.4)]}, "cannot be right"),
        ({"SequenceOfUltrasoundRegions": [region(), region(RegionLocationMinX0=99)]}, "2 ultra"),
        ({"PixelSpacing": [0.4, 0.5]}, "two scales"),
        ({"FrameOfReferenceUID": "1.2.3"}, "another frame of reference"),
        ({"PatientID": "P002"}, "different patients"),
        ({"ImageOrientationPatient": [0, 1, 0, 0, 0, -1]}, "not transverse"),
    ],
)
def test_a_scale_or_identity_that_is_unknown_or_contradicted_is_refused(
    tmp_path, attributes, cause
):
    images = sweep(**attributes)
    with pytest.raises(InputError, match=cause):
        read(tmp_path, images, structure_set(images))


def test_regions_that_are_not_the_tissue_are_passed_over(tmp_path):
    spectral = region(RegionSpatialFormat=3, PhysicalUnitsXDirection=4, PhysicalUnitsYDirection=7)
    flow = region(RegionDataType=2, RegionLocationMinX0=60, RegionLocationMaxX1=90)
    tissue = region(ReferencePixelX0=10, ReferencePixelPhysicalValueX=-7.5 * PIXEL[1])
    images = sweep(SequenceOfUltrasoundRegions=[spectral, flow, tissue])
    assert_placed(read(tmp_path, images, step_mm=STEP), step=STEP)


@pytest.mark.parametrize("lost", [1, 6, 11])
@pytest.mark.parametrize("contoured", [False, True])
def test_a_missing_slice_is_refused(tmp_path, lost, contoured):
    images = sweep()
    contours = structure_set(images) if contoured else None
    with pytest.raises(InputError, match=r"missing a slice|lacks 1 of the images"):
        read(tmp_path, images[:lost] + images[lost + 1 :], contours, step_mm=STEP)


def test_a_sweep_that_contradicts_itself_or_the_user_is_refused(tmp_path):
    images = sweep()
    contours = structure_set(images)
    with pytest.raises(InputError, match=r"--us-step is 2\.5 mm.* 5 mm apart"):
        read(tmp_path / "step", images, contours, step_mm=2.5)
    with pytest.raises(InputError, match="drawn on other images"):
        read(tmp_path / "other", sweep(SeriesInstanceUID="1.2.3"), contours)
    images[4].SequenceOfUltrasoundRegions = [region(PhysicalDeltaX=0.03, PhysicalDeltaY=0.0375)]
    with pytest.raises(InputError, match="depth or zoom"):
        read(tmp_path / "zoom", images, contours)


def test_copies_and_a_stray_still_are_passed_over_but_two_sweeps_need_a_choice(tmp_path):
    images, other = sweep(), sweep(SeriesInstanceUID="1.2.3", SeriesNumber=2)
    assert_placed(read(tmp_path / "a", [*images, images[2], other[0]], step_mm=STEP), step=STEP)
    with pytest.raises(InputError, match="no clear choice"):
        read(tmp_path / "b", images + other, step_mm=STEP)
    assert read_ultrasound(tmp_path / "b", series="2", step_mm=STEP).uid == "1.2.3"
    assert_placed(read(tmp_path / "c", images + other, structure_set(images)))


def test_a_real_scanners_palette_images(tmp_path):
    real, images = examples.palette_color, []
    for index in range(3):
        images.append(image := copy.deepcopy(real))
        image.SOPInstanceUID, image.InstanceNumber = named_uid(index), index
    volume = read(tmp_path, images, step_mm=STEP).volume
    tissue = real.SequenceOfUltrasoundRegions[0]
    assert volume.grid.spacing[2] == pytest.approx(10 * tissue.PhysicalDeltaX)
    colours = sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / "IM0000"))[0]
    inside = np.s_[tissue.RegionLocationMinY0 :, tissue.RegionLocationMinX0 :]
    assert (
        np.corrcoef(volume.array[0][inside].ravel(), colours.mean(-1)[inside].ravel())[0, 1] > 0.99
    )


def test_a_real_scanners_compressed_colour_loop(tmp_path):
    real = examples.ybr_color
    volume = read(tmp_path, [real], step_mm=1).volume
    tissue = real.SequenceOfUltrasoundRegions[0]
    inside = np.s_[:, tissue.RegionLocationMinY0 :, tissue.RegionLocationMinX0 :]
    assert np.abs(volume.array[inside] - real.pixel_array.mean(-1)[inside]).mean() < 2


def errors_in(path):
    report = subprocess.run([tool("dciodvfy"), path], capture_output=True, text=True).stderr
    return [line for line in report.splitlines() if line.startswith("Error")]


def exported(folder, volume, *arguments, **options):
    files, series = encode_series(volume, *arguments, **options)
    folder.mkdir()
    for name, data in files.items():
        (folder / name).write_bytes(data)
    return series


@pytest.mark.parametrize("modality", ["US", "MR"])
def test_a_written_series_is_valid_and_itk_reads_it_back(tmp_path, modality):
    scan = noise(tilted_grid((5, 33, 27), pitch=12, yaw=5))
    scan = scan.with_array(scan.array % 256)
    flipped = scan.resampled(
        Grid(scan.grid.shape, scan.grid.corners[4], scan.grid.steps * (-1, 1, 1))
    )
    patient = item(SpecificCharacterSet="ISO_IR 100", PatientName="Müller^Jörg", PatientID="7")
    series = exported(tmp_path / "out", flipped, modality, patient=patient)
    names = sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(tmp_path / "out"))
    assert errors_in(names[0]) == [] and pydicom.dcmread(names[0]).PatientName == "Müller^Jörg"
    assert series.volume.grid.matches(scan.grid)
    if modality == "US":
        back = read_ultrasound(tmp_path / "out")
        assert back.volume.grid.matches(scan.grid) and back.images == series.images
    else:
        assert from_itk(sitk.ReadImage(names), "").grid.matches(scan.grid)
    assert (sitk.GetArrayFromImage(sitk.ReadImage(names)) == scan.array).all()


def test_exports_without_a_patient_are_repeatable_and_never_share_one():
    first, again, second = (encode_series(noise(tilted_grid((3, 8, 8)), n)) for n in (0, 0, 1))
    assert first[0] == again[0] and first[1].volume.array.max() == 255
    for field in ("patient_id", "uid", "frame_of_reference"):
        assert getattr(first[1], field) != getattr(second[1], field)


def test_plastimatch_reads_a_written_sweep_with_its_structure_set(tmp_path):
    gland = ellipsoid(tilted_grid((14, 64, 64), (2.5, 0.7, 0.8)))
    series = exported(tmp_path / "us", gland)
    contours = encode_rtstruct(series, [Structure("Prostate", gland)])
    (tmp_path / "us" / "rs.dcm").write_bytes(contours)
    assert errors_in(tmp_path / "us" / "rs.dcm") == []
    outputs = ["--output-img", tmp_path / "us.mha", "--output-prefix", tmp_path / "masks"]
    command = [tool("plastimatch"), "convert", "--input", tmp_path / "us", *outputs]
    subprocess.run(command, check=True, capture_output=True)
    for path in ("us.mha", "masks/Prostate.mha"):
        back = from_itk(sitk.ReadImage(tmp_path / path), path)
        assert back.grid.matches(gland.grid) and ((back.array > 0) == gland.array).all()
