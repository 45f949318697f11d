import csv
import io
import json

import numpy as np
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from glandfit.errors import InputError
from glandfit.io.points import encode_points, read_points
from glandfit.io.tables import encode_table, read_number, read_table

POSITIONS = np.array([[1.5, -2, 30], [4, 5.25, -6]])


def points_of(tmp_path, text, name="points.csv"):
    (tmp_path / name).write_bytes(text.encode())
    return read_points(tmp_path / name)


@pytest.mark.parametrize(
    "text",
    [
        "x,y,z\n1.5,-2,30\n4,5.25,-6",
        "\ufeffX;Y;Z\r\n1,5;-2;30\r\n\r\n4;5,25;-6\r\n;;\r\n",
        "Targets, left side\n\nname\tZ (mm)\tY (mm)\tX (mm)\na\t30\t-2\t1.5\nb\t-6\t5.25\t4\n",
        'sep=,\nx , y , z,\n"1,5", \N{MINUS SIGN}2, 3e1,\n+4, 5.25 mm, -6.,\n',
    ],
)
def test_a_table_as_spreadsheets_save_it(tmp_path, text):
    assert points_of(tmp_path, text).positions == pytest.approx(POSITIONS)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1,2,3\n", "no header row"),
        ("x,y,z\n", "no rows"),
        ("x,y,z\n1,5,2,5,3,5\n", "line 2 has more cells"),
        ("x,y,z\n1,2,3\n1,,3\n", "line 3: '' in column y"),
        ("x,y,z\n1,nan,3\n", "not a plain number"),
        ("x,y,z,X\n1,2,3,4\n", "two columns named x"),
    ],
)
def test_an_ambiguous_table_is_refused_with_the_place(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        points_of(tmp_path, text)


def test_moved_points_keep_their_other_columns(tmp_path):
    points = points_of(tmp_path, "Name;X;Y;Z;Dose\nb;1;2;3;-5\na;4;5;6;high\n")
    assert points.encode(points.positions - 2).decode().splitlines() == [
        "Name,X,Y,Z,Dose",
        "b,-1.0,0.0,1.0,-5",
        "a,2.0,3.0,4.0,high",
    ]


@pytest.mark.parametrize(("system", "signs"), [("LPS", [1, 1, 1]), ("RAS", [-1, -1, 1])])
def test_markups_follow_their_own_coordinate_system(tmp_path, system, signs):
    placed = [{"label": "F", "position": each} for each in (POSITIONS * signs).tolist()]
    unplaced = {"position": [0, 0, 0], "positionStatus": "undefined"}
    document = {"markups": [{"coordinateSystem": system, "controlPoints": [*placed, unplaced]}]}
    points = points_of(tmp_path, json.dumps(document), "F.mrk.json")
    assert points.positions == pytest.approx(POSITIONS)
    assert json.loads(points.encode(points.positions)) == document


@given(st.sampled_from(["=", "+", "-", "@", " =", "\t"]), st.text("abc(,\"'\n", min_size=1))
def test_no_cell_is_a_formula(start, rest):
    rows = list(csv.reader(io.StringIO(encode_table([{"case": f"{start}A{rest}"}]).decode())))
    assert rows == [["case"], [f"'{start}A{rest}"]]


def test_a_row_of_totals_is_not_a_point(tmp_path):
    (tmp_path / "p.csv").write_text("name,x,y,z\na,1,2,3\nb,1,2,3\nTotal,2,4,6\n")
    with pytest.raises(InputError, match="line 4: 'Total' looks like a summary"):
        read_points(tmp_path / "p.csv")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["Série A", "São João", "Ærø", "O\u2019Brien ±", "µ", "ñ"])
def test_text_in_each_encoding_that_excel_saves(tmp_path, encoding, name):
    (tmp_path / "t.txt").write_bytes(f"case\timage\r\n{name}\ta.nii\r\n".encode(encoding))
    assert read_table(tmp_path / "t.txt", ["image"]).rows == [{"case": name, "image": "a.nii"}]


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_a_workbook_is_read_from_the_sheet_that_has_the_columns(tmp_path):
    rows = [["Targets"], [], [None, "Name", "X", "Y", "Z"], [None, 7, 1.5, -2, 30]]
    points = read_points(workbook(tmp_path / "p.xlsx", notes=[["Ask"]], targets=rows))
    assert (points.positions.tolist(), points.labels) == ([[1.5, -2, 30]], ["7"])
    assert points.suffix == ".csv"
    with pytest.raises(InputError, match="2 sheets: old, new"):
        read_points(workbook(tmp_path / "p.xlsx", old=rows, new=rows))
    with pytest.raises(InputError, match="not a workbook"):
        points_of(tmp_path, "x,y,z\n1,2,3", "p.xlsx")


