"""The smooth closed boundary of a figure, through its spoke ends and at right angles to its spokes.

The Catmull-Clark surface through the spoke ends is linear in them. Its two tangents at each end
are then laid into the plane that the spoke demands, by a smooth change of the control points two
levels down. So the boundary and the medial sheet are constant matrices times the figure's
*handles*: its spoke ends, those corrections of the tangents, and its atoms' centres.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from glandfit.geometry import Array, Surface
from glandfit.medial.figure import Figure
from glandfit.medial.jets import Jet
from glandfit.medial.lattice import Lattice
from glandfit.medial.subdivision import BoxMesh, Stencil, box_mesh
from glandfit.medial.vectors import cross, dot, length

_OUTERMOST = 0.4
"""The width of the cells that the barrier watches at the sheet's edge, against the others'."""
_REACH = 0.5
"""How far the correction of a tangent spreads, as a standard deviation in cells of the lattice."""


@dataclass(frozen=True, eq=False)
class Atoms:
    """A figure's arrays with their derivatives. Radii and crests are columns."""

    centres: Jet
    radii: Jet
    top: Jet
    bottom: Jet
    crests: Jet

    @classmethod
    def fixed(cls, figure: Figure) -> Atoms:
        parts = (figure.centres, figure.radii[:, None], *figure.directions, figure.crests[:, None])
        return cls(*(Jet.of(part, np.empty((*part.shape, 0))) for part in parts))

    @classmethod
    def nudged(cls, figures: Callable[[Array], Figure], parameters: Array) -> Atoms:
        """The figure at k parameters, with derivatives from one batch of k small nudges."""
        nudge = 1e-6
        batch = figures(parameters + nudge * np.eye(len(parameters) + 1, len(parameters), -1))
        top, bottom = np.moveaxis(batch.directions, 1, 0)
        parts = (batch.centres, batch.radii[..., None], top, bottom, batch.crests[..., None])
        return cls(*(Jet.of(p[0], (p[1:] - p[0]).transpose(1, 2, 0).copy() / nudge) for p in parts))

    def figure(self, lattice: Lattice) -> Figure:
        directions = np.stack([self.top.value, self.bottom.value])
        radii, crests = self.radii.value[:, 0], self.crests.value[:, 0]
        return Figure(lattice, self.centres.value, radii, directions, crests)


