"""The m-rep figure: a lattice of medial atoms (Dam et al. 2004, section 3)."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from glandfit.geometry import Array
from glandfit.medial.lattice import Lattice
from glandfit.medial.vectors import cross, dot, length, perpendicular, unit
from glandfit.statistics.procrustes import Similarity

CORONAL = np.array([[0.0, 0, 1], [1, 0, 0], [0, 1, 0]])
"""Rows follow each other toward superior and columns toward left; the top is posterior."""


@dataclass(frozen=True, eq=False, repr=False)
class Figure:
    """Atoms in LPS millimetres. Each is a sphere that touches the boundary at two spoke ends.

    The paper's frame and object angle follow from the spokes, `r (cos θ b ± sin θ n)`. An atom on
    the rim has a third spoke, `η r b`. The arrays may have leading axes, for a batch of figures.

    Example:
        >>> figure = glandfit.load_shape_model().mean
        >>> figure.centres.shape, figure.ends.shape
        ((16, 3), (44, 3))
    """

    lattice: Lattice
    centres: Array
    """(atoms, 3)"""
    radii: Array
    """(atoms,)"""
    directions: Array
    """(2, atoms, 3): unit vectors along the top spokes, and along the bottom ones."""
    crests: Array
    """(rim,): η, the length of each crest spoke in radii."""

    def __repr__(self) -> str:
        return f"<Figure {self.lattice}>"

    @classmethod
    def from_frames(
        cls,
        lattice: Lattice,
        centres: Array,
        radii: Array,
        frames: Array,
        angles: Array,
        crests: Array,
    ) -> Figure:
        """The figure with these `frames` and object `angles`, as the paper writes an atom."""
        along = np.cos(angles)[..., None] * frames[..., 0]
        across = np.sin(angles)[..., None] * frames[..., 2]
        return cls(lattice, centres, radii, np.stack([along + across, along - across], -3), crests)

    @property
    def frames(self) -> Array:
        """(atoms, 3, 3): rotations with the columns b, b⊥ and n."""
        top, bottom = np.moveaxis(self.directions, -3, 0)
        normal = unit(top - bottom)
        # Spokes that point exactly apart have no bisector, and then any will do.
        opposed = length(top + bottom)[..., None] < 1e-9
        bisector = np.where(opposed, perpendicular(normal), unit(top + bottom))
        return np.stack([bisector, cross(normal, bisector), normal], -1)

    @property
    def angles(self) -> Array:
        """(atoms,): θ in radians, half the angle between an atom's two spokes."""
        top, bottom = np.moveaxis(self.directions, -3, 0)
        return np.arctan2(length(top - bottom), length(top + bottom))

    @property
    def spokes(self) -> Array:
        """(spokes, 3): the vectors from the atoms to the boundary, in the lattice's order."""
        top, bottom = np.moveaxis(self.directions, -3, 0)
        crest = unit(top + bottom)[..., self.lattice.rim, :] * self.crests[..., None]
        radii = self.radii[..., self.lattice.spoke_atoms, None]
        return radii * np.concatenate([top, bottom, crest], -2)

    @property
    def ends(self) -> Array:
        """(spokes, 3): the boundary points that the atoms imply."""
        return self.centres[..., self.lattice.spoke_atoms, :] + self.spokes

    @property
    def segments(self) -> Array:
        """(spokes, 2, 3): where each spoke starts and ends."""
        return np.stack([self.centres[self.lattice.spoke_atoms], self.ends], 1)

    @property
    def size(self) -> float:
        """The root mean square distance of the spoke ends from their centre, in millimetres."""
        return float(np.sqrt(self.ends.var(0).sum()))

    @property
    def axes(self) -> Array:
        """(3, 3): rows in which the lattice's rows and columns follow each other, and its top."""
        along, across = unit(self.lattice.centred_places.T @ self.ends[: self.lattice.atoms])
        top = unit(cross(along, across))
        return np.stack([along, cross(top, along), top])

    def moved(self, pose: Similarity) -> Figure:
        """The same figure, turned, scaled and shifted."""
        return replace(
            self,
            centres=pose(self.centres),
            radii=self.radii * pose.scale,
            directions=self.directions @ pose.rotation.T,
        )

    def stretched(self, place: Callable[[Array], Array]) -> Figure:
        """A figure with its centres and spokes near where a map of points takes this one's."""
        centres, count = place(self.centres), self.lattice.atoms
        spokes = place(self.ends) - centres[self.lattice.spoke_atoms]
        pairs = spokes[: 2 * count].reshape(2, count, 3)
        radii = length(pairs).mean(0)
        crests = length(spokes[2 * count :]) / radii[self.lattice.rim]
        return Figure(self.lattice, centres, radii, unit(pairs), crests)

    def __getitem__(self, index: int) -> Figure:
        """One figure of a batch."""
        parts = (self.centres, self.radii, self.directions, self.crests)
        return Figure(self.lattice, *(part[index] for part in parts))


def generic(
    lattice: Lattice | None = None,
    semi_axes: ArrayLike = (21.0, 24.0, 15.0),
    axes: Array = CORONAL,
) -> Figure:
    """The neutral starting model: atoms on the medial sheet of an ellipsoid at the origin.

    Args:
        lattice: By default 4 x 4.
        semi_axes: In millimetres, along `axes`. The last must be the shortest.
        axes: Right-handed rows: the directions in which the lattice's rows and columns follow each
            other, and that of its top.

    Returns:
        A legal figure.

    Example:
        >>> from glandfit import medial
        >>> medial.generic(medial.Lattice(3, 5))
        <Figure 3x5>
    """
    lattice = lattice or Lattice()
    semi = np.asarray(semi_axes, float)
    # Spread the square over a cap of the unit sphere, leaving one step from the rim to the crest.
    square = lattice.centred_places
    disc = square * np.sqrt(1 - 0.35 * square[:, ::-1] ** 2)
    counts = np.array([lattice.rows, lattice.columns])
    turn = np.column_stack([disc * (counts - 1) / (counts + 1), np.zeros(lattice.atoms)])
    tilt = np.minimum(length(turn), 0.9)[:, None] * np.pi / 2
    sphere = np.sin(tilt) * unit(turn) + np.cos(tilt) * (0, 0, 1)

    centres = sphere * (semi - semi[2] ** 2 / semi)
    top = sphere * semi - centres
    radii, directions = length(top), unit(np.stack([top, top * (1, 1, -1)]))
    start, heading = centres[lattice.rim] / semi, unit(directions.sum(0))[lattice.rim] / semi
    a, b, c = dot(heading, heading), dot(start, heading), dot(start, start) - 1
    crests = (np.sqrt(b * b - a * c) - b) / a / radii[lattice.rim]
    return Figure(lattice, centres @ axes, radii, directions @ axes, crests)