@pytest.mark.parametrize(
    ("heading", "cell"),
    [
        ("PSA (ng/ml)", "6,2"),
        ("PSA [µg/L]", "6.2"),
        ("psa_ng_per_ml", "6.2"),
        ("PSA, ng/mL", "6.2"),
        ("PSA in ng/dl", "620"),
        ("PSA", "6.2 ng/mL"),
    ],
)
def test_a_unit_in_a_heading_or_a_cell(tmp_path, heading, cell):
    (tmp_path / "t.csv").write_text(f"{heading};PSA (free)\n{cell};1", encoding="utf-8")
    assert read_table(tmp_path / "t.csv", ["psa"]).number(0, "psa", "ng/ml") == pytest.approx(6.2)


def test_a_unit_that_cannot_be_converted_is_refused(tmp_path):
    with pytest.raises(InputError, match="is in nmol/l"):
        read_number("1", "PSA (nmol/L)", "ng/ml")
    with pytest.raises(InputError, match="is in px"):
        points_of(tmp_path, "x (px),y (px),z (px)\n1,2,3")


FCSV = (
    "# Markups fiducial file version = 4.10\n# CoordinateSystem = {}\n"
    "# columns = id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID\n"
    "F_0,{},0,0,0,1,1,1,0,T1,,{}\n"
)


@pytest.mark.parametrize("name", ["p.csv", "p.fcsv"])
@pytest.mark.parametrize(
    "text",
    [
        FCSV.format("RAS", "-12,-9,-4", ""),
        FCSV.format("0", "-12,-9,-4", "volume"),
        FCSV.format("1", "12,9,-4", ""),
        FCSV.format("LPS", "12,9,-4", "volume,2,0"),
        FCSV.format("RAS,,,", "-12,-9,-4", "").replace(",", ";"),
        "label,r,a,s,defined,selected,visible,locked,description\nT1,-12,-9,-4,1,1,1,0,",
        "label\tl\tp\ts\nT1\t12\t9\t-4",
        "label,R (cm),A (cm),S (cm)\nT1,-1.2,-0.9,-0.4",
        "label,x,y,z,Coordinate system\nT1,-12,-9,-4,ras",
    ],
)
def test_points_are_read_and_written_back_in_the_axes_that_they_declare(tmp_path, text, name):
    points = points_of(tmp_path, text, name)
    assert (points.positions, points.labels) == (pytest.approx(np.array([[12, 9, -4]])), ["T1"])
    moved = points_of(tmp_path, points.encode(points.positions + 90).decode(), name)
    assert moved.positions == pytest.approx(np.array([[102, 99, 86]]))


@pytest.mark.parametrize(
    "text",
    [
        FCSV.format("IJK", "1,2,3", ""),
        FCSV.format("", "1,2,3", "").replace("# CoordinateSystem = \n", ""),
        "Targets in RAS\nx,y,z\n1,2,3",
    ],
)
def test_unclear_axes_are_asked_for(tmp_path, text):
    with pytest.raises(InputError, match="CoordinateSystem = RAS"):
        points_of(tmp_path, text)


def markups(*points):
    return json.dumps({"markups": [{"controlPoints": points}]})


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("label,l,p,s,defined\nApex,,,,0\nT1,1,2,3,1", "p.csv"),
        (FCSV.format("LPS", "1,2,3", ",2,0") + "2,0,0,0,0,0,0,1,1,1,0,Apex,,,3,0", "p.fcsv"),
        (
            markups(
                {"label": "Apex", "position": "", "positionStatus": "missing"},
                {"label": "T1", "position": [1, 2, 3]},
            ),
            "p.mrk.json",
        ),
    ],
)
def test_a_point_that_is_not_placed_is_named(tmp_path, text, name):
    points = points_of(tmp_path, text, name)
    for each in (points, points_of(tmp_path, points.encode(points.positions).decode(), name)):
        assert (each.positions.tolist(), each.labels) == ([[1, 2, 3]], ["T1"])
        assert "not placed: Apex" in each.notes[0]


@pytest.mark.parametrize("fields", [{}, {"position": [1, 2]}, {"position": [1, None, 3]}])
def test_a_point_without_a_whole_position_is_refused_by_name(tmp_path, fields):
    text = markups({"position": [1, 2, 3]}, {"label": "Apex", **fields})
    with pytest.raises(InputError, match="point Apex has no position"):
        points_of(tmp_path, text, "p.mrk.json")


@pytest.mark.parametrize("suffix", [".csv", ".fcsv", ".mrk.json"])
@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.text('aé=+,;"#山±≥ 1', max_size=6).map(str.strip), min_size=2, max_size=2))
def test_written_points_keep_their_places_and_names(tmp_path_factory, suffix, labels):
    text = encode_points(POSITIONS, labels, suffix).decode()
    points = points_of(tmp_path_factory.mktemp("points"), text, f"p{suffix}")
    assert (points.positions, points.labels) == (pytest.approx(POSITIONS), labels)
