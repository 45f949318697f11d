import numpy as np
from medial_phantoms import random_gland

from glandfit.geometry import Surface
from glandfit.measures.overlap import dice
from glandfit.medial.boundary import basis_of
from glandfit.medial.comparison import is_creased
from glandfit.medial.pointmodel import (
    MESH,
    corresponding_points,
    entropy,
    matched_points,
    point_components,
    wrapped_points,
)
from glandfit.medial.targets import MaskTarget


def test_sliding_lowers_the_entropy_and_keeps_every_shape():
    masks = [random_gland(seed, bump=0.05 * seed) for seed in range(7)]
    *known, new = [MaskTarget.of(mask) for mask in masks]
    points, mesh = corresponding_points(known), basis_of(MESH).mesh
    model = point_components(points)
    assert entropy(model) < entropy(point_components(wrapped_points(known))) - 0.3
    for each, mask in zip(np.vstack([points, matched_points([new], model)]), masks, strict=True):
        assert not is_creased(each, mesh)
        assert dice(Surface(each, mesh.triangles).rasterised(mask.grid), mask) > 0.98
