import itertools
import json
import shutil

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
import trimesh
from dicom_phantoms import CT, ellipsoid, noise, tilted_grid, write_series, write_study

from glandfit import InputError, Structure, fit_shape, read_scan, read_structures
from glandfit.io.dicom.study import read_series
from glandfit.io.images import encode_image
from glandfit.io.read import read_mask
from glandfit.measures.overlap import dice
from glandfit.pipeline.convert import convert

GLAND = ellipsoid(tilted_grid(pitch=12))
FORMATS = (".nii.gz", ".stl", ".dcm", ".seg.dcm")


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    write_series(folder / "scan", noise(GLAND.grid))
    (folder / "scan.nii.gz").write_bytes(encode_image(noise(GLAND.grid)))
    for suffix in FORMATS:
        convert(GLAND, folder / f"gland{suffix}", like=folder / "scan", name="gland")
    return folder


@pytest.mark.parametrize(
    ("first", "second"),
    [
        *itertools.product(FORMATS, FORMATS),
        (".dcm", ".vtk"),
        (".stl", ".vtp"),
        (".dcm", ".ply"),
        (".stl", ".obj"),
        (".dcm", ".nrrd"),
    ],
)
def test_any_format_to_any(inputs, tmp_path, first, second):
    done = convert(inputs / f"gland{first}", tmp_path / f"out{second}", like=inputs / "scan")
    mask = read_mask(done.path, GLAND.grid)
    meshed = {first, second} & {".stl", ".ply", ".obj", ".vtk", ".vtp"}
    assert dice(mask.array, GLAND.array) >= (0.98 if meshed else 1)
    assert done.volumes_ml == {"gland": pytest.approx(GLAND.volume_ml, rel=0.02)}


@pytest.mark.parametrize("suffix", FORMATS[1:])
def test_without_a_scan_the_gland_stays_where_it_is(inputs, tmp_path, suffix):
    mask = read_mask(convert(inputs / f"gland{suffix}", tmp_path / "out.nii.gz").path)
    assert mask.volume_ml == pytest.approx(GLAND.volume_ml, rel=0.02)
    assert mask.centroid == pytest.approx(GLAND.centroid, abs=0.2)


@pytest.mark.parametrize(
    ("dest", "options", "modality", "name"),
    [
        ("segments.dcm", [], "RTSTRUCT", "gland"),
        ("seg_rtstruct.DCM", ["--name", "Gland"], "RTSTRUCT", "Gland"),
        ("seg.dcm", ["--structure", "1", "--name", "CTV"], "SEG", "CTV"),
        ("anything", ["--to", "SEG"], "SEG", "gland"),
    ],
)
def test_the_command_names_the_format_and_the_structure(
    cli, inputs, tmp_path, dest, options, modality, name
):
    source, scan = inputs / "gland.nii.gz", inputs / "scan"
    result = cli("convert", source, tmp_path / dest, "--like", scan, "--json", *options)
    assert list(json.loads(result.stdout)["volumes_ml"]) == [name]
    assert pydicom.dcmread(tmp_path / dest).Modality == modality
    assert read_structures(tmp_path / dest)[0].name == name


def test_a_whole_set_is_kept_on_the_series_that_it_was_drawn_on(tmp_path):
    study = write_study(tmp_path / "study", noise(tilted_grid()))
    series = read_series(write_series(study, noise(GLAND.grid), 20, **CT), "20")
    masks = {"Prostate": GLAND, "PTV": ellipsoid(GLAND.grid, (24, 19, 17))}
    convert(
        [Structure(*each) for each in masks.items()], tmp_path / "rs.dcm", like=study, series=20
    )
    done = convert(tmp_path / "rs.dcm", tmp_path / "seg.dcm", like=study)
    assert read_structures(done.path).series_uid == series.uid
    for name, mask in masks.items():
        assert np.array_equal(read_mask(done.path, structure=name).array, mask.array)


def test_refusals_write_nothing(cli, inputs, tmp_path):
    other = write_series(tmp_path / "other", noise(GLAND.grid), patient="P002")
    mask, out = inputs / "gland.nii.gz", tmp_path / "out"
    for words, message in [
        ((mask, out / "a.dcm"), "--like"),
        ((mask, out / "a.dcm", "--like", inputs / "scan.nii.gz"), "is not DICOM"),
        ((mask, out / "a.png"), "does not name a format"),
        ((mask, mask), "is the input"),
        ((mask, inputs / "scan.nii.gz"), "already exists"),
        ((inputs / "gland.dcm", out / "a.nii", "--like", other), "another frame of reference"),
    ]:
        result = cli("convert", *words)
        assert result.exit_code == 2
        assert message in result.stderr
    assert not out.exists()


