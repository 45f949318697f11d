"""Simulated ultrasound glands whose true motion is known. Nothing here comes from `fusion/`.

There are two mechanisms. `finite_elements` moves a rigid probe through a block of tissue that
holds a gland of two zones. `formula` is a dent that dies away with depth, and obeys no physics.
"""

import zlib
from dataclasses import dataclass

import numpy as np
from common import BUILD
from scipy import ndimage
from scipy.interpolate import RegularGridInterpolator
from scipy.sparse import diags
from scipy.sparse.linalg import cg
from scipy.spatial.transform import Rotation
from skimage.measure import find_contours, marching_cubes

from glandfit.geometry import Grid, Surface, Volume
from glandfit.io.read import read_mask

TARGETS = 300


@dataclass(frozen=True)
class Pair:
    mr: Volume
    drawn: Surface
    """The ultrasound gland with its contouring error."""
    inner: np.ndarray
    """(2, n, 3): points spread through the gland, on MR and where they truly are on ultrasound."""
    margin: np.ndarray
    """The same for points up to 5 mm outside it."""

    def mask(self, slice_mm=1.0):
        grid = Grid.covering(self.drawn.vertices, (slice_mm, 0.7, 0.7), 8)
        return self.drawn.rasterised(grid)

    def cut_off(self, end):
        """Without a quarter of its length, at the apex (0) or base (1), well inside its grid."""
        mask = self.mask()
        (low, *_), (high, *_) = mask.bounds()
        lost = (high - low) // 4
        mask.array[slice(high - lost, None) if end else slice(low + lost)] = False
        return mask

    def outlines(self):
        """One axial and one sagittal outline, each up to 2 mm from the middle."""
        mask = self.drawn.rasterised(Grid.covering(self.drawn.vertices, 0.5, 2))
        middle = mask.grid.to_indices(mask.centroid).round().astype(int)
        middle += np.random.default_rng(middle).integers(-4, 5, 3)
        rings = []
        for axis in (0, 2):
            ring = max(find_contours(mask.array.take(middle[axis], axis), 0.5), key=len)
            rings.append(np.insert(ring[::5], axis, middle[axis], 1))
        return mask.grid.to_points(np.concatenate(rings))

    def dozen(self):
        """The boundary toward the twelve corners of an icosahedron."""
        corners = [(0, a, b * 1.618) for a in (-1, 1) for b in (-1, 1)]
        directions = np.concatenate([np.roll(corners, shift, 1) for shift in range(3)])
        rays = self.drawn.vertices - self.drawn.vertices.mean(0)
        rays /= np.linalg.norm(rays, axis=1, keepdims=True)
        return self.drawn.vertices[(rays @ directions.T).argmax(0)]


def simulated(path, mechanism, draw=0, *, clinical=False):
    """The pair for an expert's mask. Its motion is kept, because that takes seconds to make."""
    name = f"{path.name.split('.')[0]}-{mechanism.__name__}-{draw}"
    kept, mr = BUILD / "fusion" / f"motion-{name}.npz", read_mask(path)
    if not kept.exists():
        kept.parent.mkdir(parents=True, exist_ok=True)
        np.savez(kept, **_simulate(mr, mechanism, np.random.default_rng(zlib.crc32(name.encode()))))
    with np.load(kept) as saved:
        true = Surface(saved["vertices"], saved["faces"])
        drawn = _miscontoured(true, np.random.default_rng(zlib.crc32(name.encode()) + 1), clinical)
        return Pair(mr, Surface(drawn, true.faces), saved["inner"], saved["margin"])


