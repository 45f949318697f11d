"""Generated and damaged tables, points, NIfTI headers, DICOM slices and ledgers.

Each gives a value or an `InputError`. Set FUZZ to the number of inputs, for a longer search.
"""

import gzip
import io
import json
import os
import random
from contextlib import suppress

import nibabel as nib
import numpy as np
import openpyxl
import pytest
from dicom_phantoms import enhanced, noise, save, series_datasets, tilted_grid

from glandfit.cohort.discovery import read_cohort
from glandfit.errors import InputError
from glandfit.io.dicom.study import read_series
from glandfit.io.nifti import decode_nifti, encode_nifti
from glandfit.io.output import LEDGER, save_file, save_folder
from glandfit.io.points import read_points

SEEDS = range(int(os.environ.get("FUZZ", 100)))
SCAN = noise(tilted_grid((3, 4, 5), pitch=9))
HEADINGS = ["x", "y", "z", "r", "a", "s", "X (cm)", "label", "defined", "coordinate system", "#"]
HEADINGS += ["# columns = id", "positionStatus", "case", "image", "mask", "add", "lesion", ""]
CELLS = ["1", "0", "-2,5", "1e308", "3 mm", "4 kg", "RAS", "a.nii", "a|b", "|", "~nobody/x", '"']
CELLS += ["", " ", "'=1", "=1", "\n", "\r", "é", "٣", "²", "x" * 300 + "/y", "total", ".", "\ud7ff"]
VALUES = [None, True, -1, 1e999, "", "RAS", "um", "\ud800", [], [1, 2, 3], [[1, 2, 3]], {}, 10**400]


def damaged(data, draw, within=None):
    data = bytearray(data)
    for _ in range(draw.randint(1, 3)):
        at, size = draw.randrange(min(within or len(data), len(data))), draw.randint(1, 4)
        new = draw.choice([draw.randbytes(size), b"\xff" * size, bytes(size), b"\x7f" * size, b""])
        data[at : at + size] = new
    return bytes(data)


def with_one_value_changed(value, draw):
    if not isinstance(value, dict | list) or not value or draw.random() < 0.15:
        return draw.choice(VALUES)
    key = draw.choice(list(value) if isinstance(value, dict) else range(len(value)))
    changed = value.copy()
    changed[key] = with_one_value_changed(value[key], draw)
    if draw.random() < 0.1:
        del changed[key]
    return changed


def check_points(path):
    """What is read is finite, and comes back the same from the file that is written for it."""
    try:
        points = read_points(path)
    except InputError:
        return
    assert points.positions.shape == (len(points.labels), 3) and np.isfinite(points.positions).all()
    (again := path.with_name(f"again{points.suffix}")).write_bytes(points.encode(points.positions))
    assert read_points(again).positions == pytest.approx(points.positions, abs=1e-2)


def test_tables(tmp_path):
    for draw in map(random.Random, SEEDS):
        header = [*draw.choice(["xyz", "ras", ["image"], ["mask"]]), *draw.sample(HEADINGS, 2)]
        draw.shuffle(header)
        rows = [[draw.choice(CELLS) if draw.random() < 0.3 else "1" for _ in header] for _ in "ab"]
        titles = draw.choice([[], [], [["# CoordinateSystem = RAS"]], [[draw.choice(CELLS)]]])
        text = "\n".join(map(draw.choice(",;\t").join, [*titles, header, *rows]))
        path = tmp_path / draw.choice(["t.csv", "t.fcsv"])
        path.write_bytes(text.encode(draw.choice(["utf-8", "utf-16", "cp1252"]), "replace"))
        check_points(path)
        with suppress(InputError):
            assert read_cohort(path, draw.choice(["scans", "masks"]))


def test_workbooks(tmp_path):
    book = openpyxl.Workbook()
    for row in ("xyz", (1, 2.5, 3)):
        book.active.append(list(row))
    book.save(sound := io.BytesIO())
    for draw in map(random.Random, SEEDS):
        (tmp_path / "p.xlsx").write_bytes(damaged(sound.getvalue(), draw))
        check_points(tmp_path / "p.xlsx")


def test_markups(tmp_path):
    point = {"label": "F", "position": [1, 2, 3], "positionStatus": "defined"}
    markup = {"type": "Line", "coordinateSystem": "RAS", "coordinateUnits": ["mm", "UCUM"]}
    sound = {"markups": [markup | {"controlPoints": [point, point]}]}
    for draw in map(random.Random, SEEDS):
        (tmp_path / "p.mrk.json").write_text(json.dumps(with_one_value_changed(sound, draw)))
        check_points(tmp_path / "p.mrk.json")


def test_nifti_headers():
    second = nib.Nifti2Image(SCAN.array, np.diag([1, 2, 3, 1])).to_bytes()
    for draw in map(random.Random, SEEDS):
        data = damaged(draw.choice([encode_nifti(SCAN, b"comment"), second]), draw, 380)
        if draw.random() < 0.2:
            data = damaged(gzip.compress(data), draw)
        with suppress(InputError):
            assert np.isfinite(decode_nifti(io.BytesIO(data), "It")[0].grid.corners).all()


@pytest.mark.parametrize("as_one_file", [False, True])
def test_dicom_headers(tmp_path, as_one_file):
    """One damaged slice may be refused or left out, but never unseen."""
    datasets = series_datasets(SCAN)
    path = max(save([enhanced(datasets)] if as_one_file else datasets, tmp_path).iterdir())
    sound = path.read_bytes()
    for draw in map(random.Random, SEEDS[::2]):
        path.write_bytes(sound[:132] + damaged(sound[132:], draw, len(sound) - 260))
        with suppress(InputError):
            series = read_series(tmp_path)
            assert len(series.images) == 3 or series.notes[1:] or "of 2 series" in series.notes[0]


def test_ledgers(tmp_path):
    """However the ledger is damaged, a person's file stays."""
    save_file(save_folder(tmp_path, {"a": b"1"}, kind="segment") / "b", b"2", command="convert")
    sound = json.loads((tmp_path / LEDGER).read_bytes())
    for name in "ab":
        (tmp_path / name).write_bytes(b"mine")
    for draw in map(random.Random, SEEDS):
        (tmp_path / LEDGER).write_text(json.dumps(with_one_value_changed(sound, draw)))
        with pytest.raises(InputError):
            save_folder(tmp_path, {"a": b"3"}, kind="segment")
        with pytest.raises(InputError):
            save_file(tmp_path / "b", b"3")
