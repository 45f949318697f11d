"""Files as release 0.1.0 stored them still open. Never edit `v1/`: add a folder beside it.

The weights of `coarse.model` are rounded to keep it small, so it is no model to use.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import synthetic

import glandfit
from glandfit.cohort import batch_case
from glandfit.io.output import holds_whole_result, save_folder
from glandfit.listener.spool import Spool
from glandfit.measures.overlap import dice
from glandfit.medial import legality_of, surface_of
from glandfit.pipeline.sources import read_inputs

V1 = Path(__file__).parent / "v1"


def stored(name):
    return json.loads((V1 / name).read_bytes())


@pytest.mark.parametrize("method", ["best", "aam"])
def test_a_model_still_segments(method):
    scan, truth = synthetic.pair()
    result = glandfit.segment(scan, model=V1 / "coarse.model", method=method)
    assert dice(result.mask, truth) > 0.8


def test_a_shape_model_still_holds_its_shapes():
    model, about = glandfit.load_shape_model(V1 / "shape.model"), stored("shape-show.json")
    assert model.cases == about["cases"]
    assert model.shares == pytest.approx(about["variance_shares"], abs=1e-6)
    assert surface_of(model.mean).volume_ml == pytest.approx(about["mean_volume_ml"], abs=0.01)
    assert glandfit.fit_shape(synthetic.pair()[1], model=model).dice > 0.95


def test_a_figure_still_has_its_surface():
    figure = glandfit.read_figure(V1 / "medial.json")
    assert legality_of(figure).legal
    volume = stored("shape-fit.json")["volume_ml"]
    assert surface_of(figure).volume_ml == pytest.approx(volume, abs=0.001)
    atom = stored("medial.json")["atoms"][0]
    assert np.allclose(figure.spokes[32], atom["crest_spoke_mm"], atol=1e-5)


def test_a_result_folder_is_still_known_as_glandfits_own(tmp_path):
    folder = shutil.copytree(V1 / "case", tmp_path / "case")
    assert holds_whole_result(folder)
    summary = batch_case._record(folder)["summary"]
    assert summary["measures"]["volume_ml"] == stored("case/result.json")["volume_ml"]
    save_folder(folder, {"result.json": b"{}"}, kind=batch_case.KIND)
    assert {path.name for path in folder.iterdir()} == {".glandfit.json", "result.json"}


def test_a_received_study_is_still_finished(tmp_path):
    (tmp_path / "study").mkdir()
    shutil.copy(V1 / "status.json", tmp_path / "study")
    spool = Spool(tmp_path, 1)
    status = spool.read_status("study")
    spool.close()
    assert (status.state, status.finished[0].slices) == ("finished", 24)


def keys(value, prefix=""):
    if isinstance(value, list):
        return {key for each in value for key in keys(each, prefix)}
    items = value.items() if isinstance(value, dict) else ()
    return {
        each for key, inner in items for each in (prefix + key, *keys(inner, f"{prefix}{key}."))
    }


def test_results_still_have_every_key():
    scan, mask = synthetic.pair()
    results = {
        "case/result.json": glandfit.segment(scan, margins=["3"]),
        "evaluate.json": glandfit.evaluate(mask, mask),
        "fuse.json": glandfit.fuse(mask, mask),
        "shape-fit.json": glandfit.fit_shape(mask),
        "shape-show.json": glandfit.show_shape_model(),
        "shape-sample.json": glandfit.sample_shapes(count=1),
    }
    for name, result in results.items():
        # Only the models that a method uses have a checksum.
        kept = {key for key in keys(stored(name)) if "model_sha256." not in key}
        assert kept <= keys(result.to_json()), name


def test_a_label_map_still_has_its_names():
    found = glandfit.read_structures(V1.with_name("v2") / "zones.nii.gz")
    assert {each.name: each.volume_ml for each in found} == pytest.approx(
        {"PZ": 0.432, "TZ": 0.432}
    )


def test_a_record_of_inputs_still_leads_to_its_scan(tmp_path):
    shutil.copy(V1.with_name("v2") / "zones.nii.gz", tmp_path)
    shutil.copy(V1.with_name("v2") / "inputs.json", tmp_path / ".inputs.json")
    inputs = read_inputs(tmp_path)
    assert (inputs.arguments["scan"].name, inputs.lost) == ("zones.nii.gz", {})
