"""RTSTRUCT and SEG as other tools write them."""

import highdicom
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from dicom_phantoms import ellipsoid, noise, series_datasets, tilted_grid, write_series
from pydicom import Dataset, FileMetaDataset, uid

from glandfit.errors import InputError
from glandfit.geometry import Grid, Volume
from glandfit.io.dicom.derived import item
from glandfit.io.itk import from_itk
from glandfit.io.placing import placed
from glandfit.io.read import read_mask, read_structures

TURN = np.linspace(0, 2 * np.pi, 72, endpoint=False)
GRID = Grid.around([0, 0, 5], (9, 100, 100), (5, 0.5, 0.5))


def circle(radius, z):
    return np.column_stack([radius * np.cos(TURN), radius * np.sin(TURN), np.full(72, z)])


def cylinder(radius, heights=(0, 5, 10)):
    return [circle(radius, z) for z in heights]


def cylinder_ml(radius, length=15):
    return pytest.approx(np.pi * radius**2 * length / 1000, rel=0.015)


def rtstruct(folder, structures):
    """A bare structure set with no references to images, its sequences in opposite orders."""
    dataset = Dataset()
    dataset.SOPClassUID, dataset.Modality = uid.RTStructureSetStorage, "RTSTRUCT"
    dataset.SOPInstanceUID, dataset.SeriesInstanceUID = "1.2.1", "1.2.2"
    dataset.StructureSetROISequence, dataset.ROIContourSequence = [], []
    for number, (name, contours) in enumerate(structures.items(), 7):
        roi = item(ROINumber=number, ROIName=name, ReferencedFrameOfReferenceUID="1.2.3")
        dataset.StructureSetROISequence.append(roi)
        drawn = item(ReferencedROINumber=number)
        for points in contours:
            kind = "POINT" if len(points) == 1 else "CLOSED_PLANAR"
            contour = item(ContourGeometricType=kind, ContourData=points.round(2).ravel().tolist())
            drawn.ContourSequence = [contour, *drawn.get("ContourSequence", [])]
        dataset.ROIContourSequence.insert(0, drawn)
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    dataset.save_as(folder / "RS", enforce_file_format=True)
    return folder / "RS"


@pytest.mark.parametrize("like", [None, GRID, Grid.around([0, 0, 5], 60, 0.75)])
@pytest.mark.parametrize("keyhole", [False, True])
def test_holes_as_inner_contours_or_keyholes(tmp_path, keyhole, like):
    outer, inner = cylinder(20), cylinder(10)
    joined = [np.vstack([a, a[:1], b[:1], b[::-1]]) for a, b in zip(outer, inner, strict=True)]
    mask = read_mask(rtstruct(tmp_path, {"A": joined if keyhole else outer + inner}), like=like)
    assert mask.volume_ml == cylinder_ml(np.sqrt(300))
    assert mask.centroid == pytest.approx([0, 0, 5], abs=0.1)


@pytest.mark.parametrize("pitch", [20, 90])
def test_oblique_planes(tmp_path, pitch):
    turn = tilted_grid(pitch=pitch, yaw=30).directions[:, ::-1]
    path = rtstruct(tmp_path, {"A": [each @ turn.T for each in cylinder(15)]})
    for like in None, Grid.around([0, 0, 0], 70, 0.7):
        mask = read_mask(path, like=like)
        assert mask.volume_ml == cylinder_ml(15)
        assert mask.centroid == pytest.approx(turn @ [0, 0, 5], abs=0.1)


def test_one_plane_is_as_thick_as_the_other_structures_or_the_scan(tmp_path):
    lesion = {"Lesion": cylinder(8, [5])}
    path = rtstruct(tmp_path, lesion | {"Prostate": cylinder(20)})
    assert read_mask(path, structure="lesion").volume_ml == cylinder_ml(8, 5)
    assert read_mask(rtstruct(tmp_path, lesion), like=GRID).volume_ml == cylinder_ml(8, 5)
    with pytest.raises(InputError, match="one plane only"):
        read_mask(path)


