"""Which series of a study is the axial T2."""

import pytest
from dicom_phantoms import (
    ADC,
    CT,
    SAGITTAL,
    T1,
    enhanced,
    noise,
    save,
    series_datasets,
    write_series,
)
from pydicom import Dataset

from glandfit.errors import InputError
from glandfit.geometry import Grid
from glandfit.io.dicom.study import choose_series, read_series

AXIAL = noise(Grid.around([0, 0, 0], (3, 4, 4), (3, 0.6, 0.6)))
SIDEWAYS = noise(Grid.around([0, 0, 0], (3, 4, 4), (3, 0.6, 0.6), SAGITTAL))
UNSTATED = {"SeriesDescription": None, "EchoTime": None, "RepetitionTime": None}


def described(description, **attributes):
    return {"SeriesDescription": description, **attributes}


@pytest.mark.parametrize(
    "attributes",
    [
        described("T2W_TSE_AX", DiffusionBValue=0.0, ImageType=["ORIGINAL", "PRIMARY", "M_SE"]),
        described("Ax T2 FRFSE", ImageType=["ORIGINAL", "PRIMARY", "OTHER"], EchoTime=120),
        described("AX OBL PROPELLER", ScanningSequence="RM"),
        described("t2_spc_rst_tra_p2", MRAcquisitionType="3D", RepetitionTime=1500),
        described("Prostata quer"),
        described("T2 sag"),
        described(None),
        UNSTATED | described("AXT2"),
        UNSTATED,
    ],
    ids=lambda each: str(each["SeriesDescription"]),
)
def test_the_axial_t2_is_found_whatever_it_is_called(tmp_path, attributes):
    write_series(tmp_path, AXIAL, 2, **attributes)
    write_series(tmp_path, SIDEWAYS, 3, **described("t2_tse_tra"))
    write_series(tmp_path, AXIAL, 4, **ADC | described(None))
    write_series(tmp_path, AXIAL, 5, **T1 | described(None))
    assert choose_series(tmp_path).number == 2


@pytest.mark.parametrize(
    ("volume", "attributes"),
    [
        (SIDEWAYS, {}),
        (AXIAL, CT),
        (AXIAL, ADC),
        (AXIAL, described("T2 AX", EchoTime=11, RepetitionTime=600)),
        (AXIAL, described("sDWI_b1400", EchoTime=70)),
        (AXIAL, described(None, DiffusionBValue=800.0)),
        (AXIAL, described("t2_haste_localizer")),
        (AXIAL, described("T2 map")),
        (AXIAL, UNSTATED | described("Ax T1 FSE")),
    ],
)
def test_nothing_else_is_taken_for_it_unless_asked(tmp_path, volume, attributes):
    write_series(tmp_path, volume, **attributes)
    with pytest.raises(InputError, match=r"no axial T2(.|\n)*--series(.|\n)*series 4"):
        read_series(tmp_path)
    assert not read_series(tmp_path, "4").may_be_axial_t2
    assert read_series(tmp_path, any_series=True).number == 4


@pytest.mark.parametrize(
    ("attributes", "why"),
    [
        (described("Ax T2 FS"), "fat suppressed"),
        ({"ScanOptions": "FS"}, "fat suppressed"),
        ({"SliceThickness": 6}, "wide or coarse"),
        ({"PixelSpacing": [90, 90]}, "wide or coarse"),
        (described("t2_haste_tra"), "single shot"),
        ({"ImageType": ["DERIVED", "SECONDARY", "MPR"]}, "reformatted"),
        ({"MRAcquisitionType": "3D"}, "a 3d acquisition"),
        (described("t2_tse_tra_ND"), "not corrected"),
        ({"ImageType": ["DERIVED", "PRIMARY"]}, "derived"),
        (described("t1_tse_tra"), "described as something else"),
        (UNSTATED, "of unknown weighting"),
    ],
)
def test_a_poorer_t2_is_passed_over_even_if_later(tmp_path, attributes, why):
    write_series(tmp_path, AXIAL, 4)
    choice = choose_series(write_series(tmp_path, AXIAL, 9, **attributes))
    assert choice.number == 4
    assert f"which is {why}" in choice.notes[1]


def test_of_a_repeat_the_later_by_the_clock_is_taken(tmp_path):
    write_series(tmp_path, AXIAL, 4, SeriesTime="113000")
    choice = choose_series(write_series(tmp_path, AXIAL, 9))
    assert choice.number == 4
    assert "repeated: took the later one, not series 9" in choice.notes[1]


def test_of_two_echoes_the_t2_is_read(tmp_path):
    save(series_datasets(noise(AXIAL.grid, 1), EchoTime=12), tmp_path)
    assert (read_series(write_series(tmp_path, AXIAL)).volume.array == AXIAL.array).all()


