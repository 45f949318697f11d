"""A network of format 2 still opens. The sample's graph is two thresholds, to keep it small."""

from pathlib import Path

import numpy as np
from phantoms import axial_grid, ellipsoid

import glandfit
from glandfit.measures.overlap import dice

SAMPLE = Path(__file__).parent / "v2" / "network.model"


def test_it_still_outlines_its_structures_and_expects_a_dice():
    models = glandfit.load_models(SAMPLE)
    assert (models.modality, models.structures) == ("ct", ("Prostate", "Urethra"))
    grid = axial_grid((24, 96, 96), (3.0, 1.0, 1.0))
    gland, urethra = ellipsoid(grid, (22, 18, 20)), ellipsoid(grid, (5, 5, 14))
    units = np.select([urethra.array, gland.array], [600, 180], -100).astype("f4")
    result = glandfit.segment(gland.with_array(units), model=models)
    assert dice(result.mask, gland) > 0.93
    assert dice(result.structures["Urethra"].voxels(grid), urethra) > 0.8
    low, high = result.expected_dice_range
    assert 0.85 < low < result.expected_dice < high
