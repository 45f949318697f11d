import csv
import json
import os
import shutil
from pathlib import PureWindowsPath

import numpy as np
import pytest
import synthetic
import tasks
from browser import chromium, visit  # noqa: F401
from dicom_phantoms import write_series
from hypothesis import given
from hypothesis import strategies as st
from phantoms import saved
from servers import GLANDFIT, kill, programs, until  # noqa: F401

import glandfit
from glandfit.cohort.batch import folder_names
from glandfit.cohort.batch_case import Task, run_case, withdraw
from glandfit.cohort.discovery import UNFINISHED
from glandfit.io.output import holds_whole_result
from glandfit.pipeline.segment.job import Job
from glandfit.report.batch import batch_report

MANIFEST = """case,image,PSA,series
twin,a.mhd,"6,5"
Twin,dicom,<0.1,4.0
=1+1,a.mhd,
../<b>up</b>,blank.nii.gz,
broken,broken.nii.gz,
absent,absent.nii.gz,
crash,crash.nii.gz,
"""


def summary(folder):
    with (folder / "summary.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """A batch that has all that can go wrong."""
    root = tmp_path_factory.mktemp("mixed")
    scan = synthetic.scan(0)
    saved(scan, root / "a.mhd")
    write_series(root / "dicom", synthetic.scan(1))
    saved(scan.with_array(np.zeros_like(scan.array)), root / "blank.nii.gz")
    (root / "broken.nii.gz").write_bytes(saved(scan, root / "crash.nii.gz").read_bytes()[:999])
    (root / "cases.csv").write_text(MANIFEST)
    steps = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("glandfit.cohort.batch_case.run_case", tasks.case_or_die)
        done = glandfit.batch(
            root / "cases.csv", root / "out", jobs=1, progress=lambda *step: steps.append(step)
        )
    assert steps == [("Cases", count, 7) for count in range(8)]
    return done


def test_every_case_has_a_row_and_a_failure_costs_only_itself(mixed):
    rows = summary(mixed.folder)
    assert [row["case"] for row in rows][:4] == ["twin", "Twin", "'=1+1", "../<b>up</b>"]
    assert {row["verdict"] for row in rows[:3]} <= {"pass", "review"}
    assert [row["verdict"] for row in rows[3:]] == ["fail", "error", "error", "error"]
    for row, cause in zip(rows[4:], ("truncated", "does not exist", "worker died"), strict=True):
        assert cause in row["reasons"] and row["volume_ml"] == row["folder"] == ""
    assert not [cell for row in rows for cell in row.values() if cell.startswith(tuple("=+-@"))]
    assert not (mixed.folder / rows[3]["folder"] / "mask.nii.gz").exists()
    folders = {path.name for path in mixed.folder.iterdir() if path.is_dir()}
    assert folders == {row["folder"] for row in rows[:4]}


def test_a_case_is_what_segment_gives(mixed):
    first, second, *_ = rows = summary(mixed.folder)
    alone = glandfit.segment(mixed.folder.parent / "a.mhd", psa=6.5).files()
    for name in ("mask.nii.gz", "result.json"):
        assert (mixed.folder / first["folder"] / name).read_bytes() == alone[name]
    for row, seed in zip(rows, (0, 1, 0), strict=False):
        assert float(row["volume_ml"]) == pytest.approx(synthetic.pair(seed)[1].volume_ml, rel=0.3)
    density = 6.5 / float(first["volume_ml"])
    assert float(first["psa_density_ng_per_ml2"]) == pytest.approx(density, abs=1e-4)
    assert second["psa_density_ng_per_ml2"] == "" and "'<0.1'" in second["notes"]
    assert (mixed.folder / second["folder"] / "rtstruct.dcm").is_file()


def test_the_index_puts_doubtful_cases_first_and_names_stay_text(mixed, visit):  # noqa: F811
    rows = [case.row() for case in mixed.cases]
    rows[0]["verdict"], rows[1]["verdict"], rows[2]["verdict"] = "pass", "review", "pass"
    page = visit(batch_report(rows, [case.thumbnail for case in mixed.cases]))
    assert page.locator("section b").all_inner_texts() == [
        *("broken", "absent", "crash", "../<b>up</b>", "Twin", "twin", "=1+1")
    ]
    assert page.evaluate("Promise.all([...document.images].map(i => i.decode()))") == [None] * 4
    links = page.evaluate("[...document.querySelectorAll('figure a')].map(a => a.pathname)")
    for link in links:
        folder, name = page.evaluate("decodeURIComponent", link).split("/")[-2:]
        assert (mixed.folder / folder / name).is_file()
    assert len(links) == 8


def test_what_a_rerun_redoes(tmp_path, monkeypatch):
    """The real reading and saving, around one result that is made only once."""
    scan, folder = synthetic.scan(0), tmp_path / "out" / "case"
    result = glandfit.segment(scan, method="aam")
    monkeypatch.setattr(Job, "segment", lambda *_, **__: result)
    monkeypatch.setattr(type(result), "files", lambda *_: {"mask.nii.gz": b"mask"})
    folder.parent.mkdir()
    header = saved(scan, tmp_path / "a.mhd")
    usual = {"method": "aam", "model": None, "series": None, "margins": (), "name": "Prostate"}

    def redone(source=header, psa="", **options):
        return not run_case(Job.checked(**usual | options), Task(source, folder, "", psa))["reused"]

    with pytest.raises(glandfit.InputError, match="cannot see the output folder"):
        redone()
    (folder.parent / UNFINISHED).touch()
    assert redone() and not redone()
    assert not redone(saved(scan, tmp_path / "moved.mha"))

    raw, before = tmp_path / "a.raw", (tmp_path / "a.raw").stat()
    raw.write_bytes(bytes(4) + raw.read_bytes()[4:])
    os.utime(raw, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert redone() and not redone()

    model = glandfit.load_models().save(tmp_path / "own.model")
    for change in (
        {"method": "best"},
        {"model": model},
        {"name": "Gland"},
        {"psa": "4"},
        {"margins": ["PTV=3"]},
    ):
        assert redone(**change) and not redone(**change) and redone()
    assert redone(margins=["PTV=3"]) and redone(margins=["PTV=4"])

    assert redone(write_series(tmp_path / "dicom", scan)) and not redone(tmp_path / "dicom")
    assert redone(write_series(tmp_path / "dicom", scan, PatientID="corrected"))

    assert redone()
    withdraw(Task(tmp_path / "unmounted.nii", folder, "", ""))
    assert not redone()
    (folder / "mask.nii.gz").unlink()
    assert redone()

    (folder / "mask.nii.gz").write_bytes(b"corrected by hand")
    kept = run_case(Job.checked(**usual), Task(header, folder, "", ""))
    assert kept["reused"] and "edited" in kept["notes"][-1]
    with pytest.raises(glandfit.InputError, match="edited"):
        redone(name="Gland")
    assert (folder / "mask.nii.gz").read_bytes() == b"corrected by hand"


def test_a_killed_run_is_finished_by_the_next(tmp_path, programs, cli):  # noqa: F811
    for seed in range(3):
        saved(synthetic.scan(seed), tmp_path / "scans" / f"{seed}.nii.gz")
    output = tmp_path / "scans" / "out"
    command = ("batch", tmp_path / "scans", "-o", output, "--method", "aam", "-j", 1, "--json")
    killed = programs.start(*GLANDFIT, *command)
    until(lambda: holds_whole_result(output / "0"))
    kill(killed)
    written = (output / "0" / "mask.nii.gz").stat().st_mtime_ns

    rerun = cli(*command)
    cases = json.loads(rerun.stdout)["cases"]
    assert rerun.exit_code == 0 and [case["case"] for case in cases] == ["0", "1", "2"]
    assert cases[0]["reused"] and (output / "0" / "mask.nii.gz").stat().st_mtime_ns == written
    assert all(holds_whole_result(output / case["folder"]) for case in cases)
    assert not (output / UNFINISHED).exists()

    # A scan that no longer reads must not keep the mask of the one that did.
    (tmp_path / "scans" / "1.nii.gz").write_bytes(b"overwritten")
    third = cli(*command[:-1])
    assert third.exit_code == 2 and "ERROR '1'" in third.stderr
    assert "2 kept from an earlier run" in third.stdout
    assert list(contents(output / "1")) == [".glandfit.json"]


def test_refusals_write_nothing(tmp_path, cli):
    saved(synthetic.scan(0), tmp_path / "scans" / "patient" / "t2.nii.gz")
    (tmp_path / "taken").mkdir()
    (tmp_path / "taken" / "summary.csv").write_text("mine")
    before = contents(tmp_path)
    for output, options, cause in (
        ("taken", (), "already exists"),
        ("scans", (), "holds scans"),
        ("scans/patient", (), "holds scans"),
        ("out", ("--margin", "wide"), "margin"),
        ("out", ("--model", tmp_path / "taken" / "summary.csv"), "not a glandfit model"),
        ("out", ("--jobs", 2, "--scheduler", "never-called"), "not both"),
    ):
        refused = cli("batch", tmp_path / "scans", "-o", tmp_path / output, *options)
        assert refused.exit_code == 2 and cause in refused.stderr
    assert contents(tmp_path) == before


def test_a_later_format_is_left_alone(mixed, tmp_path):
    folder = shutil.copytree(mixed.folder / mixed.cases[0].folder, tmp_path / "case")
    (folder / ".batch.json").write_text('{"format_version": 99}')
    (tmp_path / UNFINISHED).touch()
    job = Job.checked(None, None, None, (), "Prostate")
    with pytest.raises(glandfit.InputError, match="later glandfit"):
        run_case(job, Task(mixed.folder.parent / "a.mhd", folder, "", ""))


AWKWARD = ["a", "A", "", ".", "..", "a/b", "a_b", "C:\\x", "nul", "Nul.txt", "summary.csv", "a "]
AWKWARD += ["\u00e9", "e\u0301", "\udcff", "\n", "\u4e2d" * 300, ".glandfit.json"]


@given(st.lists(st.sampled_from(AWKWARD) | st.text(max_size=4), min_size=1, max_size=30))
def test_folders_are_safe_distinct_and_keep_to_their_cases(tmp_path_factory, names):
    scans = [f"{index}.nii" for index in range(len(names))]
    folders = folder_names(names, scans)
    assert len({each.casefold() for each in [*folders, "summary.csv"]}) == len(names) + 1
    assert folder_names(names[::-1], scans[::-1]) == folders[::-1]
    root = tmp_path_factory.mktemp("names")
    for folder in folders:
        assert PureWindowsPath(folder).name == folder == folder.strip(". ")
        (root / folder).mkdir()
    assert len(list(root.iterdir())) == len(names)


def test_plain_names_are_kept_and_a_row_listed_twice_gets_two_folders():
    names = ["Case 01", "Müller", "1.2.840"]
    assert folder_names(names, names) == names
    assert len(set(folder_names(["a", "a"], ["a.nii", "a.nii"]))) == 2
