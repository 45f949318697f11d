from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from glandfit.errors import InputError
from glandfit.io.output import (
    LEDGER,
    check_file,
    check_folder,
    holds_whole_result,
    save_file,
    save_folder,
    saved_result,
)

FIRST = {"result.json": b"1", "mask": b"1", "carried/old": b"1"}
SECOND = {"result.json": b"2", "mask": b"2", "new": b"2"}


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != LEDGER)
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def test_a_rerun_replaces_its_own_files_and_no_others(tmp_path):
    save_folder(tmp_path, FIRST, kind="segment")
    save_file(tmp_path / "scan", b"scan")
    (tmp_path / "notes").write_bytes(b"mine")
    save_folder(tmp_path, SECOND, kind="segment")
    assert contents(tmp_path) == {**SECOND, "scan": b"scan", "notes": b"mine"}
    assert holds_whole_result(tmp_path)


@pytest.mark.parametrize(
    ("name", "cause"), [("mask", "edited"), ("carried/old", "edited"), ("new", "already exists")]
)
def test_a_persons_file_stops_the_run_and_nothing_changes(tmp_path, name, cause):
    save_folder(tmp_path, FIRST, kind="segment")
    (tmp_path / name).write_bytes(b"mine")
    with pytest.raises(InputError, match=cause):
        save_folder(tmp_path, SECOND, kind="segment")
    assert contents(tmp_path) == {**FIRST, name: b"mine"}


def test_one_command_does_not_replace_anothers_result(tmp_path):
    save_folder(tmp_path, FIRST, kind="segment")
    with pytest.raises(InputError, match="result of `segment`"):
        save_folder(tmp_path, SECOND, kind="fuse")


def test_single_files(tmp_path):
    save_file(tmp_path / "model", b"1", command="train a")
    save_file(tmp_path / "model", b"2", command="train a")
    assert contents(tmp_path) == {"model": b"2"}
    (tmp_path / "model").write_bytes(b"mine")
    with pytest.raises(InputError, match="edited"):
        save_file(tmp_path / "model", b"3")
    with pytest.raises(InputError, match="Cannot write"):
        save_file(tmp_path / "model" / "inner", b"3")


@pytest.mark.parametrize("name", ["../escape", "/escape", ""])
def test_names_stay_inside(tmp_path, name):
    with pytest.raises(InputError, match="cannot be the name"):
        save_folder(tmp_path / "out", {name: b""}, kind="segment")
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("moves", range(5))
def test_a_run_stopped_at_any_move_mixes_nothing_and_can_be_rerun(tmp_path, monkeypatch, moves):
    save_folder(tmp_path, FIRST, kind="segment")
    replace, left = Path.replace, iter(range(moves))

    def stopping(path, target):
        if next(left, None) is None:
            raise KeyboardInterrupt
        return replace(path, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", stopping)
        save_folder(tmp_path, SECOND, kind="segment")
    found = contents(tmp_path)
    assert len(set(found.values())) <= 1
    assert "result.json" not in found or found in (FIRST, SECOND)
    assert holds_whole_result(tmp_path) == (found == FIRST)
    assert contents(save_folder(tmp_path, SECOND, kind="segment")) == SECOND


def test_a_different_output_is_kept_and_said(tmp_path, caplog):
    for data, command in [(b"1", "a"), (b"2", "b"), (b"3", ""), (b"3", ""), (b"4", "")]:
        save_file(tmp_path / "o", data, command=command)
    assert contents(tmp_path) == {"o.~1~": b"1", "o.~2~": b"2", "o.~3~": b"3", "o": b"4"}
    assert "kept as o.~3~" in caplog.text


def test_a_single_file_and_a_result_never_replace_each_other(tmp_path):
    save_folder(tmp_path, FIRST, kind="segment")
    save_file(tmp_path / "new", b"single")
    with pytest.raises(InputError, match="part of a result of `segment`"):
        save_file(tmp_path / "mask", b"urethra")
    with pytest.raises(InputError, match="another command's output"):
        save_folder(tmp_path, SECOND, kind="segment")
    assert contents(tmp_path) == {**FIRST, "new": b"single"}


def test_an_edit_takes_a_result_over_for_good(tmp_path):
    save_folder(tmp_path, FIRST, kind="segment")
    save_folder(tmp_path, SECOND, kind="edit", replaces=["segment"])
    assert saved_result(tmp_path) == ("edit", list(SECOND))
    with pytest.raises(InputError, match="corrected in `edit`"):
        save_folder(tmp_path, FIRST, kind="segment")


@pytest.mark.parametrize("name", ["x" * 300, f"new/{'x' * 300}", f"{'x' * 300}/o", "é" * 200])
@pytest.mark.parametrize(
    "save",
    [
        check_file,
        lambda path: save_file(path, b"1"),
        lambda path: check_folder(path, kind="segment"),
        lambda path: save_folder(path, FIRST, kind="segment"),
    ],
)
def test_a_name_that_is_too_long(tmp_path, name, save):
    with pytest.raises(InputError, match=r"Cannot write .*too long"):
        save(tmp_path / name)
    assert not contents(tmp_path)


def test_commands_that_save_at_once_leave_one_whole_result(tmp_path):
    def save(number):
        files = dict.fromkeys(["result.json", f"own/{number}", *"abcdefgh"], b"%d" % number)
        save_folder(tmp_path / "out", files, kind="segment")
        save_file(tmp_path / "out" / f"single{number}", b"")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(save, range(16)))
    found = contents(tmp_path / "out")
    assert len(found) == 10 + 16
    assert len(set(found.values()) - {b""}) == 1
    assert holds_whole_result(tmp_path / "out")


@pytest.mark.parametrize("version", ["v1/case", "v2/ledger"])
def test_stored_ledgers_are_read(version):
    assert "result.json" in saved_result(Path(__file__).parents[1] / "formats" / version)[1]