@pytest.mark.parametrize(
    ("stem", "code"), [("GTV_1", "228791009"), ("femur_left", "71341001"), ("mask", "85756007")]
)
def test_a_nameless_mask_goes_by_its_stem_whatever_its_size(inputs, tmp_path, stem, code):
    (path := tmp_path / f"{stem}.nii.gz").write_bytes(encode_image(GLAND))
    convert(path, tmp_path / "out.seg.dcm", like=inputs / "scan")
    (segment,) = pydicom.dcmread(tmp_path / "out.seg.dcm").SegmentSequence
    assert (segment.SegmentLabel, segment.SegmentAlgorithmType) == (stem, "MANUAL")
    assert segment.SegmentedPropertyTypeCodeSequence[0].CodeValue == code


CORE = ellipsoid(GLAND.grid, (9, 8, 8))
ZONES = GLAND.with_array(GLAND.array * np.uint8(1) + CORE.array)


@pytest.fixture
def gathered(inputs, tmp_path, cli):
    for name, volume in {"zones": ZONES, "spot": CORE, "prostate": GLAND}.items():
        (tmp_path / f"{name}.nii.gz").write_bytes(encode_image(volume))
    (tmp_path / "marks.csv").write_text("label,r,a,s\nApex,1,2,3\nBase,4,5,6\n")
    files = [
        tmp_path / name for name in ("zones.nii.gz", "spot.nii.gz", "prostate.nii.gz", "marks.csv")
    ]
    words = ("convert", *files, tmp_path / "all.dcm", "--like", inputs / "scan")
    assert "labels are 1, 2" in cli(*words).stderr
    assert cli(*words, "--labels", "1=PZ,2=TZ").exit_code == 0
    return tmp_path / "all.dcm"


def test_files_are_gathered_and_split_again(gathered, inputs, tmp_path):
    assert read_structures(gathered).names == ["PZ", "TZ", "spot", "prostate", "Apex", "Base"]
    done = convert(gathered, f"{tmp_path}/parts/", like=inputs / "scan")
    assert sorted(each.name for each in done.path.glob("*.gz")) == [
        f"{name}.nii.gz" for name in ("PZ", "TZ", "prostate", "spot")
    ]
    assert np.array_equal(read_mask(done.path / "spot.nii.gz"), CORE)
    assert [note[:13] for note in done.notes[1:]] == ["Left out Apex", "Left out Base"]


@pytest.mark.parametrize("suffix", [".csv", ".fcsv", ".mrk.json"])
def test_points_keep_their_names_and_places(gathered, tmp_path, suffix):
    (points,) = read_structures(convert(gathered, tmp_path / f"out{suffix}").path)
    assert points.point_names == ("Apex", "Base")
    assert points.points.tolist() == [[-1, -2, 3], [-4, -5, 6]]


def test_one_mask_is_the_prostate_and_says_what_it_left_out(gathered, inputs, tmp_path):
    done = convert(gathered, tmp_path / "a.nii.gz", like=inputs / "scan")
    assert np.array_equal(read_mask(done.path), GLAND)
    assert "left out PZ, TZ, spot, Apex, Base" in done.notes[-1]
    with pytest.raises(InputError, match="'spot' overlaps 'TZ'"):
        convert(gathered, tmp_path / "b.nii.gz", like=inputs / "scan", everything=True)
    with pytest.raises(InputError, match="A mesh holds one structure"):
        convert(gathered, tmp_path / "b.stl", structure=["PZ", "TZ"])


def test_a_repeated_option_is_both_or_refused(gathered, inputs, tmp_path, cli):
    twice = ("--structure", "pz", "--structure", "2")
    assert (
        cli("convert", gathered, tmp_path / "z.nrrd", "--like", inputs / "scan", *twice).exit_code
        == 0
    )
    assert np.array_equal(read_structures(tmp_path / "z.nrrd").header, ZONES)
    for words in ("evaluate", gathered, gathered), ("shape", "fit", gathered, "-o", tmp_path / "o"):
        run = cli(*words, *twice)
        assert run.exit_code == 2 and "--structure is given more than once" in run.stderr


def test_a_series_of_a_study_becomes_an_image(tmp_path):
    scan = noise(GLAND.grid)
    study = write_study(tmp_path / "study", scan)
    image = read_scan(convert(study, tmp_path / "t2.nii.gz").path).volume
    assert image.grid.matches(scan.grid) and np.array_equal(image, scan)
    write_series(study, noise(GLAND.grid, 1), 20, **CT)
    image = read_scan(convert(study, tmp_path / "ct.mha", series=20).path).volume
    assert np.array_equal(image, read_series(study, "20").volume)