def _simulate(mr, mechanism, random):
    depth = _depth(mr)
    indices, faces, _, _ = marching_cubes(depth.array, 0)
    gland = Surface(depth.grid.to_points(indices), faces).outward()
    inner, margin = (
        depth.grid.to_points(random.choice(np.argwhere(where), TARGETS))
        for where in (depth.array > 0, (depth.array < 0) & (depth.array > -5))
    )
    # One time in four the MR's endorectal coil pushed harder than the probe does.
    push = random.uniform(4, 8) * (1 if random.random() < 0.75 else -1)
    unit, swollen = mechanism(depth, gland.vertices, random)
    # A push that only shifted the gland would be no test, so it is measured against the front.
    x, _, z = gland.vertices.mean(0)
    front, back = unit(np.stack([_wall(gland.vertices, x, z, side) for side in (np.min, np.max)]))

    def pushed(points):
        return unit(points) * push / (front[1] - back[1])

    def volume(amount):
        moved = gland.vertices + pushed(gland.vertices) + amount * swollen(gland.vertices)
        return Surface(moved, gland.faces).volume_ml / gland.volume_ml

    amounts = np.linspace(-0.3, 0.3, 31)
    amount = np.interp(random.uniform(0.85, 1.15), [volume(each) for each in amounts], amounts)
    turn = Rotation.from_euler("xyz", random.uniform(-1, 1, 3) * (20, 5, 5), degrees=True)
    shift = random.uniform(-200, 200, 3)

    def carried(points):
        return turn.apply(points + pushed(points) + amount * swollen(points)) + shift

    return {
        "vertices": carried(gland.vertices),
        "faces": gland.faces,
        "inner": np.stack([inner, carried(inner)]),
        "margin": np.stack([margin, carried(margin)]),
    }


def _depth(mask):
    """Millimetres below the gland's surface, on a 1 mm grid in patient axes."""
    grid = Grid.covering(mask.cropped().grid.corners, 1.0, 8)
    at = np.moveaxis(mask.grid.to_indices(grid.points()), -1, 0)
    soft = ndimage.map_coordinates(mask.array.astype(np.float32), at, order=1, mode="grid-constant")
    inside = ndimage.gaussian_filter(soft, 1.0) > 0.5
    depth = ndimage.distance_transform_edt(inside) - ndimage.distance_transform_edt(~inside)
    return Volume(ndimage.gaussian_filter(depth - np.sign(depth) / 2, 0.8), grid)


def _miscontoured(surface, random, clinical):
    """Vertices moved along the normal by 1 mm of random waves, correlated over 4 to 12 mm.

    A clinical contour has waves of 1.5 to 2.5 mm, is drawn wide or tight throughout, and has an
    apex and a base that each lie several millimetres off. That gives the outside pairs' misfit.
    """
    normals = np.zeros_like(surface.vertices)
    np.add.at(normals, surface.faces, surface.face_vectors[:, None])
    normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-12
    waves = random.normal(size=(3, 60)) / random.uniform(4, 12)
    error = np.cos(surface.vertices @ waves + random.uniform(0, 2 * np.pi, 60)).sum(1)
    error /= np.mean(error**2) ** 0.5
    if not clinical:
        return surface.vertices + normals * error[:, None]
    error = error * random.uniform(1.5, 2.5) + random.normal(0, 0.5)
    height = surface.vertices[:, 2]
    height = 2 * (height - height.min()) / np.ptp(height) - 1
    ends = np.where(height > 0, *random.normal(0, 3, 2)) * height**4
    return surface.vertices + normals * error[:, None] + np.outer(ends, (0, 0, 1))


def _wall(vertices, x, z, side=np.max):
    """The point of the rectal wall that lies behind (x, z), or with `np.min` of the front."""
    near = vertices[np.hypot(vertices[:, 0] - x, vertices[:, 2] - z) < 3]
    return np.array([x, side(near[:, 1]), z])


