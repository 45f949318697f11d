"""The spool and the schedule, with no network and no segmenting."""

import json
import os
import shutil
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import pytest

from glandfit import InputError
from glandfit.listener.examination import Outcome
from glandfit.listener.spool import Spool, Version, key_of
from glandfit.listener.studies import Studies, Timing

IMAGE = bytes(4096)
CONTOUR = Outcome("finished", "PASS", {"rtstruct.dcm": b"x"}, Version("f", "1", 9, "pass"))


@pytest.fixture
def start(tmp_path):
    """Each call is a new service in the same folder, as after a kill."""
    with ExitStack() as running:

        def started(images=100, quiet_s=0.001, patience_s=3600, keep_s=3600):
            running.close()
            spool = Spool(tmp_path, images * len(IMAGE))
            running.callback(spool.close)
            return Studies(spool, Timing(quiet_s, patience_s, keep_s), sends=True)

        yield started


def receive(studies, study, images=("1",), whole=True):
    connection = object()
    for image in images:
        studies.store(connection, (study, "series", image), IMAGE)
    if whole is not None:
        studies.end_transfer(connection, whole=whole)
    return connection


def status(folder, study):
    return json.loads((folder / key_of(study) / "status.json").read_bytes())


def spooled(folder, study):
    return len(list((folder / "spool" / key_of(study)).glob("*/*.dcm")))


def test_an_image_and_its_folders_are_flushed_before_store_returns(start, tmp_path, monkeypatch):
    studies, flushed = start(), set()
    monkeypatch.setattr(os, "fsync", lambda descriptor: flushed.add(os.fstat(descriptor).st_ino))
    receive(studies, "a", whole=None)
    (image,) = tmp_path.rglob("*.dcm")
    entries = [image, *image.parents[:3]] if os.name == "posix" else [image]
    assert {each.stat().st_ino for each in entries} <= flushed


def test_a_study_is_not_due_while_a_connection_is_sending_it(start):
    studies = start()
    connection = receive(studies, "open", whole=None)
    receive(studies, "closed")
    assert studies.next_to_examine().study.key == key_of("closed")
    studies.store(connection, ("next", "series", "1"), IMAGE)
    turn = studies.next_to_examine()
    assert turn.study.key == key_of("open") and not turn.history.interrupted


def test_the_quiet_period_is_waited_out(start):
    studies = start(quiet_s=0.3)
    began = time.monotonic()
    receive(studies, "a")
    studies.conclude(studies.next_to_examine(), CONTOUR)
    assert studies.next_to_send() and time.monotonic() - began >= 0.3


def test_a_late_image_voids_what_was_being_made_or_sent(start, tmp_path):
    studies = start()
    receive(studies, "a")
    turn = studies.next_to_examine()
    receive(studies, "a", ["2"])
    studies.conclude(turn, CONTOUR)
    assert not list(tmp_path.rglob("rtstruct.dcm")) and turn.study.unsent is None

    studies.conclude(studies.next_to_examine(), CONTOUR)
    delivery = studies.next_to_send()
    assert delivery.is_current
    receive(studies, "a", ["3"])
    studies.not_sent(delivery, "Down.")
    assert not delivery.is_current and delivery.study.unsent is None
    studies.conclude(studies.next_to_examine(), Outcome("held", "A gap."))
    assert not list(tmp_path.rglob("rtstruct.dcm"))


def test_which_transfers_count_as_interrupted(start):
    studies = start()
    receive(studies, "a", whole=False)
    assert studies.next_to_examine().history.interrupted
    receive(studies, "a")
    assert not studies.next_to_examine().history.interrupted

    survivor = receive(studies, "a", whole=None)
    receive(studies, "a", whole=False)
    studies.end_transfer(survivor, whole=True)
    assert studies.next_to_examine().history.interrupted

    refused = receive(studies, "a", whole=None)
    studies.note_loss(refused)
    studies.end_transfer(refused, whole=True)
    assert studies.next_to_examine().history.interrupted


def test_a_restart_takes_up_all_but_what_is_finished(start):
    studies = start()
    for name in ("sent", "unsent"):
        receive(studies, name)
        studies.conclude(studies.next_to_examine(), CONTOUR)
    studies.sent(studies.next_to_send(), "PACS")
    receive(studies, "quiet")
    receive(studies, "cut off", whole=None)

    studies = start()
    receive(studies, "new")
    turns = [studies.next_to_examine() for _ in range(4)]
    found = {each.study.status.study_uid: each.history.interrupted for each in turns}
    assert found == {"unsent": False, "quiet": False, "cut off": True, "new": False}


def test_a_doubt_is_looked_at_again_once_patience_runs_out(start):
    studies = start(patience_s=0.2)
    began = time.monotonic()
    receive(studies, "a")
    studies.conclude(studies.next_to_examine(), Outcome("waiting", "More may follow."))
    assert not studies.next_to_examine().history.patient and time.monotonic() - began >= 0.2