def test_a_medial_model_becomes_a_mesh_or_a_mask(inputs, tmp_path):
    fit_shape(GLAND).save(tmp_path / "fit")
    for suffix in ".vtp", ".nii.gz":
        done = convert(
            tmp_path / "fit" / "medial.json", tmp_path / f"a{suffix}", like=inputs / "scan"
        )
        assert dice(read_mask(done.path, GLAND.grid), GLAND) > 0.94


def test_slicers_own_file_keeps_its_segments(data, tmp_path):
    source = data / "formats" / "slicer-seg-nrrd" / "SegmentationOverlapping.seg.nrrd"
    before, after = (
        sitk.ReadImage(each) for each in (source, convert(source, tmp_path / "a.seg.nrrd").path)
    )
    for key in before.GetMetaDataKeys():
        if key.endswith(("_ID", "_Name", "_Tags")):
            assert after.GetMetaData(key) == before.GetMetaData(key)
        elif key.endswith("_Color"):
            colours = [np.array(each.GetMetaData(key).split(), float) for each in (before, after)]
            assert colours[0] == pytest.approx(colours[1], abs=0.002)
    assert np.array_equal(sitk.GetArrayViewFromImage(before), sitk.GetArrayViewFromImage(after))


def test_a_folder_keeps_earlier_files_and_can_be_gathered(inputs, tmp_path):
    for name, mask in ("Prostate", GLAND), ("Lesion", CORE):
        convert(mask, tmp_path / "parts", name=name)
    done = convert(tmp_path / "parts", tmp_path / "both.dcm", like=inputs / "scan")
    assert list(done.volumes_ml) == ["Lesion", "Prostate"]


def test_a_new_name_drops_the_old_code(inputs, tmp_path):
    done = convert(inputs / "gland.seg.dcm", tmp_path / "a.seg.dcm", like=inputs / "scan", name="X")
    assert read_structures(done.path)[0].kind is None


def test_gathering_with_no_scan_keeps_the_finest_voxels(tmp_path):
    coarse = ellipsoid(tilted_grid((9, 30, 30), (6, 4, 4)))
    done = convert([Structure("A", coarse), Structure("B", CORE)], tmp_path / "a.seg.nrrd")
    assert np.array_equal(read_mask(done.path, CORE.grid, "B"), CORE)


@pytest.mark.parametrize("suffix", [".obj", ".stl"])
def test_a_mesh_of_several_objects_is_refused(tmp_path, suffix):
    balls = [trimesh.creation.icosphere(1, 9).apply_translation((x, 0, 0)) for x in (0, 15)]
    texts = [trimesh.Scene({"Prostate": balls[0], "SV": balls[1]}).export(file_type="obj")]
    if suffix == ".stl":
        parts = zip(
            ("Prostate", "SV"), map(trimesh.exchange.stl.export_stl_ascii, balls), strict=True
        )
        texts = [f"solid {name}\n" + text.partition("\n")[2] for name, text in parts]
    (tmp_path / f"a{suffix}").write_text("\n".join(texts))
    with pytest.raises(InputError, match=r"several objects \(Prostate, SV\)"):
        read_mask(tmp_path / f"a{suffix}")


def test_a_sheet_of_one_voxel_survives_a_mesh(tmp_path):
    sheet = GLAND.with_array(GLAND.array & (np.arange(GLAND.grid.shape[2]) == 28))
    assert dice(read_mask(convert(sheet, tmp_path / "a.stl").path, sheet.grid), sheet) > 0.9


@pytest.mark.parametrize(
    "form", [{"mask": GLAND.array}, {"mask": ZONES}, {"points": [1, 2]}, {"colour": (1.0, 0.5, 0)}]
)
def test_a_structure_refuses_what_it_cannot_hold(form):
    with pytest.raises(InputError, match="'A'"):
        Structure("A", **form)


@pytest.mark.parametrize("suffix", [".nii.gz", ".dcm"])
def test_a_seg_in_a_zip_is_put_on_its_scan(inputs, tmp_path, suffix):
    archive = shutil.make_archive(tmp_path / "seg", "zip", inputs, "gland.seg.dcm")
    done = convert(archive, tmp_path / f"a{suffix}", like=inputs / "scan")
    assert np.array_equal(read_mask(done.path, GLAND.grid), GLAND)