def finite_elements(depth, vertices, random):
    """The displacement by the probe, and by a unit of swelling that is larger in the inner zone."""
    from skfem import Basis, BilinearForm, ElementHex1, ElementVector, LinearForm, MeshHex, condense
    from skfem.helpers import ddot, div, sym_grad

    low, high = vertices.min(0), vertices.max(0)
    middle, size = (low + high) / 2, high - low
    # The block's faces are the pelvis, which stays still. The pubic bone is nearest.
    before, after = np.array([30, random.uniform(10, 25), 30]), np.array([30, 40, 30])
    steps = np.array([0.15, 0.45, 1])
    axes = [
        np.concatenate([a - near * steps[::-1], np.linspace(a, b, 12), b + far * steps])
        for a, b, near, far in zip(low, high, before, after, strict=True)
    ]
    mesh = MeshHex.init_tensor(*axes)
    basis = Basis(mesh, ElementVector(ElementHex1()), intorder=3)
    below = depth.sample(np.moveaxis(basis.global_coordinates().value, 0, -1))
    outer, core = below > 0, below > 0.15 * size.min()
    young = np.select([core, outer], [random.uniform(1, 2.5), 1], 10 ** random.uniform(-1, 0))
    poisson = np.where(outer, random.uniform(0.40, 0.48), random.uniform(0.3, 0.45))
    shear, lame = young / (2 + 2 * poisson), young * poisson / (1 + poisson) / (1 - 2 * poisson)
    growth = (3 * lame + 2 * shear) * np.select([core, outer], [1, random.uniform(0.5, 1)], 0)
    stiffness = BilinearForm(
        lambda u, v, _: 2 * shear * ddot(sym_grad(u), sym_grad(v)) + lame * div(u) * div(v)
    ).assemble(basis)
    swelling = LinearForm(lambda v, _: growth * div(v)).assemble(basis)

    # The probe is a rod with a round tip. It lies along the wall, and tissue slides over it.
    x = middle[0] + random.uniform(-4, 4)
    lower, wall, upper = (_wall(vertices, x, middle[2] + k * size[2]) for k in (-0.2, 0, 0.2))
    along, radius = (upper - lower) / np.linalg.norm(upper - lower), random.uniform(9, 13)
    offsets = mesh.p.T - (wall + np.array([0, radius - 1, 0]))
    reach = np.minimum(offsets @ along, random.uniform(0, 0.8) * size[2])
    probe = np.linalg.norm(offsets - reach[:, None] * along, axis=1) < radius
    probe[mesh.boundary_nodes()] = False
    held = basis.get_dofs().all()
    moved = np.zeros(basis.N)
    lever = 1 + random.uniform(-0.4, 0.4) * np.clip(2 * reach / size[2], -1.5, 1.5)
    moved[basis.nodal_dofs[1, probe]] = -lever[probe]

    def solved(load, values, fixed):
        matrix, right, values, free = condense(stiffness, load, x=values.copy(), D=fixed)
        values[free], _ = cg(matrix, right, rtol=1e-5, M=diags(1 / matrix.diagonal()))
        nodes = values[basis.nodal_dofs].T[np.lexsort(mesh.p[::-1])]
        return RegularGridInterpolator(axes, nodes.reshape(*map(len, axes), 3))

    pushed = solved(np.zeros(basis.N), moved, np.union1d(held, basis.nodal_dofs[1, probe]))
    return pushed, solved(swelling, np.zeros(basis.N), held)


def formula(depth, vertices, random):
    """A dent with some bulging to the sides, and swelling that differs from axis to axis."""
    middle, size = (vertices.min(0) + vertices.max(0)) / 2, np.ptp(vertices, axis=0)
    wall = _wall(vertices, middle[0] + random.uniform(-4, 4), middle[2] + random.uniform(-6, 6))
    width, length, reach = random.uniform((9, 14, 12), (18, 45, 28))
    bulge, rates = random.uniform(0, 0.6), random.uniform(0.5, 1.5, 3)

    def pushed(points):
        x, y, z = (points - wall).T
        dent = np.exp(-((x / width) ** 2 + (z / length) ** 2) / 2 + np.minimum(y, 2) / reach)
        sideways = bulge * x / size[0] * np.exp(-((y / size[1]) ** 2))
        return np.column_stack([sideways, -dent, np.zeros(len(points))])

    return pushed, lambda points: (points - middle) * rates
