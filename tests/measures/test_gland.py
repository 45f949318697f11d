import json
import math

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from phantoms import VOXEL_ORDERS, axial_grid, ellipsoid, reordered

from glandfit.errors import InputError
from glandfit.geometry import Surface, Volume
from glandfit.geometry.smoothing import smooth_surface
from glandfit.io.read import read_mask
from glandfit.measures.gland import measure
from glandfit.measures.sectors import NAMES

RADII = np.array([24, 17, 20])
TILTS = [(0, 0, 0), (18, 0, 0), (-15, 8, 12)]


def measured(mask, **options):
    return measure(mask, smooth_surface(mask), **options)


@pytest.mark.parametrize("tilt", TILTS)
def test_an_ellipsoid_has_its_closed_forms_at_any_tilt(tilt):
    measures = measured(ellipsoid(axial_grid(tilt=tilt), RADII, offset=(1, -2, 0.7)))
    exact_ml = 4 / 3 * math.pi * RADII.prod() / 1000
    assert measures.volume_ml == pytest.approx(exact_ml, rel=0.01)
    assert measures.dimensions_mm[:2] == pytest.approx(2 * RADII[:2], abs=0.8)
    assert measures.dimensions_mm[2] == pytest.approx(2 * RADII[2], abs=2)
    assert measures.ellipsoid_volume_ml == pytest.approx(exact_ml, rel=0.05)
    assert measures.centroid == pytest.approx((6, -14, 30.7), abs=0.15)


def test_two_diameters_are_taken_in_the_mid_sagittal_plane():
    # Two lobes side by side are deeper and taller than the midline between them.
    grid = axial_grid((50, 60, 80), 1.0)
    left, right = (ellipsoid(grid, (20, 20, 15), (x, 0, 0)).array for x in (12, -12))
    mask = Volume(left | right, grid)
    measures = measure(mask, Surface.from_level(mask))
    assert measures.dimensions_mm == pytest.approx((64, 32, 24), abs=1.1)
    assert measures.diameters[1:, :, 0] == pytest.approx(grid.centre[0], abs=0.01)
    assert measures.ellipsoid_volume_ml == pytest.approx(0.52 * measures.dimensions_mm.prod() / 1e3)


def test_slice_areas_are_the_ellipses_that_cut_an_ellipsoid():
    mask = ellipsoid(radii=RADII)
    slices = measured(mask).slices
    assert [each.number - 1 for each in slices] == list(np.flatnonzero(mask.array.any((1, 2))))
    for each in slices:
        height = (each.z_mm - mask.grid.centre[2]) / RADII[2]
        assert each.area_mm2 == pytest.approx(math.pi * 24 * 17 * (1 - height**2), abs=12)


@pytest.mark.parametrize("tilt", TILTS)
@pytest.mark.parametrize("thickness", [1, 3])
def test_sectors_of_an_ellipsoid_are_quarters_of_its_caps_and_belt(tilt, thickness):
    # The gland's ends, and so the cuts, are known only to half a slice.
    grid = axial_grid((60 // thickness, 80, 72), (thickness, 0.9, 1.0), tilt=tilt)
    measures = measured(ellipsoid(grid, RADII, offset=(0.3, 0.2, 0.7)))
    shares = np.array(list(measures.sectors.volumes_ml.values())) / measures.volume_ml
    assert shares == pytest.approx(
        np.repeat([7 / 27, 13 / 27, 7 / 27], 4) / 4, abs=0.0025 * thickness
    )
    assert shares.sum() == pytest.approx(1)


def test_sector_labels_lie_where_their_names_say():
    mask = ellipsoid(axial_grid((50, 60, 70), 1.0, tilt=(15, 0, 5)))
    sectors = measured(mask).sectors
    labels = sectors.labels(mask)
    assert np.array_equal(labels.array > 0, mask.array)
    for label, name in enumerate(NAMES, 1):
        sector = labels.with_array(labels.array == label)
        x, y, z = sector.centroid - mask.centroid
        level = "base" if z > 5 else "apex" if z < -5 else "middle"
        assert (
            name == f"{level} {'posterior' if y > 0 else 'anterior'} {'left' if x > 0 else 'right'}"
        )
        assert sector.volume_ml == pytest.approx(sectors.volumes_ml[name], rel=0.05)


def test_sector_volumes_follow_a_lopsided_gland():
    grid = axial_grid((60, 60, 60), 1.0)
    x, y, z = np.moveaxis(grid.points() - grid.centre, -1, 0)
    # A prism on a right triangle, whose thirds grow as 1 : 3 : 5 toward the base.
    mask = Volume((abs(x) < 15) & (z < 18) & (y > -18) & (y < z + 0.25), grid)
    volumes = measure(mask, Surface.from_level(mask)).sectors.volumes_ml
    thirds = np.reshape(list(volumes.values()), (3, 4)).sum(1) / mask.volume_ml
    assert thirds == pytest.approx(np.array([5, 3, 1]) / 9, abs=0.01)


@given(st.sampled_from(VOXEL_ORDERS))
def test_voxel_order_changes_nothing(order):
    grid = axial_grid((14, 40, 44), (3.0, 1.2, 1.3), tilt=(12, 3, 0))
    mask = Volume(
        ellipsoid(grid, (20, 13, 15)).array | ellipsoid(grid, (8, 8, 8), (9, 9, 7)).array, grid
    )
    other = read_mask(reordered(mask.with_array(mask.array.astype(np.uint8)), *order))
    assert measured(other).to_json() == measured(mask).to_json()


def test_a_single_voxel_can_be_measured():
    mask = ellipsoid(axial_grid((5, 5, 5)), (0.4, 0.4, 0.4))
    measures = measure(mask, Surface.from_level(mask))
    assert measures.dimensions_mm == pytest.approx((1, 0.9, 3), abs=0.15)
    assert sum(measures.sectors.volumes_ml.values()) == pytest.approx(mask.volume_ml)


def test_psa_density_and_json():
    mask = ellipsoid()
    values = json.loads(json.dumps(measured(mask, psa=6.8).to_json(), allow_nan=False))
    assert values["psa_density_ng_per_ml2"] == pytest.approx(6.8 / mask.volume_ml, abs=1e-5)
    assert len(values["sector_volumes_ml"]) == 12
    assert measured(mask).to_json()["psa_density_ng_per_ml2"] is None


@pytest.mark.parametrize("psa", [-1, math.nan, math.inf, 1e6])
def test_an_impossible_psa_is_refused(psa):
    with pytest.raises(InputError, match="ng/ml"):
        measured(ellipsoid(), psa=psa)


def test_a_real_gland_agrees_with_simpleitk(data):
    path = data / "dicom" / "masks" / "ProstateX-0000.nii.gz"
    shapes = sitk.LabelShapeStatisticsImageFilter()
    shapes.Execute(sitk.ReadImage(path) > 0)
    measures = measured(read_mask(path))
    assert measures.volume_ml == pytest.approx(shapes.GetPhysicalSize(1) / 1000, rel=1e-4)
    assert measures.centroid == pytest.approx(shapes.GetCentroid(1), abs=0.01)