def test_the_structure_is_chosen_by_name(tmp_path):
    others = {"CTV": [], "Apex": [np.ones((1, 3))], "Rectum": cylinder(12)}
    assert read_mask(rtstruct(tmp_path, others)).volume_ml == cylinder_ml(12)
    path = rtstruct(tmp_path, others | {"PROSTATE": cylinder(20), "Prostate+3": cylinder(23)})
    assert read_mask(path).volume_ml == cylinder_ml(20)
    assert read_mask(tmp_path, structure="rectum").volume_ml == cylinder_ml(12)
    for name, message in (
        ("ctv", "is empty"),
        ("apex", "only points"),
        ("x", r"'Rectum' \(9\), 'PROS"),
    ):
        with pytest.raises(InputError, match=message):
            read_mask(path, structure=name)


@pytest.mark.parametrize(
    ("structures", "options", "message"),
    [
        ({"ptv": cylinder(9), "PTV": cylinder(8)}, {"structure": "Ptv"}, "'ptv' .7., 'PTV' .8."),
        ({"Bladder": cylinder(9), "Rectum": cylinder(8)}, {}, "'Bladder' .7., 'Rectum' .8."),
        ({"Bladder": cylinder(9), "Prostate": []}, {}, "'Prostate' is empty"),
        ({"A": []}, {}, "is empty"),
        ({"A": cylinder(9)}, {"frame_of_reference": "1.2.4"}, "another frame of reference"),
        ({"A": cylinder(9, (200, 205))}, {"like": GRID}, "do not overlap"),
        ({"A": cylinder(1e6)}, {}, "over 10 m"),
    ],
)
def test_refusals(tmp_path, structures, options, message):
    with pytest.raises(InputError, match=message):
        read_mask(rtstruct(tmp_path, structures), **options)


def test_crossing_outlines_are_points_but_no_mask(tmp_path):
    path = rtstruct(tmp_path, {"Prostate": [circle(20, 0), circle(18, 0)[:, ::-1]]})
    assert [len(each) for each in read_structures(path)[0].contours] == [72, 72]
    with pytest.raises(InputError, match="shape fit"):
        read_mask(path)


def test_images_and_text_are_no_structures(tmp_path):
    (tmp_path / "a.txt").write_text("text")
    with pytest.raises(InputError, match="not a mask"):
        read_mask((tmp_path / "a.txt").rename(tmp_path / "a.doc"))
    with pytest.raises(InputError, match=r"another kind \(MR\)"):
        read_mask(write_series(tmp_path, noise(tilted_grid((2, 4, 4)))))


def highdicom_seg(folder, kind="BINARY"):
    """Two segments, the second coded as the prostate, with the empty frames left out."""
    grid = tilted_grid((12, 31, 27), (3, 2, 2), pitch=12)
    gland = ellipsoid(grid)
    gland.array[5] = False
    other = ellipsoid(grid, (5, 5, 5), (0, 24, 0)).array & ~gland.array
    code = highdicom.sr.CodedConcept
    descriptions = [
        highdicom.seg.SegmentDescription(
            number, f"Segment_{number}", code("91723000", "SCT", "Anatomy"), kind, "MANUAL"
        )
        for number, kind in ((1, code("34402009", "SCT", "A")), (2, code("41216001", "SCT", "B")))
    ]
    pixels = np.stack([other, gland.array], -1).astype(np.uint8)
    pixels = 0.1 + 0.7 * pixels if kind == "FRACTIONAL" else pixels
    images = series_datasets(noise(grid))
    identity = ("1.2.2", 1, "1.2.1", 1, "Maker", "Model", "1", "1")
    highdicom.seg.Segmentation(images, pixels, kind, descriptions, *identity).save_as(folder / "S")
    return folder / "S", gland


