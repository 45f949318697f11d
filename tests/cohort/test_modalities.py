"""A network of one's own for another modality and several structures, from file to result."""

from functools import partial

import numpy as np
import pytest
from phantoms import axial_grid, ellipsoid, saved

import glandfit
from glandfit.appearance import synthesise
from glandfit.cohort.crossvalidate import _test_fold
from glandfit.cohort.discovery import read_cohort
from glandfit.cohort.labelling import read_labelled
from glandfit.measures.overlap import dice
from glandfit.pipeline.train import Recipe

pytest.importorskip("torch")

GRID = axial_grid((26, 80, 80), (4.0, 1.8, 1.8))


def ct(seed):
    random = np.random.default_rng(seed)
    gland = ellipsoid(GRID, random.uniform(17, 22, 3), (0, 4, -22))
    bladder = ellipsoid(GRID, random.uniform((26, 22, 17), (34, 28, 21)), (0, -12, 24))
    units = np.select([gland.array, bladder.array], [50, 0], -100) + random.normal(0, 8, GRID.shape)
    units[:, :3] = -1000
    return gland.with_array(units.astype("f4")), gland, bladder


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ct")
    for seed in range(4):
        scan, gland, bladder = ct(seed)
        saved(scan, folder / f"{seed}.nii")
        labels = np.maximum(gland.array, np.uint8(2) * bladder.array * (seed > 0))
        saved(scan.with_array(labels), folder / f"{seed}_seg.nii")
    trained = glandfit.train(folder, modality="ct", labels="1=Prostate,2=Bladder", steps=40)
    return trained.save(folder / "ct.model")


def test_it_outlines_each_structure_and_claims_no_accuracy(model):
    scan, gland, bladder = ct(9)
    result = glandfit.segment(scan, model=model)
    assert result.structures.names == ["Prostate", "Bladder"]
    assert dice(result.mask, gland) > 0.8
    assert dice(result.structures["Bladder"].voxels(GRID), bladder) > 0.8
    assert result.expected_dice is None and result.zones is None


def test_its_file_says_what_it_is_for_and_it_refuses_an_mr_scan(model):
    models = glandfit.load_models(model)
    assert (models.modality, models.structures) == ("ct", ("Prostate", "Bladder"))
    assert models.network.to_section()["normalisation"] == "Hounsfield windows"
    with pytest.raises(glandfit.InputError, match="is for CT scans"):
        glandfit.segment(synthesise(glandfit.load_models().appearance, 0)[0], model=models)


def test_cross_validation_scores_each_structure_where_it_is_drawn(model, monkeypatch):
    monkeypatch.setattr("glandfit.network.quantisation.BATCHES", 1)
    options = {"modality": "ct", "labels": "1=Prostate,2=Bladder", "steps": 1, "jobs": 1}
    cases = read_cohort(model.parent)
    read = partial(read_labelled, cases, "ct", None, options["labels"])
    recipe = Recipe(start=glandfit.load_models(model), steps=1)
    [row] = _test_fold("b", read=read, cases=cases, places="abaa", recipe=recipe, jobs=1)
    assert row["dice"] > 0.75 and row["bladder_dice"] > 0.75
    with pytest.raises(glandfit.InputError, match="leaves 2 cases"):
        glandfit.crossvalidate(model.parent, folds=2, **options)
