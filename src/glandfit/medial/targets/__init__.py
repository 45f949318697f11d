"""What a figure is fitted to: one protocol, with a mask, points and the sum of any targets."""

from __future__ import annotations

import numpy as np

from glandfit.geometry import Array, Grid, Surface, Volume
from glandfit.medial.targets.combined import SumTarget
from glandfit.medial.targets.mask import MaskTarget
from glandfit.medial.targets.points import PointTarget
from glandfit.medial.targets.protocol import Edges, Target

__all__ = ["Edges", "MaskTarget", "PointTarget", "SumTarget", "Target", "as_target"]


def as_target(source: Volume | Surface | Array | Target) -> Target:
    """A target of a mask, a probability map, a mesh or (n, 3) boundary points.

    A closed mesh is filled. Of an open one, only the vertices count.
    """
    if isinstance(source, Target):
        return source
    if isinstance(source, Volume):
        return MaskTarget.of(source)
    if not isinstance(source, Surface):
        return PointTarget.of(source)
    if not source.is_closed:
        return PointTarget.of(source.vertices)
    spacing = np.ptp(source.vertices, axis=0).max() / 96
    return MaskTarget.of(source.rasterised(Grid.covering(source.vertices, spacing, 2 * spacing)))