@pytest.mark.parametrize("kind", ["BINARY", "FRACTIONAL", "LABELMAP"])
def test_segs_written_by_highdicom(tmp_path, kind):
    path, gland = highdicom_seg(tmp_path, kind)
    for name in None, "segment_2", "2":
        found = read_mask(path, structure=name, like=gland.grid)
        assert np.array_equal(found.array, gland.array)
    assert read_mask(path).volume_ml == pytest.approx(gland.volume_ml)
    with pytest.raises(InputError, match="another frame of reference"):
        read_mask(path, frame_of_reference="1.2.4")


def test_files_cut_anywhere_are_refused(tmp_path):
    for path in rtstruct(tmp_path, {"A": cylinder(9)}), highdicom_seg(tmp_path)[0]:
        whole = path.read_bytes()
        for size in np.linspace(150, len(whole) - 9, 12).astype(int):
            path.write_bytes(whole[:size])
            with pytest.raises(InputError, match="cut short"):
                read_mask(path)


@pytest.mark.parametrize(("name", "theirs"), [("bladder", 116.8), ("ptv", 48.6), ("rectum", 30.3)])
def test_eclipse_volumes(data, name, theirs):
    mask = read_mask(data / "formats" / "eclipse-phantom" / "rtstruct.dcm", structure=name)
    assert mask.volume_ml == pytest.approx(theirs, rel=0.02)


@pytest.mark.parametrize(
    ("seg", "labels"),
    [
        ("liver.dcm", ["liver_seg.nrrd"]),
        ("23x38x3/seg/label.seg", ["23x38x3/nrrd/label.nrrd"]),
        ("24x38x3/seg/label.seg", ["24x38x3/nrrd/label.nrrd"]),
        ("sparse-labelmap-noppv.dcm", ["sparse_labelmap_noppv_seg.nrrd"]),
        ("sparse-labelmap-ppv5.dcm", ["sparse_labelmap_ppv5_seg.nrrd"]),
        ("partial_overlaps.dcm", [f"partial_overlaps-{n}.nrrd" for n in (1, 2, 3)]),
    ],
)
def test_dcmqi_segs_give_their_label_maps_exactly(data, seg, labels):
    folder = data / "formats" / "dcmqi-seg"
    maps = [from_itk(sitk.ReadImage(folder / name), name) for name in labels]
    found = read_structures(folder / seg)
    masks = [each.voxels(found.grid) for each in found]
    assert all(mask.grid.matches(maps[0].grid) for mask in masks)
    # dcmqi fills the frames that were left out with the padding value.
    background = {0, found.header.get("PixelPaddingValue")}
    expected = [each.array == n for each in maps for n in {*np.unique(each.array)} - background]
    assert sorted(m.array.tobytes() for m in masks) == sorted(e.tobytes() for e in expected)


def changed(path, change):
    dataset = pydicom.dcmread(path)
    change(dataset)
    dataset.save_as(path)
    return path


def test_two_rois_with_one_number_are_refused(tmp_path):
    def share(dataset):
        for roi, drawn in zip(dataset[0x30060020], dataset.ROIContourSequence, strict=True):
            roi.ROINumber = drawn.ReferencedROINumber = 2

    path = changed(rtstruct(tmp_path, {"Prostate": cylinder(20), "Rectum": cylinder(9)}), share)
    with pytest.raises(InputError, match="'Prostate' and 'Rectum' the same ROI number"):
        read_mask(path)


def test_two_rois_with_one_name_are_chosen_by_number(tmp_path):
    path = rtstruct(tmp_path, {"Lesion": cylinder(5), "Other": cylinder(9)})
    changed(path, lambda dataset: setattr(dataset[0x30060020][1], "ROIName", "Lesion"))
    assert read_mask(path, structure=8).volume_ml == cylinder_ml(9)
    with pytest.raises(InputError, match="more than one"):
        read_mask(path, structure="Lesion")


