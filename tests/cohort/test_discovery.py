import pytest
from dicom_phantoms import noise, tilted_grid, write_series

from glandfit.cohort.discovery import check_distinct, read_cohort
from glandfit.errors import InputError


def tree(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("-")
    return folder


def listed(source, need="pairs"):
    root = source if source.is_dir() else source.parent
    return [
        (
            case.name,
            *(path and path.relative_to(root).as_posix() for path in (case.image, case.mask)),
        )
        for case in read_cohort(source, need)
    ]


def test_promise12_naming(tmp_path):
    tree(tmp_path, "Case00.mhd", "Case00.raw", "Case00_segmentation.mhd", "._Case00.mhd", "a.txt")
    assert listed(tmp_path) == [("Case00", "Case00.mhd", "Case00_segmentation.mhd")]
    assert listed(tmp_path, "masks") == [("Case00", None, "Case00_segmentation.mhd")]
    tree(tmp_path, "Case01.NII.GZ")
    assert [name for name, *_ in listed(tmp_path, "scans")] == ["Case00", "Case01"]
    with pytest.raises(InputError, match="Case01 has no mask"):
        read_cohort(tmp_path)


def test_nnunet_takes_the_t2_channel(tmp_path):
    tree(tmp_path, "imagesTr/p_1_0000.nii.gz", "imagesTr/p_1_0001.nii.gz", "labelsTr/p_1.nii.gz")
    (tmp_path / "dataset.json").write_text('{"channel_names": {"0": "ADC", "1": "T2w"}}')
    assert listed(tmp_path) == [("p_1", "imagesTr/p_1_0001.nii.gz", "labelsTr/p_1.nii.gz")]


def test_folders_of_images_and_masks(tmp_path):
    tree(tmp_path, "Images/a.nrrd", "Masks/a.nii.gz")
    assert listed(tmp_path) == [("a", "Images/a.nrrd", "Masks/a.nii.gz")]


def test_patient_folders(tmp_path):
    tree(tmp_path, "a/t2.nii", "a/mask.nii", "b/series/1.dcm", "b/series/2.dcm", "c/IM1", "d.zip")
    assert sorted(listed(tmp_path, "scans")) == [
        ("a", "a/t2.nii", "a/mask.nii"),
        ("b", "b", None),
        ("c", "c", None),
        ("d", "d.zip", None),
    ]


def test_a_manifest_from_a_spreadsheet(tmp_path):
    text = (
        "\ufeffStudy A;;\n\nCase;Image;Mask;Site\n007; s\\é.nii ;m.nii;X\n;t.nii.gz;n.nii;Y\n;;;\n"
    )
    (tmp_path / "cases.csv").write_text(text, encoding="utf-8")
    assert listed(tmp_path / "cases.csv") == [
        ("007", "s/é.nii", "m.nii"),
        ("t", "t.nii.gz", "n.nii"),
    ]
    assert read_cohort(tmp_path / "cases.csv")[1].columns["site"] == "Y"


def test_a_scan_listed_twice_is_refused(tmp_path):
    (tmp_path / "cases.csv").write_text("case,image,mask\na,s.nii,m.nii\nb,s.nii,n.nii\n")
    with pytest.raises(InputError, match="2 cases have the scan"):
        check_distinct(read_cohort(tmp_path / "cases.csv"), "cases.csv")


def test_nothing_is_refused(tmp_path):
    with pytest.raises(InputError, match="holds no scans"):
        read_cohort(tmp_path, "scans")


def test_a_value_has_one_spelling(tmp_path):
    (tmp_path / "cases.csv").write_text("mask,site,fold\na.nii,UCL,1\nb.nii,ucl,1.0\nc.nii,HK,10\n")
    cases = read_cohort(tmp_path / "cases.csv", "masks")
    assert [(case.columns["site"], case.columns["fold"]) for case in cases] == [
        ("UCL", "1"),
        ("UCL", "1"),
        ("HK", "10"),
    ]


def test_nnunet_s_folder_of_test_images(tmp_path):
    tree(tmp_path, "imagesTs/p_0000.nii.gz", "imagesTs/p_0001.nii.gz")
    (tmp_path / "dataset.json").write_text('{"channel_names": {"0": "ADC", "1": "T2"}}')
    assert listed(tmp_path / "imagesTs", "scans") == [("p", "p_0001.nii.gz", None)]


def test_a_patient_s_other_contrasts_are_no_cases(tmp_path):
    tree(tmp_path, *(f"a/{name}.nii" for name in ("t2", "t2_sag", "ADC", "dwi_b800", "mask")))
    assert listed(tmp_path) == [("a", "a/t2.nii", "a/mask.nii")]


def test_a_batch_s_output_is_read_by_its_summary(tmp_path):
    tree(tmp_path, "index.html", "a_1-9f/mask.nii.gz", "stale/mask.nii.gz", "b/result.json")
    (tmp_path / "summary.csv").write_text("case,verdict,folder\na/1,review,a_1-9f\nb,fail,b\n")
    assert listed(tmp_path, "masks") == [("a/1", None, "a_1-9f/mask.nii.gz")]
    with pytest.raises(InputError, match="has not finished"):
        read_cohort(tree(tmp_path, "unfinished.txt"), "masks")


def test_a_list_of_files_is_no_cohort(tmp_path):
    with pytest.raises(InputError, match="List the files in a CSV"):
        read_cohort([tmp_path])


def others(source, need="scans"):
    (case,) = read_cohort(source, need)
    return {key: [path.name for path in paths] for key, paths in case.others.items()}


@pytest.mark.parametrize(
    ("names", "mask"),
    [
        (["prostate.nii.gz"], "a/prostate.nii.gz"),
        (["adc.nii.gz"], None),
        (["reader1.nii.gz"], None),
        (["ADC.nrrd", "lesion_mask.nii", "lesion2.nii", "gland.stl", "mask.mha"], "a/mask.mha"),
    ],
)
@pytest.mark.parametrize("below", ["", "DICOM/4"])
def test_beside_dicom_an_image_file_is_not_the_scan(tmp_path, names, mask, below):
    write_series(tree(tmp_path / "a", *names) / below, noise(tilted_grid((3, 4, 4))))
    assert listed(tmp_path, "scans") == [("a", "a", mask)]
    assert listed(tmp_path) == [("a", "a", mask or "a")]


@pytest.mark.parametrize(
    "form",
    ["p1/t2.nii p1/{}.nii", "p1.nii p1_{}.nii", "p1_t2w.nii p1_{}.nii", "p1/x.nii p1/{}.nii"],
)
def test_a_case_s_further_files_are_known_by_their_names(tmp_path, form):
    scan, other = form.split()
    tree(tmp_path, scan, *map(other.format, ("prostate", "lesion_mask", "PZ", "adc")))
    assert [each[1:] for each in listed(tmp_path)] == [(scan, other.format("prostate"))]
    assert [each[2] for each in listed(tmp_path, "masks")] == [other.format("prostate")]
    assert set(others(tmp_path)) == {"lesion", "pz", "adc"}
    assert len(read_cohort(tmp_path)[0].structure_files) == 3


def test_scans_that_are_named_for_the_prostate_stay_scans(tmp_path):
    tree(tmp_path, "prostate_00.nii", "site/prostate_01.nii", "site/prostate_02.nii")
    tree(tmp_path, "group/cancer_01.nii", "group/cancer_02.nii")
    assert len(listed(tmp_path, "scans")) == 5


def test_a_manifest_s_columns_of_files(tmp_path):
    text = "image,mask,Lesion,ADC,Born\nt.nii,g.nii | z.nii,a.nii|A.nii,d/adc,1/2/1950\n"
    (tree(tmp_path, "d/adc/1") / "cases.csv").write_text(text)
    found = others(tmp_path / "cases.csv")
    assert found == {"lesion": ["a.nii", "A.nii"], "adc": ["adc"], "add": ["z.nii"]}


def test_only_a_batch_s_accepted_cases_are_pairs(tmp_path):
    tree(tmp_path, "index.html")
    (tmp_path / "summary.csv").write_text("case,verdict,folder,site\na,pass,a,X\nb,pass,b,Y\n")
    with pytest.raises(InputError, match="accepted yet"):
        read_cohort(tmp_path)
    (tmp_path / "accepted.csv").write_text("case,image,mask\nb,t2.nii,b/mask.nii.gz\n")
    assert listed(tmp_path) == [("b", "t2.nii", "b/mask.nii.gz")]
    assert read_cohort(tmp_path)[0].columns["site"] == "Y"
