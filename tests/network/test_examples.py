"""What the network is shown in training, and what it is told of it."""

import numpy as np
import pytest
from phantoms import axial_grid, ellipsoid
from scipy.ndimage import map_coordinates

from glandfit.network import examples
from glandfit.network.subjects import IMAGE, Subject
from glandfit.network.task import GEL, PERIPHERAL, Labelled, Task

GRID = axial_grid((24, 96, 96), (3.5, 1.2, 1.2))
GLAND, RECTUM = ellipsoid(GRID, (22, 17, 20)), ellipsoid(GRID, (12, 10, 35), (0, 30, 0))
SCAN = GLAND.with_array(np.random.default_rng(0).uniform(1, 2, GRID.shape).astype("f4"))
TASK = Task("mr", ("Prostate", "Rectum"), zones=True)


def batches(case, count=10):
    subject = Subject.of(case, TASK)
    return [examples.batch([subject], TASK, np.random.default_rng(n), 64) for n in range(count)]


def test_slabs_are_sampled_as_scipy_interpolates():
    subject = Subject.of(Labelled(SCAN, {"Prostate": GLAND}), TASK)
    points = np.random.default_rng(1).uniform(-5, 120, (3, 4, 8, 8)).astype("f4")
    indices = points / GRID.spacing[:, None, None, None] - 0.5
    expected = map_coordinates(subject.fine[IMAGE], indices, order=1, mode="nearest")
    assert subject.sample(points, coarse=False)[IMAGE] == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize(("name", "mask"), [("Prostate", GLAND), ("Rectum", RECTUM)])
def test_nothing_is_learnt_of_what_a_case_lacks(name, mask):
    known = np.sum([each.known.sum((0, 2, 3)) for each in batches(Labelled(SCAN, {name: mask}))], 0)
    taught = {output for output, total in zip(TASK.outputs, known, strict=True) if total}
    assert taught == ({"Prostate", GEL} if name == "Prostate" else {"Rectum"})


def test_zones_are_taught_only_in_and_just_around_the_gland():
    behind = GRID.points()[..., 1] > GLAND.centroid[1]
    zones = tuple(GLAND.with_array(GLAND.array & side) for side in (behind, ~behind))
    output = TASK.outputs.index(PERIPHERAL)
    found = batches(Labelled(SCAN, {"Prostate": GLAND}, zones))
    known, gland = (
        np.concatenate([each.known[:, output] for each in found]),
        np.concatenate([each.maps[:, 0] for each in found]),
    )
    assert (known * gland).sum() > 0.8 * known.sum() > 0


def test_gel_lies_between_the_gland_and_the_rectum_and_is_neither(monkeypatch):
    monkeypatch.setattr(examples, "SPACER_SHARE", 1.0)
    maps = np.concatenate(
        [each.maps for each in batches(Labelled(SCAN, {"Prostate": GLAND, "Rectum": RECTUM}), 4)]
    )
    gland, rectum, gel = (maps[:, TASK.outputs.index(n)] > 0.5 for n in ("Prostate", "Rectum", GEL))
    assert not (gel & (gland | rectum)).any()
    shown = [
        index for index in range(len(maps)) if all(e[index].any() for e in (gland, gel, rectum))
    ]
    rows = [[np.nonzero(each[index])[0].mean() for each in (gland, gel, rectum)] for index in shown]
    assert len(rows) > 10 and (np.diff(rows) > 0).mean() > 0.95