def test_contours_of_no_roi_or_in_two_items_are_kept(tmp_path):
    def renumber(dataset):
        del dataset.StructureSetROISequence[1:]
        dataset.ROIContourSequence[1].ReferencedROINumber = 7

    drawn = {"A": cylinder(9), "B": cylinder(9, (15, 20)), "C": cylinder(5)}
    found = read_structures(changed(rtstruct(tmp_path, drawn), renumber))
    assert found.names == ["A", "ROI 9"]
    assert [each.volume_ml for each in found] == [cylinder_ml(9, 25), cylinder_ml(5)]


@pytest.mark.parametrize("kind", ["INTERPOLATED_PLANAR", "closed_planar", ""])
def test_contours_of_a_vendors_own_type_count(tmp_path, kind):
    def retype(dataset):
        for contour in dataset.ROIContourSequence[0].ContourSequence[:2]:
            contour["ContourGeometricType"] = pydicom.DataElement(
                0x30060042, "CS", kind, validation_mode=0
            )

    found = read_structures(changed(rtstruct(tmp_path, {"A": cylinder(9)}), retype))
    assert found[0].volume_ml == cylinder_ml(9)
    assert len(found.notes) == (kind != "closed_planar")


def test_what_is_cut_off_or_left_out_is_said(tmp_path):
    drawn = {
        "A": cylinder(9, range(15, 40, 5)),
        "B": [*cylinder(9, range(0, 25, 5)), circle(5, 0)[:, ::-1]],
    }
    result = placed(read_structures(rtstruct(tmp_path, drawn)), GRID)
    assert result.losses == pytest.approx([0.4, 1 / 6])
    assert "A: 40% of it" in result.notes[0] and "B: left out 1 contours" in result.notes[1]


def seg_on_slices(folder, slices, spacing=3.0, size=(31, 27)):
    """A binary SEG by highdicom that states a thickness of 3 mm and no spacing."""
    grid = tilted_grid((12, *size), (spacing, 2, 2), pitch=12)
    mask = noise(grid).array > 2000
    mask[np.setdiff1d(range(12), slices)] = False
    code = highdicom.sr.CodedConcept("85756007", "SCT", "Tissue")
    description = highdicom.seg.SegmentDescription(1, "A", code, code, "MANUAL")
    identity = ("1.2.2", 1, "1.2.1", 1, "Maker", "Model", "1", "1")
    images = series_datasets(noise(grid))
    seg = highdicom.seg.Segmentation(images, mask, "BINARY", [description], *identity)
    measures = seg.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0]
    measures.pop("SpacingBetweenSlices", None)
    measures.SliceThickness = 3
    seg.save_as(folder / "S")
    return folder / "S", Volume(mask, grid)


@pytest.mark.parametrize("slices", [[2, 5], [1, 3, 5, 7, 9], [0, 4, 6], [4]])
@pytest.mark.parametrize("spacing", [3.0, 3.6])
def test_sparse_frames_stay_on_their_own_slices(tmp_path, slices, spacing):
    path, mask = seg_on_slices(tmp_path, slices, spacing)
    assert np.array_equal(read_mask(path, mask.grid), mask)
    if spacing == 3 and len(slices) < 4:
        assert read_mask(path).volume_ml == pytest.approx(mask.volume_ml)


@pytest.mark.parametrize("unit", [1, 2, 64])
def test_frames_that_are_padded_are_read_or_refused(tmp_path, unit):
    path, mask = seg_on_slices(tmp_path, range(12))

    def pad(dataset):
        frames = [np.packbits(each, bitorder="little").tobytes() for each in dataset.pixel_array]
        dataset.PixelData = b"".join(each + bytes(-len(each) % unit) for each in frames)

    if unit > 2:
        with pytest.raises(InputError, match="more pixel data"):
            read_mask(changed(path, pad))
    else:
        assert np.array_equal(read_mask(changed(path, pad), mask.grid), mask)