def test_two_visits_are_no_clear_choice(tmp_path):
    write_series(tmp_path, AXIAL, 4)
    write_series(tmp_path, AXIAL, 5, StudyInstanceUID="1.2.3", StudyDate="20200101")
    with pytest.raises(InputError, match=r"no clear choice(.|\n)*series 4(.|\n)*series 5"):
        read_series(tmp_path)


def test_mixed_patients_are_listed_without_their_names(tmp_path):
    write_series(tmp_path / "a", AXIAL, patient="Smith")
    wanted = read_series(write_series(tmp_path / "b", AXIAL, patient="Jones")).uid
    with pytest.raises(InputError, match="more than one patient") as refusal:
        read_series(tmp_path)
    assert wanted in str(refusal.value)
    assert "jones" not in str(refusal.value).lower()
    with pytest.raises(InputError, match="2 series that match"):
        read_series(tmp_path, "4")
    assert read_series(tmp_path, wanted).patient_id == "Jones"


def test_a_series_is_asked_for_by_number_or_description(tmp_path):
    write_series(write_series(tmp_path, AXIAL, 4), AXIAL, 7, **ADC)
    for wanted in ("7", "EP2D_diff_tra_adc", "adc"):
        assert choose_series(tmp_path, wanted).number == 7
    with pytest.raises(InputError, match=r"no series '2'(.|\n)*series 7"):
        choose_series(tmp_path, "2")


DIXON = {
    "Siemens": [
        {"ImageType": ["DERIVED", "PRIMARY", "DIXON", code], "ScanOptions": "FS"}
        for code in ("IN_PHASE", "OUT_PHASE", "FAT", "WATER")
    ],
    "Philips": [{"ImageType": ["DERIVED", "PRIMARY", c, c]} for c in ("IP", "OP", "F", "W")],
    "suffixes": [described(f"t2_tse_dixon_tra_{each}") for each in ("in", "opp", "F", "W")],
    "prefixes": [
        described(f"{each}: Ax T2 IDEAL") for each in ("InPhase", "OutPhase", "FAT", "WATER")
    ],
}


@pytest.mark.parametrize("style", DIXON)
@pytest.mark.parametrize("numbers", [(4, 5, 6, 7), (7, 6, 5, 4), (4, 4, 4, 4)])
def test_of_a_dixon_t2_the_in_phase_image_is_read(tmp_path, style, numbers):
    for seed, (attributes, number) in enumerate(zip(DIXON[style], numbers, strict=True)):
        save(series_datasets(noise(AXIAL.grid, seed), number, **attributes), tmp_path, f"{-seed}")
    for series in (read_series(tmp_path), read_series(tmp_path, str(numbers[0]))):
        assert (series.volume.array == AXIAL.array).all()
        assert "Dixon in-phase" in series.notes[0]
        assert "repeated" not in str(series.notes)
    assert choose_series(write_series(tmp_path, AXIAL, 2)).number == 2


def test_a_phase_image_in_the_same_series_is_left_out(tmp_path):
    save(series_datasets(noise(AXIAL.grid, 1), ImageType=["ORIGINAL", "PRIMARY", "P"]), tmp_path)
    assert (read_series(write_series(tmp_path, AXIAL)).volume.array == AXIAL.array).all()


@pytest.mark.parametrize("top_level", [True, False])
@pytest.mark.parametrize(
    "attributes",
    [
        {"SpectrallySelectedSuppression": "FAT"},
        {"InversionRecovery": "YES"},
        {"SpectrallySelectedExcitation": "WATER"},
    ],
)
def test_a_later_enhanced_t2_without_fat_is_passed_over(tmp_path, attributes, top_level):
    plain, later = (enhanced(series_datasets(AXIAL, number)) for number in (4, 9))
    plain.SpectrallySelectedSuppression = "NONE"
    later.SharedFunctionalGroupsSequence[0].MRModifierSequence = [modifier := Dataset()]
    (later if top_level else modifier).update(attributes)
    choice = choose_series(save([plain, later], tmp_path))
    assert choice.number == 4
    assert "fat suppressed" in choice.notes[1]


@pytest.mark.parametrize("padding", [0, 10_000, 100_000])
def test_a_series_that_refers_to_another_is_not_taken_for_it(tmp_path, padding):
    t2 = read_series(write_series(tmp_path, AXIAL, 4))
    maps = series_datasets(AXIAL, 7, **ADC)
    for each in maps:
        each.RelatedSeriesSequence = [related := Dataset()]
        related.SeriesInstanceUID, related.StudyID = t2.uid, "1"
        each.private_block(0x19, "VENDOR", create=True).add_new(1, "OB", bytes(padding))
    assert choose_series(save(maps, tmp_path, "Z"), "7").slices == 3


def test_a_sideways_scout_does_not_speak_for_its_series(tmp_path):
    scout = series_datasets(SIDEWAYS, **T1 | described("Prostata"))[:1]
    write_series(save(scout, tmp_path, "A"), AXIAL, **described("Prostata"))
    assert choose_series(tmp_path).slices == 3
