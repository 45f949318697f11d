"""A simulated user who knows the true gland, and always mends the worst place first."""

import numpy as np
from scipy.spatial import KDTree

from glandfit.correction import BoundaryPoint, DrawnSlice, End


def worst_slice(mask, truth):
    """The axial slice with the most wrong voxels, redrawn. It may be an empty one."""
    index = int((mask.array != truth.array).sum((1, 2)).argmax())
    return DrawnSlice(0, index, truth.array[index])


def outline(mask):
    """(n, 3) patient points: the middle of each pixel's side that lies on a slice's outline."""
    part = mask.cropped(mask.grid.spacing)
    sides = [np.argwhere(np.diff(part.array, axis=axis)) + np.eye(3)[axis] / 2 for axis in (1, 2)]
    return _within(part.grid.to_points(np.concatenate(sides)), mask.grid)


def boundary(mask):
    """The outlines, and the faces between slices: the whole of a mask's boundary."""
    part = mask.cropped(mask.grid.spacing)
    faces = np.argwhere(np.diff(part.array, axis=0)) + np.array([0.5, 0, 0])
    return np.concatenate([outline(mask), _within(part.grid.to_points(faces), mask.grid)])


def _within(points, grid):
    """Where the scan cuts a gland off, there is no boundary."""
    at = grid.to_indices(points)
    return points[((at > -0.25) & (at < np.subtract(grid.shape, 0.75))).all(1)]


def worst_point(mask, truth):
    """A click on the true boundary, in any plane, where the two surfaces are furthest apart."""
    true = boundary(truth)
    drawn = boundary(mask) if mask.array.any() else truth.centroid[None]
    missed, _ = KDTree(drawn).query(true)
    strayed, nearest = KDTree(true).query(drawn)
    worst = missed.argmax() if missed.max() >= strayed.max() else nearest[strayed.argmax()]
    return BoundaryPoint(true[worst])


def worst_axial_point(mask, truth):
    """A click on the true outline of an axial slice, where the contour is furthest from it."""
    places = outline(truth)
    distances, _ = KDTree(boundary(mask)).query(places)
    return BoundaryPoint(places[distances.argmax()])


def edits(corrector, truth, choose, count):
    """So many edits, each chosen after seeing the result of those before."""
    made = []
    for _ in range(count):
        made.append(choose(corrector.apply(made), truth))
    return made


def mended(corrector, truth, choose, count):
    """The mask after those edits."""
    return corrector.apply(edits(corrector, truth, choose, count))


def ends(truth):
    """The true first and last slices."""
    start, stop = truth.bounds()
    return [End("apex", truth.grid.to_points(start)), End("base", truth.grid.to_points(stop - 1))]


def cross(truth):
    """Six first clicks, for want of a contour: the two ends of each axis through the middle."""
    points = boundary(truth)
    rays = points - truth.centroid
    along = rays / np.linalg.norm(rays, axis=1, keepdims=True) @ truth.grid.directions
    return points[np.concatenate([along.argmax(0), along.argmin(0)])]


def extremes(truth):
    """Another six first clicks: where the gland reaches furthest each way, often at a corner."""
    points = boundary(truth)
    found = []
    for along in np.concatenate([truth.grid.directions.T, -truth.grid.directions.T]):
        furthest = points[points @ along > (points @ along).max() - 0.1]
        found.append(furthest[np.linalg.norm(furthest - furthest.mean(0), axis=1).argmin()])
    return np.array(found)


def scattered(truth, count, seed):
    """Clicks by someone who spreads them roughly, each the remotest of five places at random."""
    random, points = np.random.default_rng(seed), boundary(truth)
    found = [random.choice(points)]
    while len(found) < count:
        offered = random.choice(points, 5)
        found.append(offered[KDTree(found).query(offered)[0].argmax()])
    return np.array(found)


def pasted(mask, truth, count):
    """The mask with its worst slices replaced by the true ones, and nothing else changed."""
    mask = mask.with_array(mask.array.copy())
    for _ in range(count):
        drawn = worst_slice(mask, truth)
        mask.array[drawn.index] = drawn.region
    return mask
