"""Measures and margins against closed forms, and the ellipsoid formula on real glands.

python benchmarks/measures.py
"""

import itertools

import numpy as np
import SimpleITK as sitk
from common import MANIFEST, fastest
from scipy.spatial.transform import Rotation

from glandfit.cohort.discovery import read_cohort
from glandfit.geometry import Grid, Volume
from glandfit.geometry.smoothing import smooth_surface
from glandfit.io.read import read_mask
from glandfit.measures.gland import measure
from glandfit.measures.margins import Margin, expanded

RADII = np.array([24.0, 17.0, 20.0])
SPHERE_MM = 20.0


def scans():
    """Grids of 3 and 4 mm slices, tilted by up to 20 degrees and shifted at random."""
    random = np.random.default_rng(0)
    for thickness, pixel, pitch in itertools.product((3, 4), (0.5, 0.8), (0, 0, 0, 10, 20)):
        spacing = np.array([thickness, pixel, pixel])
        turn = Rotation.from_euler("xy", (pitch, pitch / 4), degrees=True).as_matrix()
        yield Grid.around(random.uniform(-2, 2, 3), 76 / spacing, spacing, turn[:, ::-1])


def by_distance_map(mask: Volume, size_mm: float) -> Volume:
    """The usual recipe: threshold SimpleITK's distance map."""
    image = mask.with_array(mask.array.astype(np.uint8)).to_itk()
    distances = sitk.SignedMaurerDistanceMap(image, squaredDistance=False, useImageSpacing=True)
    return mask.with_array(sitk.GetArrayFromImage(distances) <= size_mm)


def by_glandfit(mask: Volume, size_mm: float) -> Volume:
    return expanded(mask, Margin.parse(f"{size_mm}")).mask


def summary(errors) -> str:
    return f"mean {np.mean(errors):+.2f}, worst {max(errors, key=abs):+.2f}"


def diameters() -> None:
    errors = []
    for grid in scans():
        mask = Volume(np.linalg.norm(grid.points() / RADII, axis=-1) < 1, grid)
        errors.append(measure(mask, smooth_surface(mask)).dimensions_mm - 2 * RADII)
    names = ("Transverse", "Anteroposterior", "Longitudinal")
    for name, column in zip(names, np.transpose(errors), strict=True):
        print(f"{name} diameter of an ellipsoid, error in mm: {summary(column)}")


def margins() -> None:
    spheres = [Volume(np.linalg.norm(g.points(), axis=-1) < SPHERE_MM, g) for g in scans()]
    for size, method in itertools.product((2, 3, 5, 10), (by_glandfit, by_distance_map)):
        volumes = np.array([method(mask, size).volume_ml for mask in spheres])
        errors = np.cbrt(volumes * 750 / np.pi) - SPHERE_MM - size
        seconds = fastest(lambda method=method, size=size: method(spheres[0], size))
        print(
            f"{size} mm {method.__name__}, error of the radius in mm: {summary(errors)}; "
            f"{1000 * seconds:.0f} ms"
        )


def ellipsoid_formula() -> None:
    masks = [read_mask(case.mask) for case in read_cohort(MANIFEST)]
    measures = [measure(mask, smooth_surface(mask)) for mask in masks]
    ratios = [each.ellipsoid_volume_ml / each.volume_ml for each in measures]
    low, median, high = np.percentile(ratios, (0, 50, 100))
    print(f"Ellipsoid volume / volume, {len(ratios)} glands: {median:.2f} ({low:.2f}-{high:.2f})")


if __name__ == "__main__":
    diameters()
    margins()
    ellipsoid_formula()
