"""`train` and `crossvalidate`, on a small cohort drawn from the shipped appearance model."""

import csv
import json

import pytest
from dicom_phantoms import write_series
from phantoms import ellipsoid, saved

import glandfit
from glandfit.appearance import synthesise
from glandfit.cohort import crossvalidate
from glandfit.cohort.discovery import read_cohort
from glandfit.cohort.labelling import read_labelled
from glandfit.measures.overlap import dice
from glandfit.pipeline.models import Models
from glandfit.pipeline.train import Recipe, _network, train_models


def drawn(seed):
    return synthesise(glandfit.load_models().appearance, seed)


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cohort")
    lines = ["case,image,mask,site,patient"]
    for seed in range(1, 9):
        for volume, name in zip(drawn(seed), (f"{seed}.nii", f"{seed}_mask.nii"), strict=True):
            saved(volume, folder / name)
        lines.append(f"c{seed},{seed}.nii,{seed}_mask.nii,{'AB'[seed > 4]},p{(seed + 1) // 2}")
    (folder / "cases.csv").write_text("\n".join(lines))
    return folder / "cases.csv"


def test_an_appearance_model_of_ones_own_segments_an_unseen_scan(tmp_path, cli, manifest):
    model = tmp_path / "own.model"
    assert cli("train", manifest.parent, "-o", model, "--method", "aam").exit_code == 0
    scan, truth = drawn(20)
    result = glandfit.segment(scan, model=model)
    assert result.provenance["method"] == "aam"
    assert dice(result.mask, truth) > 0.8
    with pytest.raises(glandfit.InputError, match="no network model"):
        glandfit.segment(scan, model=model, method="best")


def test_the_medial_method_takes_another_modality(tmp_path, manifest):
    (few := manifest.with_name("few.csv")).write_text("\n".join(manifest.read_text().split()[:5]))
    path = glandfit.train(few, method="medial", modality="us").save(tmp_path / "us.model")
    assert glandfit.load_models(path).modality == "us"
    scan, truth = drawn(20)
    assert dice(glandfit.segment(scan, model=path, method="medial").mask, truth) > 0.7


def test_the_default_fine_tunes_the_shipped_network_offline(tmp_path, cli, manifest, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert cli("train", manifest, "-o", tmp_path / "own.model", "--steps", 3).exit_code == 0
    models = glandfit.load_models(tmp_path / "own.model")
    assert models.network.graph != glandfit.load_models().network.graph
    scan, truth = drawn(20)
    result = glandfit.segment(scan, model=models)
    assert result.provenance["method"] == "best"
    assert dice(result.mask, truth) > dice(glandfit.segment(scan).mask, truth) - 0.05
    assert not list(tmp_path.glob("*.checkpoint"))


def test_enough_patients_give_an_expected_dice(manifest, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.setattr("glandfit.pipeline.train.MIN_TO_CALIBRATE", 4)
    monkeypatch.setattr("glandfit.network.trials.DEGRADED", 1)
    monkeypatch.setattr("glandfit.network.quantisation.BATCHES", 1)
    cases, task = read_labelled(read_cohort(manifest)[::2])
    recipe = Recipe(start=glandfit.load_models(), steps=1, calibrate=True)
    network = _network(cases, task, recipe, None, lambda *_: None)
    assert network.calibration.cases == 4
    scan, truth = drawn(20)
    result = glandfit.segment(scan, model=Models.of({"network": network.to_section()}))
    assert result.expected_dice == pytest.approx(dice(result.mask, truth), abs=0.06)


def test_each_site_is_scored_by_a_model_that_never_saw_it(tmp_path, cli, manifest):
    words = ("--method", "aam", "--by", "Site", "--json")
    summary = json.loads(cli("crossvalidate", manifest, "-o", tmp_path, *words).stdout)
    rows = list(csv.DictReader((tmp_path / "cases.csv").read_text().splitlines()))
    assert [row["fold"] for row in rows] == list("AAAABBBB")
    cases, task = read_labelled(read_cohort(manifest))
    of_site_b = train_models(cases[4:], task, Recipe("aam"))
    by_hand = dice(
        glandfit.segment(cases[0].scan, model=of_site_b).mask, cases[0].masks["Prostate"]
    )
    assert float(rows[0]["dice"]) == pytest.approx(by_hand, abs=0.005)
    mean = sum(float(row["dice"]) for row in rows) / 8
    assert summary["summary"]["mean"]["dice"] == pytest.approx(mean, abs=1e-5)
    assert mean > 0.75
    assert (tmp_path / "scores.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(("folds", "by", "count"), [(2, None, 2), (None, "case", 4)])
def test_a_patients_scans_share_a_fold(manifest, folds, by, count):
    labels = crossvalidate._fold_labels(read_cohort(manifest), folds, by, 0, manifest)
    assert labels[::2] == labels[1::2]
    assert len(set(labels)) == count


def test_a_bad_cohort_is_refused_by_name(tmp_path, cli, manifest):
    for seed in (1, 2, 3):
        scan, mask = drawn(seed)
        saved(scan, tmp_path / "cohort" / f"{seed}.nii")
        saved(mask.with_array(mask.array & (seed != 2)), tmp_path / "cohort" / f"{seed}_seg.nii")
    run = cli("train", tmp_path / "cohort", "-o", tmp_path / "own.model", "--method", "aam")
    assert run.exit_code == 2 and "2_seg.nii is empty" in run.stderr
    assert not (tmp_path / "own.model").exists()
    run = cli("crossvalidate", manifest, "-o", tmp_path / "cv", "--by", "age", "--method", "aam")
    assert run.exit_code == 2 and "has no age" in run.stderr


def test_a_planning_systems_export_is_a_case(tmp_path):
    mask = ellipsoid()
    for patient in ("a", "b"):
        series = write_series(
            tmp_path / patient, mask.with_array(mask.array * 100.0), patient=patient
        )
        glandfit.convert(mask, series / "RS.1.2.3.dcm", like=series)
    cases, _ = read_labelled(read_cohort(tmp_path))
    assert [dice(each.masks["Prostate"], mask) for each in cases] == [1, 1]
    with pytest.raises(glandfit.InputError, match="another frame of reference"):
        glandfit.evaluate(tmp_path / "a" / "RS.1.2.3.dcm", tmp_path / "b" / "RS.1.2.3.dcm")


def test_a_contour_is_paired_with_the_t2_that_it_was_drawn_on(tmp_path):
    mask = ellipsoid()
    for number in (4, 9):
        study = write_series(tmp_path / "study", mask.with_array(mask.array * 1.0 + number), number)
    glandfit.convert(mask, tmp_path / "rs.dcm", like=study, series="4")
    saved(mask, tmp_path / "mask.nii")
    rows = ["image,mask,series", "study,rs.dcm,", "study,mask.nii,", "study,mask.nii,4.0"]
    (tmp_path / "cases.csv").write_text("\n".join(rows))
    cases, _ = read_labelled(read_cohort(tmp_path / "cases.csv"))
    assert [each.scan.array.min() for each in cases] == [4, 9, 4]
    assert glandfit.segment(study, mask=tmp_path / "rs.dcm").scan.dicom.number == 4
