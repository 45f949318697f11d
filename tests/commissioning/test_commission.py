"""Commissioning passes on this program, and fails on one with a fault put into it."""

import hashlib
import json
import shlex
import subprocess
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from servers import tool

import glandfit
from glandfit.commissioning import phantoms, run
from glandfit.commissioning.record import FORMAT_VERSION
from glandfit.fusion.template import Template
from glandfit.io.dicom import ultrasound_frames, write_rtstruct
from glandfit.measures.margins import Margin


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("commission")
    return glandfit.commission(folder), folder


def failed(record):
    return [each.what for each in record.checks if not each.passed]


def test_this_program_passes_and_the_record_says_when_and_with_what(saved):
    record, folder = saved
    assert record.reasons == () and record.verdict == "pass" and len(record.checks) > 80
    stored = json.loads((folder / "result.json").read_bytes())
    assert datetime.now(UTC) - datetime.fromisoformat(stored["date"]) < timedelta(minutes=30)
    model = Path(glandfit.__file__).parent / "models" / "network.model"
    checksum = hashlib.sha256(model.read_bytes()).hexdigest()
    assert stored["installation"]["model_sha256"]["network"] == checksum
    assert stored["installation"]["libraries"]["numpy"] == np.__version__
    assert checksum in (folder / "report.html").read_text("utf-8")
    subprocess.run([tool("sha256sum"), "--quiet", "--check", "SHA256SUMS"], cwd=folder, check=True)
    sample = json.loads((Path(__file__).parents[1] / "formats/v2/commission.json").read_bytes())
    assert sample["format_version"] == FORMAT_VERSION and sample.keys() <= stored.keys()
    assert sample["checks"][0].keys() <= stored["checks"][0].keys()


def test_the_phantoms_are_valid_dicom(saved):
    folder = saved[1] / "phantoms"
    for name in (
        "oblique/images/MR0001",
        "oblique/others",
        "stepper/images/US0001",
        "probe/prostate",
    ):
        report = subprocess.run([tool("dciodvfy"), folder / f"{name}.dcm"], capture_output=True)
        assert b"Error" not in report.stderr, report.stderr


def test_a_recorded_command_repeats_its_run(saved, cli, monkeypatch):
    record, folder = saved
    monkeypatch.chdir(folder)
    for test, name in (
        ("Stepper ultrasound and template", "stepper"),
        (record.checks[0].test, "axial"),
    ):
        words = shlex.split(record.commands[test][0])[1:]
        assert cli(*words).exit_code == 0
        again, first = (folder / each / name / "rtstruct.dcm" for each in ("repeat", "runs"))
        assert again.read_bytes() == first.read_bytes()


def test_a_later_run_leaves_the_earlier_dated_record(saved, tmp_path):
    record = replace(saved[0], data={})
    record.save(tmp_path)
    replace(record, date=record.date + timedelta(days=1)).save(tmp_path)
    assert len(list(tmp_path.glob("records/*-report.html"))) == 2


def test_it_fails_if_exported_contours_are_a_millimetre_off(monkeypatch):
    trace = write_rtstruct.trace

    def shifted(*arguments):
        return {at: [r + (1, 0, 0) for r in rings] for at, rings in trace(*arguments).items()}  # noqa: RUF005

    monkeypatch.setattr(write_rtstruct, "trace", shifted)
    assert failed(glandfit.commission(only="formats"))[0].startswith("Voxels changed")


def test_it_fails_if_a_margin_takes_left_for_right(monkeypatch):
    parse = Margin.parse

    def mirrored(text):
        return parse(text.replace("left", "#").replace("right", "left").replace("#", "right"))

    monkeypatch.setattr(Margin, "parse", mirrored)
    monkeypatch.delitem(phantoms.SCANS, "oblique")
    assert [each.split(", ")[1] for each in failed(glandfit.commission(only="volumes"))] == [
        "right",
        "left",
    ]


def test_it_fails_if_the_templates_depths_are_off(monkeypatch):
    local = Template._local
    monkeypatch.setattr(Template, "_local", lambda self, at: local(self, at) + np.array([4, 0, 0]))
    assert failed(glandfit.commission(only="template")) == ["Largest error of a depth in or out"]


def test_it_fails_if_a_registration_is_not_the_true_motion(monkeypatch):
    fuse = glandfit.fuse

    def unmoved(mr, us, *, us_image, **options):
        shift = us.parents[1] / "shift"
        return fuse(mr, shift / us.name, us_image=shift / "images", **options)

    monkeypatch.setattr(glandfit, "fuse", unmoved)
    monkeypatch.setattr(
        "glandfit.commissioning.registration.RUNS", (("shift", True), ("turn", True))
    )
    record = glandfit.commission(only="fusion")
    assert {each.test for each in record.checks if not each.passed} == {"Fusion, turn, rigid"}
    assert "Largest error of the landmarks" in failed(record)


def test_a_fault_that_breaks_a_run_off_is_on_record_with_status_3(monkeypatch, cli, tmp_path):
    monkeypatch.setattr(ultrasound_frames, "PIXEL_MM", None)
    done = cli("commission", "-o", tmp_path, "--only", "template")
    assert done.exit_code == 3 and "FAIL: 0 of 1" in done.stderr and "partial" in done.stderr
    assert json.loads((tmp_path / "result.json").read_bytes())["verdict"] == "fail"


def test_bad_options_are_refused_before_anything_runs(monkeypatch, cli, tmp_path):
    monkeypatch.setattr(run, "Session", None)
    assert "no part 'volume'" in cli("commission", "-o", tmp_path, "--only", "volume").stderr
    (tmp_path / "report.html").write_text("Mine")
    assert cli("commission", "-o", tmp_path).exit_code == 2


@given(st.tuples(*[st.floats(-20, 20)] * 3), st.sampled_from(list(phantoms.MOTIONS)))
def test_each_motion_is_undone_by_its_inverse(point, name):
    motion = phantoms.GLAND.moved(phantoms.MOTIONS[name]).motion
    assert motion.backward(motion.forward(np.array(point))) == pytest.approx(point, abs=1e-9)


def test_bending_the_gland_keeps_its_volume():
    grid = glandfit.Grid.around((0.01, 2, 0.03), (90, 90, 110), 0.5)
    points = grid.points()
    counted = (phantoms.GLAND.level(points) < 1).sum() * grid.voxel_ml
    assert counted == pytest.approx(phantoms.GLAND.volume_ml, rel=1e-3)
