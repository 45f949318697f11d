"""From two boundaries to a pair of maps that fold nowhere and undo each other."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from glandfit.fusion.boundary import NO_SIDE, Boundary
from glandfit.fusion.matching import NO_GUIDES, Guides, Match, match
from glandfit.fusion.priors import CLINICAL, Priors
from glandfit.fusion.uncertainty import error95_mm
from glandfit.fusion.warp import Spline, Warp, faded
from glandfit.geometry import Array, Grid, Surface
from glandfit.statistics.procrustes import Similarity, procrustes

ROUND_TRIP_MM = 0.07
_SAME_AXES = np.eye(3)
_LEAST_JACOBIAN = 0.25
"""At the knots. Tissue that is squeezed more than this could fold between them."""
_KNOTS, _WHOLE, _FADED = 0.24, 0.3, 1.5
"""In radii: the knots' spacing, and how far out the deformation is whole, and has died away."""


@dataclass(frozen=True, eq=False)
class Registration:
    """A map from MR to ultrasound, its inverse and its error.

    Attributes:
        gland: The MR's.
        match: The fit, which ends in the ultrasound's patient axes.
        pose: The rigid motion that is nearest to the fit, over the gland.
        spline: What comes before the pose. A rigid registration has none.
        axes: (3, 3), from the ultrasound's own coordinates to its patient axes. The maps end and
            start in its own.
        stiffened: Whether the deformation that fits best would have folded.
    """

    gland: Boundary
    match: Match
    pose: Similarity
    spline: Spline | None
    axes: Array
    stiffened: bool = False

    @cached_property
    def to_us(self) -> Warp:
        """Takes MR points to the ultrasound."""
        pose = Similarity(1, self.axes.T @ self.pose.rotation, self.axes.T @ self.pose.translation)
        return Warp((self.spline, pose) if self.spline else (pose,))

    @cached_property
    def to_mr(self) -> Warp:
        """The inverse of a spline is no spline, so it gets knots as close as it needs."""
        pose = self.to_us.steps[-1]
        assert isinstance(pose, Similarity)
        if self.spline is None:
            return Warp((pose.inverse(),))
        for fineness in (1.0, 1.5, 2.2, 3.0):
            spacing = self.spline.knots.spacing / fineness
            grid = Grid.covering(_lattice(self.gland).corners, spacing)
            back = Warp((pose.inverse(), self.spline.inverse(grid)))
            if self._round_trip(back) < ROUND_TRIP_MM:
                break
        return back

    def error95_mm(self, points: Array) -> Array:
        """For (n, 3) MR points, the radius that holds the true place 19 times in 20."""
        radii = error95_mm(self.match, points, self.gland.beyond_mm(points))
        if self.spline is None:
            radii += np.linalg.norm(self.match(points) - self.pose(points), axis=1)
        return radii

    @cached_property
    def completed(self) -> Surface:
        """The whole ultrasound gland, from the MR's shape and the points that are on no cut."""
        from glandfit.correction import complete

        assert self.gland.surface
        found, outline = self.match, self.match.problem.outline
        points = outline.points[outline.flat == NO_SIDE] * self.gland.radius_mm + found.us_middle
        whole = complete(self.gland.surface, points)
        return Surface(whole.vertices @ self.axes, whole.faces).outward()

    @cached_property
    def round_trip_mm(self) -> float:
        """The largest error there and back, in and around the gland."""
        return self._round_trip(self.to_mr)

    @cached_property
    def jacobians(self) -> Array:
        """At points spread through the gland."""
        return self.to_us.jacobians(_inner_points(self.gland)) * np.linalg.det(self.axes)

    def _round_trip(self, back: Warp) -> float:
        radius = self.gland.radius_mm
        points = Grid.covering(self.gland.points, 0.17 * radius, 0.3 * radius).points()
        return float(np.linalg.norm(back(self.to_us(points)) - points, axis=-1).max())


def register(
    mr: Boundary,
    us: Boundary,
    guides: Guides = NO_GUIDES,
    *,
    rigid: bool = False,
    axes: Array = _SAME_AXES,
    clinical: Priors = CLINICAL,
) -> Registration:
    """Fit the MR gland to the ultrasound's, stiffening its tissue until nothing folds.

    Args:
        mr: The whole MR gland.
        us: What is known of the ultrasound gland, in patient axes.
        guides: Landmarks and the urethra, in the same axes.
        rigid: Whether to keep only the turn and the shift.
        axes: What turned the ultrasound's own coordinates into patient axes.
        clinical: The constants for contours that disagree.

    Returns:
        The registration.

    Example:
        >>> gland = Boundary.of_mask(glandfit.read_mask("mask.nii.gz"))
        >>> register(gland, gland).to_us([0, 0, 0]).round(1) + 0
        array([0., 0., 0.])
    """
    inner, softness = _inner_points(mr), 1.0
    while True:
        found = match(mr, us, guides, clinical=clinical, softness=softness)
        pose = procrustes(inner, found(inner), scale=False)
        spline = None if rigid else _spline(found, pose, mr)
        if spline is None or spline.least_jacobian > _LEAST_JACOBIAN:
            return Registration(mr, found, pose, spline, axes, softness < 1)
        softness /= 2


def _lattice(gland: Boundary) -> Grid:
    return Grid.covering(gland.points, _KNOTS * gland.radius_mm, _FADED * gland.radius_mm)


@lru_cache(1)
def _inner_points(gland: Boundary) -> Array:
    assert gland.surface is not None, "The MR gland must be whole."
    lattice = Grid.covering(gland.points, 0.17 * gland.radius_mm)
    return lattice.to_points(np.argwhere(gland.surface.rasterised(lattice).array))


def _spline(found: Match, pose: Similarity, gland: Boundary) -> Spline:
    """What is left of the motion without its pose. Far from the gland, that is nothing."""
    back, margin = pose.inverse(), _WHOLE * gland.radius_mm
    low, high = gland.points.min(0) - margin, gland.points.max(0) + margin
    return faded(lambda points: back(found(points)) - points, _lattice(gland), low, high)
