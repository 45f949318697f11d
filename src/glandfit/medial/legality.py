"""Whether a figure's spokes fill its inside exactly once.

Going a fraction τ along every spoke sweeps a surface from the medial sheet (0) to the boundary (1).
The figure is legal if each cell of that surface always moves forward, that is, if the Jacobian of
the object coordinates is positive. Where it isn't, the boundary folds or spokes cross.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from glandfit.geometry import Array
from glandfit.medial.boundary import Atoms, basis_of
from glandfit.medial.figure import Figure, generic
from glandfit.medial.jets import Jet
from glandfit.medial.lattice import Lattice
from glandfit.medial.vectors import cross, dot

_NEAREST = 0.01
"""Crest spokes share their start, so the Jacobian is zero at the sheet's edge itself."""
_DEPTHS = np.array([_NEAREST, 0.3, 1.0])
_POWERS = np.vander(_DEPTHS, 3, increasing=True)
_CRAMPED = 0.7


@dataclass(frozen=True)
class Legality:
    """How many cells of a figure's boundary are illegal, from `legality_of`."""

    folds: int
    """Those that face inward."""
    crossings: int
    """Those that face outward, but whose spokes cross on their way from the sheet."""

    @property
    def legal(self) -> bool:
        """Whether there are neither folds nor crossings."""
        return not (self.folds or self.crossings)


def legality_of(figure: Figure) -> Legality:
    """Test whether a figure's boundary folds, or its spokes cross.

    Args:
        figure: The figure.

    Returns:
        The counts of both, and `legal` if there are none.

    Example:
        >>> from glandfit import medial
        >>> medial.legality_of(medial.generic())
        Legality(folds=0, crossings=0)
    """
    basis = basis_of(figure.lattice)
    c0, c1, c2 = _jacobian(*_cells(*basis.spoke_field(figure), basis.fine.quads))
    lowest = np.clip(-c1 / (2 * np.where(c2 > 0, c2, np.inf)), _NEAREST, 1)
    folded = ~(c0 + c1 + c2 > 0)
    crossed = c0 + lowest * (c1 + lowest * c2) <= 0
    return Legality(int(folded.sum()), int((crossed & ~folded).sum()))


@dataclass(frozen=True, eq=False)
class Barrier:
    """Holds the volume that each cell sweeps within a band around what it sweeps in a reference."""

    lattice: Lattice
    usual: Array
    """(depths, cells): the reference's Jacobians."""
    band: tuple[float, float]
    weight: float

    @classmethod
    def around(
        cls, figure: Figure, band: tuple[float, float], weight: float, cramped: float = _CRAMPED
    ) -> Barrier:
        """The barrier that has a figure as its reference.

        A cell that is cramped in the figure itself must not set the standard, so none counts as
        less than the share `cramped` of that cell in a generic figure of the same volume.
        """
        own, generic_ones = _jacobians(figure), _generic_jacobians(figure.lattice)
        least = cramped * generic_ones * (np.abs(own).sum() / generic_ones.sum())
        return cls(figure.lattice, np.maximum(own, least), band, weight)

    def residuals(self, handles: Jet) -> Jet:
        """One for each cell that is outside the band, at the depth where it is furthest outside."""
        basis = basis_of(self.lattice)
        starts, ends = basis.watched
        a, da, b, db, spoke = _cells(starts @ handles.value, ends @ handles.value, basis.mesh.quads)
        room = _POWERS @ _jacobian(a, da, b, db, spoke) / self.usual
        excess = room - np.clip(room, *self.band)
        near = np.flatnonzero(excess.any(0))
        worst = np.abs(excess[:, near]).argmax(0)

        depth = _DEPTHS[worst, None]
        a, b, spoke = a[near] + depth * da[near], b[near] + depth * db[near], spoke[near]
        by_a, by_b = cross(b, spoke), cross(spoke, a)
        by_cell = np.stack([by_a, depth * by_a, by_b, depth * by_b, cross(a, b)], 1)
        by_cell /= self.usual[worst, near, None, None]
        slope = handles.pulled(_cell_weights(self.lattice)[near] @ by_cell.astype(np.float32))
        return Jet(excess[worst, near], slope) * np.sqrt(self.weight / room.shape[1])


@lru_cache(maxsize=4)
def _cell_weights(lattice: Lattice) -> Array:
    """(cells, handles, 5): `_cells` as a linear map of the handles."""
    basis = basis_of(lattice)
    starts, ends = (each.astype(np.float32) for each in basis.watched)
    parts = _cells(starts, ends, basis.mesh.quads)
    return np.stack(parts, 1).transpose(0, 2, 1)


@lru_cache(maxsize=4)
def _generic_jacobians(lattice: Lattice) -> Array:
    return _jacobians(generic(lattice))


def _jacobians(figure: Figure) -> Array:
    basis = basis_of(figure.lattice)
    handles = basis.handles(Atoms.fixed(figure)).value
    starts, ends = basis.watched
    cells = _cells(starts @ handles, ends @ handles, basis.mesh.quads)
    return _POWERS @ _jacobian(*cells)


def _cells(starts: Array, ends: Array, quads: Array) -> tuple[Array, Array, Array, Array, Array]:
    """Each cell's two diagonals on the sheet, each with its change along τ, and its mean spoke."""
    start, spoke = starts.take(quads.T, 0), (ends - starts).take(quads.T, 0)
    a, b = start[2:] - start[:2]
    da, db = spoke[2:] - spoke[:2]
    return a, da, b, db, spoke.sum(0) / 4


def _jacobian(a: Array, da: Array, b: Array, db: Array, spoke: Array) -> Array:
    """(3, cells): the coefficients of 1, τ and τ² in `(a + τ da) x (b + τ db) · spoke`."""
    by_a, by_da = cross(b, spoke), cross(db, spoke)
    return np.stack([dot(a, by_a), dot(da, by_a) + dot(a, by_da), dot(da, by_da)])
