"""Shape models in format 2, and a model of several structures, still open and fit."""

from pathlib import Path

import numpy as np
import pytest
from medial_phantoms import gland, pelvis

import glandfit
from glandfit.errors import InputError
from glandfit.medial import Settings, fit, surface_of
from glandfit.medial.joint import JointModel
from glandfit.medial.settings import SMOOTH, STIFF
from glandfit.pipeline.shape.files import load_any_model

V2 = Path(__file__).parent / "v2"


def test_a_shape_model_keeps_its_template_and_metric():
    model = glandfit.load_shape_model(V2 / "shape.model")
    figure = model.figure(np.ones(2))
    assert surface_of(figure).volume_ml == pytest.approx(20.758, abs=0.001)
    assert model.scores(figure)[:2] == pytest.approx([1, 1], abs=0.05)
    assert model.template is not None and not model.is_tube
    assert glandfit.fit_shape(pelvis(7), structure="3", model=model).dice > 0.9


def test_a_joint_model_keeps_its_structures_and_a_damaged_one_is_refused():
    model = load_any_model(V2 / "joint.model")
    volumes = {name: surface_of(f).volume_ml for name, f in model.raw_figures(np.ones(2)).items()}
    assert volumes == pytest.approx({"Prostate": 20.667, "Rectum": 35.531}, abs=0.001)
    assert glandfit.load_shape_model(V2 / "joint.model", "rectum").is_tube
    sections = model.to_sections()
    for change, words in (
        ({"format_version": 2}, "later"),
        ({"modes": np.ones((4, 9))}, "damaged"),
    ):
        with pytest.raises(InputError, match=words):
            JointModel.from_sections(sections | {"joint": sections["joint"] | change})


def test_a_model_of_format_1_is_fitted_as_smoothly_as_it_was_built():
    model, mask = glandfit.load_shape_model(V2.with_name("v1") / "shape.model"), gland(bump=0.3)
    found, stiff = (fit(mask, model, settings=Settings(smooth=each)) for each in (SMOOTH, STIFF))
    assert np.array_equal(found.scores, stiff.scores) and model.template is not None