def test_finished_and_then_held_studies_give_way_in_a_full_spool(start, tmp_path):
    studies = start(images=4)
    for name, outcome in (("sent", CONTOUR), ("unsent", CONTOUR), ("held", Outcome("held", ""))):
        receive(studies, name)
        studies.conclude(studies.next_to_examine(), outcome)
    studies.sent(studies.next_to_send(), "PACS")
    receive(studies, "new", ["1", "2", "2"])
    assert [spooled(tmp_path, each) for each in ("sent", "unsent", "held", "new")] == [0, 1, 1, 2]
    assert (tmp_path / key_of("sent") / "rtstruct.dcm").exists()
    receive(studies, "newer")
    assert [spooled(tmp_path, each) for each in ("unsent", "held", "newer")] == [1, 0, 1]
    held = status(tmp_path, "held")
    assert held["state"] == "expired" and "to make room" in held["message"]
    for service in (studies, start(images=4)):
        with pytest.raises(OSError, match="spool is full"):
            receive(service, "more")
    assert not (tmp_path / key_of("more")).exists()


@pytest.mark.parametrize("refused", [False, True])
def test_a_refused_study_gives_way_but_not_one_whose_destination_is_down(start, tmp_path, refused):
    studies = start(images=1)
    receive(studies, "a")
    studies.conclude(studies.next_to_examine(), CONTOUR)
    delivery = studies.next_to_send()
    delivery.study.attempts = 15
    studies.not_sent(delivery, "No.", refused=refused)
    assert delivery.study.send_at - time.monotonic() == pytest.approx(
        3600 if refused else 30, abs=5
    )
    with suppress(OSError):
        receive(studies, "b")
    assert (spooled(tmp_path, "a"), spooled(tmp_path, "b")) == ((0, 1) if refused else (1, 0))
    assert status(tmp_path, "a")["state"] == ("expired" if refused else "sending")
    assert (tmp_path / key_of("a") / "rtstruct.dcm").exists()


def test_a_destinations_warning_is_logged_and_stays_on_record(start, tmp_path, caplog):
    studies = start()
    receive(studies, "a")
    studies.conclude(studies.next_to_examine(), CONTOUR)
    studies.sent(studies.next_to_send(), "PACS", "It answered with the warning 0xB006.")
    assert "0xB006" in status(tmp_path, "a")["message"]
    assert "WARNING" in [each.levelname for each in caplog.records if "0xB006" in each.message]
    receive(studies, "a", ["2"])
    assert "0xB006" in status(tmp_path, "a")["finished"][0]["warning"]


@pytest.mark.parametrize("sample", ["v1/status.json", "v2/status.json"])
def test_stored_statuses_open(tmp_path, sample):
    with closing(Spool(tmp_path, 1)) as spool:
        (tmp_path / "study").mkdir()
        shutil.copy(Path(__file__).parents[1] / "formats" / sample, tmp_path / "study")
        found = spool.read_status("study")
    assert (found.format_version, found.finished[0].slices) == (2, 24)
    assert ("0xB006" in found.finished[0].warning) == sample.startswith("v2")


def test_a_stray_image_does_not_take_away_a_finished_result(start, tmp_path):
    studies = start()
    receive(studies, "a")
    studies.conclude(studies.next_to_examine(), CONTOUR)
    studies.sent(studies.next_to_send(), "PACS")
    receive(studies, "a", ["2"])
    studies.conclude(studies.next_to_examine(), Outcome("held", "No axial T2."))
    assert (tmp_path / key_of("a") / "rtstruct.dcm").exists()


def test_old_images_are_deleted_unless_a_result_is_still_owed(start, tmp_path):
    studies = start()
    for name, outcome in (("unsent", CONTOUR), ("held", Outcome("held", "A gap."))):
        receive(studies, name)
        studies.conclude(studies.next_to_examine(), outcome)
    for series in tmp_path.glob("spool/*/*"):
        os.utime(series, (0, 0))
    start(quiet_s=1).next_to_examine()
    assert (spooled(tmp_path, "unsent"), spooled(tmp_path, "held")) == (1, 0)
    assert status(tmp_path, "held")["state"] == "expired"


def test_a_folder_in_use_or_from_a_later_version_is_refused(start, tmp_path):
    receive(start(), "a")
    with pytest.raises(InputError, match="Another listener"):
        Spool(tmp_path, 1)
    (tmp_path / key_of("a") / "status.json").write_text('{"format_version": 99}')
    with pytest.raises(InputError, match="later glandfit"):
        start()
    (tmp_path / key_of("a") / "status.json").write_text("{")
    assert start().next_to_examine().history.interrupted
