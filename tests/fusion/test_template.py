import json

import numpy as np
import pytest
from dicom_phantoms import tilted_grid
from hypothesis import given
from hypothesis import strategies as st

from glandfit import InputError
from glandfit.fusion.template import Template, place_template
from glandfit.geometry import Grid, Structure, Volume
from glandfit.geometry.grid import PATIENT_AXES
from glandfit.io.template import read_layout

TEMPLATE = Template(np.array([-30.0, 20, -40]), PATIENT_AXES)
FILE = """
name = "Fine"  # Ours
pitch_mm = [2.5, 4]
columns = "1 2 3 4 5"
rows = [1, 1.5, 2]
origin_hole = "3_1"
origin = [1, -2.5, 3]
missing = ["5_2"]
"""


def ball(centre, radius, name="Lesion", directions=PATIENT_AXES, spacing=0.25):
    grid = Grid.around(centre, int(2 * radius / spacing) + 3, spacing, directions)
    inside = np.linalg.norm(grid.points() - centre, axis=-1) < radius
    return Structure(name, Volume(inside, grid))


def chords(template, centre, radius):
    """Each hole's half chord through a sphere, which is negative if it misses."""
    found = {}
    for name, hole in template.holes.items():
        arm = centre - hole
        square = radius**2 - (arm @ arm - (arm @ template.directions[:, 0]) ** 2)
        found[name] = np.sign(square) * np.sqrt(abs(square))
    return found


@given(
    st.tuples(*[st.floats(-12, 12)] * 3),
    st.floats(3, 7),
    st.sampled_from([0, 0, 17]),
    st.booleans(),
)
def test_depths_through_a_sphere_and_its_margin_are_those_of_its_chords(at, radius, pitch, mirror):
    directions = tilted_grid(pitch=pitch).directions * (1, -1 if mirror else 1, 1)
    template = Template(-directions @ (40, -30, 30), directions)
    centre = np.array(at)
    rows = template.needles([ball(centre, radius)], margins_mm={"Lesion": 3})
    depth = (centre - template.origin) @ directions[:, 0]
    for meets, reach in (("target", radius), ("margin", radius + 3)):
        listed = {row["hole"]: row for row in rows if row["meets"] == meets}
        inner, outer = (chords(template, centre, reach + each) for each in (-0.4, 0.4))
        assert {hole for hole in inner if inner[hole] > 0} <= set(listed)
        for hole, row in listed.items():
            for half in (depth - row["depth_in_mm"], row["depth_out_mm"] - depth):
                assert outer[hole] > 0 and half <= outer[hole] + 0.01
                assert inner[hole] < 0 or half >= inner[hole] - 0.01


def test_a_needle_that_enters_twice_has_two_rows_and_retraction_counts_from_the_base():
    grid = Grid.around((0, -10, 0), (9, 3, 3), (5, 1, 1))
    array = np.zeros(grid.shape, bool)
    array[[1, 2, 6]] = True
    gland = Structure("Prostate", Volume(np.ones(grid.shape, bool), grid))
    rows = TEMPLATE.needles([Structure("Lesion", Volume(array, grid))], gland=gland)
    keys = ("hole", "depth_in_mm", "depth_out_mm", "length_mm", "retraction_mm")
    assert [[row[key] for key in keys] for row in rows] == [
        ["D4", 22.5, 32.5, 10, 30],
        ["D4", 47.5, 52.5, 5, 10],
    ]


@pytest.mark.parametrize("form", ["lines", "points", "mask"])
def test_holes_near_the_urethra_whatever_its_form(form):
    ends = np.array([[0.0, -9, 20], [0, -9, -20]])
    thread = Volume(
        np.ones((40, 1, 1), bool), Grid.around(ends.mean(0), (40, 1, 1), (1, 0.01, 0.01))
    )
    urethra = Structure(
        "Urethra", **{form: {"lines": [ends], "points": ends, "mask": thread}[form]}
    )
    rows = TEMPLATE.needles([ball(np.array([7.0, -10, 0]), 4)], urethra=urethra, urethra_mm=5.5)
    near = {row["hole"]: row["from_urethra_mm"] for row in rows if row["meets"] == "urethra"}
    assert near == pytest.approx({"D4": 1, "D3.5": 4, "c4": 5.1, "d4": 5.1}, abs=0.02)
    flagged = {row["hole"]: row["near_urethra"] for row in rows if row["meets"] == "target"}
    assert flagged == {"d4": True, "E4": False}
    (middle,) = (row for row in rows if row["hole"] == "D4")
    assert middle["depth_in_mm"] == pytest.approx(20 - np.sqrt(5.5**2 - 1), abs=0.02)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_gives_pitch_labels_and_origin(tmp_path, encoding):
    (path := tmp_path / "ours.toml").write_text(FILE, encoding, newline="\r\n")
    template = place_template(path, None, ball(np.array([0.0, -5, 30]), 3))
    assert template.holes["3_1"].tolist() == [1, -2.5, 3]
    assert template.holes["1_1.5"].tolist() == [-4, -6.5, 3] and "5_2" not in template.holes
    assert template.address(np.array([6, -10, 9]))["hole"] == "4_2"
    stored = json.loads(json.dumps(template.to_json()))
    assert Template.from_json(stored).layout == template.layout
    del stored["directions"]
    (path := tmp_path / "ours.json").write_text(json.dumps(stored), encoding)
    assert read_layout(path) == template.layout


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("[2.5, 4]", "0.5", "from 1 to 20 mm"),
        ("[2.5, 4]", "2,5", "not TOML"),
        ("[2.5, 4]", '"2,5"', "distance between holes"),
        ("pitch_mm", "pitch", "unknown key 'pitch'"),
        ("rows = [1, 1.5, 2]", "", "does not give the template's rows"),
        ("1 2 3 4 5", "ABCDE", "with spaces between"),
        ("1 2 3 4 5", "1 2 3 3 5", "same name"),
        ('"3_1"', '"D1"', "no hole 'D1'"),
        ("[1, -2.5, 3]", "[1, nan, 3]", "not a point"),
        ("origin = [1, -2.5, 3]", "", "no origin.*hole 3_1"),
        ("[1, -2.5, 3]", "[40, -2.5, 3]", "misses the gland.*35 mm to the patient's right"),
        ("[1, -2.5, 3]", "[1, -30, 3]", "misses the gland.*25 mm behind"),
        ("[1, -2.5, 3]", "[1, -2.5, 900]", "further than a needle reaches"),
    ],
)
def test_a_faulty_template_is_refused_with_the_cause(tmp_path, old, new, cause):
    (path := tmp_path / "ours.toml").write_text(FILE.replace(old, new))
    with pytest.raises(InputError, match=cause):
        place_template(path, None, ball(np.array([0.0, -5, 30]), 3))


def test_a_gland_wider_than_the_template_is_noted():
    gland = ball(np.array([15.0, -10, 0]), 20, spacing=1)
    assert place_template(None, None, gland) is None
    assert place_template("a-m0", "-15,20,0", gland).notes(gland) == []
    assert "4 mm to the patient's left" in place_template(None, "-30,20,0", gland).notes(gland)[0]