@dataclass(frozen=True, eq=False)
class Basis:
    """The constant matrices of one lattice. `mesh` is what a fit samples, `fine` what it gives."""

    lattice: Lattice
    mesh: BoxMesh
    fine: BoxMesh
    tangents: Array
    """(2 spokes, spokes): spoke ends to the tangents there, before the correction."""
    controls: Array
    """(nodes, handles): to the control points of `mesh`."""
    boundary: Array
    """(nodes, handles): to the limit surface at the nodes of `mesh`."""

    def handles(self, atoms: Atoms) -> Jet:
        """(3 spokes + atoms, 3)"""
        rim, owners = self.lattice.rim, self.lattice.spoke_atoms
        crest = (atoms.top[rim] + atoms.bottom[rim]).unit()
        spokes = Jet.joined([atoms.top, atoms.bottom, crest * atoms.crests]) * atoms.radii[owners]
        ends = atoms.centres[owners] + spokes
        normals = Jet.joined([atoms.top, atoms.bottom, crest] * 2)
        return Jet.joined([ends, normals * ends.mixed(-self.tangents).dot(normals), atoms.centres])

    @property
    def corrections(self) -> slice:
        """Which of the handles correct the tangents."""
        return slice(len(self.tangents) // 2, -self.lattice.atoms)

    @cached_property
    def single(self) -> Array:
        """`boundary` in single precision, for derivatives."""
        return self.boundary.astype(np.float32)

    @cached_property
    def watched(self) -> tuple[Array, Array]:
        """(nodes, handles) twice: to where each node's spoke starts on the sheet, and ends.

        The nodes next to the sheet's edge are moved toward it, since spokes cross first there.
        """
        sheet, ends = _sheet_weights(self.lattice, self.mesh, _OUTERMOST), self.boundary.copy()
        for axis, inward in itertools.product((0, 1), (1, -1)):
            along = self.mesh.nodes[:, axis]
            second = np.flatnonzero(along == (1 if inward > 0 else along.max() - 1))
            outer = self.mesh.at(self.mesh.nodes[second] - inward * np.eye(3, dtype=int)[axis])
            ends[second] = ends[outer] + _OUTERMOST * (ends[second] - ends[outer])
        return np.pad(sheet, ((0, 0), (ends.shape[1] - self.lattice.atoms, 0))), ends

    def nodes(self, figure: Figure) -> Array:
        """The boundary at the nodes of `mesh`."""
        return self.boundary @ self.handles(Atoms.fixed(figure)).value

    def normals(self, points: Array) -> tuple[Array, Array]:
        """The unit normal at each of the boundary's nodes, and its share of the area."""
        vectors = self.area_vectors(points)
        areas = length(vectors)
        return vectors / areas[:, None], areas / areas.sum()

    def area_vectors(self, points: Array) -> Array:
        """The outward normal at each of the boundary's nodes, as long as its area."""
        a, b, c, d = points[self.mesh.quads.T]
        return self._gather(cross(c - a, d - b)) / 8

    def girth(self, figure: Figure) -> float:
        """Three times the volume over the area: a ball's radius, or 1.5 times a long tube's."""
        nodes = self.nodes(figure)
        vectors = self.area_vectors(nodes)
        return float(abs(dot(vectors, nodes).sum()) / length(vectors).sum())

    def spoke_field(self, figure: Figure) -> tuple[Array, Array]:
        """Where the spoke of each node of `fine` starts on the sheet, and ends on the boundary."""
        refine, limit, sheet = self._fine
        controls = self.controls @ self.handles(Atoms.fixed(figure)).value
        return sheet @ figure.centres, limit(refine(controls))

    @cached_property
    def _gather(self) -> Stencil:
        return Stencil.of((self.mesh.quads.ravel(), np.arange(self.mesh.quads.size) // 4, 1.0))

    @cached_property
    def _fine(self) -> tuple[Stencil, Stencil, Array]:
        sheet = _sheet_weights(self.lattice, self.fine)
        return self.mesh.refinement(self.fine), self.fine.limit(), sheet


@lru_cache(maxsize=4)
def basis_of(lattice: Lattice) -> Basis:
    """The matrices that turn a figure of this lattice into its boundary and its sheet."""
    coarse, middle, mesh, fine = (box_mesh(lattice, cuts) for cuts in (1, 2, 4, 8))
    spokes = np.column_stack([lattice.places[lattice.spoke_atoms], lattice.spoke_sides + 1])
    through_ends = np.linalg.inv(coarse.limit().dense())[:, coarse.at(spokes)]
    plain = middle.refinement(mesh).dense() @ (coarse.refinement(middle).dense() @ through_ends)

    ends, limit = mesh.at(spokes * mesh.cuts), mesh.limit().dense()
    tangents = np.concatenate(list(mesh.tangents(ends)))
    conditions = np.concatenate([limit[ends], tangents])
    places = plain @ spokes / _REACH
    halves = (places**2).sum(1) / 2
    bumps = np.exp(places @ places.T - halves - halves[:, None]) @ conditions.T
    corrections = bumps @ np.linalg.inv(conditions @ bumps)[:, len(ends) :]

    controls = np.hstack([plain, corrections, np.zeros((len(plain), lattice.atoms))])
    return Basis(lattice, mesh, fine, tangents @ plain, controls, limit @ controls)


def surface_of(figure: Figure) -> Surface:
    """A figure's closed boundary.

    Args:
        figure: The figure.

    Returns:
        A mesh in millimetres, whose vertex i is the same place on every figure of one lattice.

    Example:
        >>> from glandfit import medial
        >>> round(medial.surface_of(medial.generic()).volume_ml)
        32
    """
    basis = basis_of(figure.lattice)
    return Surface(basis.spoke_field(figure)[1], basis.fine.triangles)


def _sheet_weights(lattice: Lattice, mesh: BoxMesh, outermost: float = 1.0) -> Array:
    """(nodes, atoms): the natural bicubic spline through the atoms' centres."""
    u, v, _ = mesh.nodes.T
    rows, columns = (
        _spline(n, mesh.cuts, outermost)[at] for n, at in ((lattice.rows, u), (lattice.columns, v))
    )
    return (rows[:, :, None] * columns[:, None]).reshape(len(u), -1)


def _spline(knots: int, cuts: int, outermost: float) -> Array:
    """Values at 0, 1, 2... to those of their natural cubic spline at every `1 / cuts`."""
    at = np.arange((knots - 1) * cuts + 1)[:, None] / cuts
    at[[1, -2], 0] = outermost / cuts, knots - 1 - outermost / cuts
    basis = np.hstack([np.abs(at - np.arange(knots)) ** 3, np.ones_like(at), at])
    natural = np.pad(basis[::cuts, knots:].T, ((0, 0), (0, 2)))
    return basis @ np.linalg.inv(np.vstack([basis[::cuts], natural]))[:, :knots]
