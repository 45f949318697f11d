"""A gland as a stack of contours: automatic landmarks from a mask, and the way back.

A stack is a (LEVELS, LANDMARKS, 3) array of points. Its levels are equally thick slabs from apex
to base, each with one contour in its middle. Landmark 0 is posterior, and the rest follow at equal
angles toward the patient's right.
"""

import cv2
import numpy as np

from glandfit.geometry import Array, Grid, Surface, Volume

LEVELS = 10
LANDMARKS = 32

_ANGLES = np.pi / 2 + np.arange(LANDMARKS) * 2 * np.pi / LANDMARKS
RAYS = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)], 1)


def outline(region: Array, grid: Grid) -> Array:
    """(LANDMARKS, 2) points round a region in one slice of an upright grid.

    Each lies on a ray from the centroid, as far out as keeps the area of its sector. That is the
    boundary where the ray crosses it once, and a fair compromise where it crosses more often.
    """
    image = region.astype(np.float32)
    pixel = grid.spacing[:0:-1]
    moments = cv2.moments(np.pad(image, ((0, 0), (0, 2))))  # Two columns would be read as points.
    centre = np.array([moments["m10"], moments["m01"]]) / moments["m00"]
    step = pixel.min() / 2
    radii = np.arange(step / 2, np.hypot(*(image.shape[::-1] * pixel)), step)
    at = (centre + RAYS[:, None] * radii[:, None] / pixel).astype(np.float32)
    reach = np.sqrt(2 * step * cv2.remap(image, at, None, cv2.INTER_LINEAR) @ radii)
    return grid.origin[:2] + centre * pixel + RAYS * np.maximum(reach, step)[:, None]


def outlines(mask: Volume) -> Array:
    """(slices, LANDMARKS, 3): the outline of each slice of an upright mask that holds gland."""
    part = mask.cropped()
    used = np.flatnonzero(part.array.any((1, 2)))
    flat = np.stack([outline(part.array[index], part.grid) for index in used])
    return _at_heights(flat, heights(part.grid)[used])


def stack_of(mask: Volume) -> Array:
    """The landmarks of an upright mask."""
    drawn = outlines(mask)
    half = mask.grid.spacing[0] / 2
    apex, base = drawn[0, 0, 2] - half, drawn[-1, 0, 2] + half
    return contours_at(drawn, apex + (base - apex) * (np.arange(LEVELS) + 0.5) / LEVELS)


def heights(grid: Grid) -> Array:
    """The z of each slice of an upright grid."""
    return grid.origin[2] + grid.spacing[0] * np.arange(grid.shape[0])


def nearest_slices(grid: Grid, z: Array) -> Array:
    index = np.floor((z - grid.origin[2]) / grid.spacing[0] + 0.501).astype(int)
    return np.clip(index, 0, grid.shape[0] - 1)


def ends(stack: Array) -> tuple[float, float]:
    """The z of the apex and of the base."""
    first, last = stack[0, 0, 2], stack[-1, 0, 2]
    half = (last - first) / (LEVELS - 1) / 2
    return float(first - half), float(last + half)


def contours_at(contours: Array, z: Array) -> Array:
    """Contours interpolated at other heights; beyond the first and the last, copies of them."""
    weights = np.stack([np.interp(z, contours[:, 0, 2], row) for row in np.eye(len(contours))], 1)
    return _at_heights(np.tensordot(weights, contours[..., :2], 1), z)


def _at_heights(flat: Array, z: Array) -> Array:
    return np.dstack([flat, np.repeat(z[:, None], LANDMARKS, 1)])


def mirrored(points: Array) -> Array:
    """(..., LANDMARKS, 2 or 3) contours with left and right exchanged, about x = 0."""
    result = points[..., -np.arange(LANDMARKS), :]
    result[..., 0] *= -1
    return result


def centre_and_spread(stacks: Array) -> tuple[Array, Array]:
    """The mean and the standard deviation of each coordinate of (..., LEVELS, LANDMARKS, 3)."""
    return stacks.mean((-3, -2), keepdims=True), stacks.std((-3, -2), keepdims=True)


def radial_depth(stack: Array, grid: Grid) -> Array:
    """How far each voxel of an upright grid is inside its slice's contour, along the ray."""
    x = (grid.origin[0] + grid.spacing[2] * np.arange(grid.shape[2])).astype(np.float32)
    y = (grid.origin[1] + grid.spacing[1] * np.arange(grid.shape[1])).astype(np.float32)[:, None]
    depth = np.empty(grid.shape, np.float32)
    for index, contour in enumerate(contours_at(stack, heights(grid)).astype(np.float32)):
        centre = contour.mean(0)
        u, v, _ = (contour - centre).T
        dx, dy = x - centre[0], y - centre[1]
        reach = np.interp(np.arctan2(dy, dx), np.arctan2(v, u), np.hypot(u, v), period=2 * np.pi)
        depth[index] = reach - np.sqrt(dx * dx + dy * dy)
    return depth


def depth_in(stack: Array, grid: Grid) -> Volume:
    """Millimetres inside the stack's side, apex or base, whichever is nearest; negative outside."""
    apex, base = ends(stack)
    z = heights(grid)
    from_end = np.minimum(z - apex, base - z).astype(np.float32)[:, None, None]
    return Volume(np.minimum(radial_depth(stack, grid), from_end), grid)


def surface_of(stack: Array) -> Surface:
    """The closed surface through a stack's contours, capped at apex and base."""
    centres = stack.mean(1)
    tips = 1.5 * centres[[0, -1]] - 0.5 * centres[[1, -2]]
    index = np.arange(LEVELS * LANDMARKS).reshape(LEVELS, LANDMARKS)
    after = np.roll(index, -1, 1)
    apex = np.full(LANDMARKS, index.size)
    corners = [
        (index[:-1], after[:-1], after[1:]),
        (index[:-1], after[1:], index[1:]),
        (apex, after[0], index[0]),
        (apex + 1, index[-1], after[-1]),
    ]
    faces = np.concatenate([np.stack(each, -1).reshape(-1, 3) for each in corners])
    return Surface(np.concatenate([stack.reshape(-1, 3), tips]), faces)
