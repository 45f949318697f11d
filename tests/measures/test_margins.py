import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from phantoms import VOXEL_ORDERS, axial_grid, ellipsoid, reordered
from scipy.ndimage import binary_dilation

from glandfit.errors import InputError
from glandfit.geometry import Volume
from glandfit.io.read import read_mask
from glandfit.measures.margins import DIRECTIONS, Margin, expanded, parse_margins

SIZES = st.tuples(*[st.sampled_from([0, 0.7, 2, 3, 5.5])] * 6)


def lobed(tilt=(12, 3, 0)):
    grid = axial_grid((16, 40, 44), (3.0, 1.2, 1.3), tilt=tilt)
    lobes = ellipsoid(grid, (14, 9, 11)).array | ellipsoid(grid, (6, 6, 6), (9, 8, 5)).array
    return Volume(lobes, grid)


@pytest.mark.parametrize(
    ("text", "margin"),
    [
        ("3", Margin("PTV", 3, 3, 3, 3, 3, 3)),
        ("PTV=3,posterior=0", Margin("PTV", 3, 3, 3, 0, 3, 3)),
        (
            " CTV 2 = 2.5 mm, Posterior=.5MM ,superior=0",
            Margin("CTV 2", 2.5, 2.5, 2.5, 0.5, 2.5, 0),
        ),
        ("left=4,right=2", Margin("PTV", right=2, left=4)),
    ],
)
def test_margins_are_read(text, margin):
    assert Margin.parse(text) == margin


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "where a number belongs"),
        ("PTV", "where a number belongs"),
        ("nan", "where a number belongs"),
        ("1cm", "where a number belongs"),
        ("2,5", "without a direction"),
        ("3,back=0", "none of right, left"),
        ("posteror=3", "none of right, left"),
        ("post=3", "none of right, left"),
        ("3,left=1,LEFT=2", "sets left twice"),
        ("-2", "from 0 to 30 mm"),
        ("3,superior=31", "superior margin of PTV is 31 mm"),
        ("../up=3", "cannot name a target"),
        ("Seventeen_letters=3", "cannot name a target"),
        ("PTV=posterior=0", "none of|cannot name"),
    ],
)
def test_bad_margins_are_refused_with_the_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        Margin.parse(text)


@pytest.mark.parametrize(
    "texts", [["3", "ptv=5"], ["prostate=3"], [f"T{number}=1" for number in range(21)]]
)
def test_clashing_names_and_too_many_targets_are_refused(texts):
    with pytest.raises(InputError, match=r"would be named|at most 20"):
        parse_margins(texts)


def test_a_margin_describes_itself():
    assert Margin.parse("3,posterior=0").describe() == "3 mm, posterior 0 mm"


@pytest.mark.parametrize("tilt", [(0, 0, 0), (20, 5, 0)])
@pytest.mark.parametrize("size", [1.5, 3, 7])
def test_a_sphere_on_thick_slices_grows_by_its_margin(size, tilt):
    grid = axial_grid((17, 90, 90), (4.0, 0.7, 0.7), tilt=tilt)
    target = expanded(ellipsoid(grid, (20, 20, 20), (0, 0, 0.9)), Margin.parse(str(size)))
    radius = math.cbrt(target.mask.volume_ml * 750 / math.pi)
    assert radius == pytest.approx(20 + size, abs=0.25)
    assert target.warning is None


@pytest.mark.parametrize("direction", DIRECTIONS)
def test_each_direction_is_the_patients_on_a_tilted_grid(direction):
    mask = ellipsoid(axial_grid((24, 60, 60), (2.0, 0.8, 0.8), tilt=(20, 10, 15)), (14, 14, 14))
    target = expanded(mask, Margin(**{direction: 6})).mask
    toward = {"left": (1, 0, 0), "posterior": (0, 1, 0), "superior": (0, 0, 1)}
    toward |= {"right": (-1, 0, 0), "anterior": (0, -1, 0), "inferior": (0, 0, -1)}
    # A sphere swept along a line is a capsule, centred half-way.
    assert target.centroid - mask.centroid == pytest.approx(
        3 * np.array(toward[direction]), abs=0.2
    )
    assert target.volume_ml - mask.volume_ml == pytest.approx(math.pi * 14**2 * 6 / 1000, rel=0.06)


def test_a_concave_gland_on_fine_voxels_matches_scipy():
    grid = axial_grid((70, 70, 70), 0.3)
    cup = ellipsoid(grid, (7, 7, 7)).array & ~ellipsoid(grid, (4, 4, 4), (0, 2, 4)).array
    z, y, x = (np.indices((17, 17, 17)) - 8) * 0.3
    kernel = (x / np.where(x > 0, 2.2, 1)) ** 2 + (y / np.where(y > 0, 1e-6, 1.6)) ** 2 + z**2 <= 1
    ours = expanded(Volume(cup, grid), Margin("T", 1, 2.2, 1.6, 0, 1, 1)).mask.array
    theirs = binary_dilation(cup, kernel)
    assert ours[theirs].all()
    assert binary_dilation(theirs, np.ones((3, 3, 3)))[ours].all()


def test_nothing_is_added_behind_the_gland_without_a_posterior_margin():
    mask = lobed(tilt=(0, 0, 0))
    (start, stop), target = mask.bounds(), expanded(mask, Margin.parse("3,posterior=0")).mask
    assert target.bounds()[1][1] == stop[1]
    assert target.bounds()[0][1] <= start[1] - 2


def test_no_margin_gives_the_gland():
    assert np.array_equal(expanded(lobed(), Margin()).mask.array, lobed().array)


@given(SIZES)
def test_a_target_holds_the_gland_and_lies_within_a_larger_target(sizes):
    mask = lobed()
    target = expanded(mask, Margin("T", *sizes)).mask.array
    assert target[mask.array].all()
    assert expanded(mask, Margin("T", *np.add(sizes, 0.5))).mask.array[target].all()


@given(st.sampled_from(VOXEL_ORDERS))
def test_voxel_order_changes_nothing(order):
    mask, margin = lobed(), Margin("T", 1, 2, 3, 0, 4, 5)
    other = read_mask(reordered(mask.with_array(mask.array.astype(np.uint8)), *order))
    target = expanded(other, margin).mask
    assert target.grid.matches(other.grid)
    assert np.array_equal(target.axial().array, expanded(mask, margin).mask.array)


def test_the_scans_edge_is_reported_with_what_it_cuts_off():
    mask = ellipsoid(axial_grid((14, 70, 70)), (20, 20, 20))
    target = expanded(mask, Margin.parse("CTV=7"))
    caps_ml = 2 * math.pi * 6**2 * (27 - 6 / 3) / 1000
    assert target.cut_off_ml == pytest.approx(caps_ml, rel=0.2)
    assert target.warning.startswith("CTV reaches beyond the edge of the scan")
    assert target.to_json()["margin_mm"]["left"] == 7
