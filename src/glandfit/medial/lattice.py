"""The rows and columns of atoms, and who neighbours whom."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from glandfit.errors import InputError
from glandfit.geometry import Array

MAX_ATOMS = 144
_HEADINGS = ((0, 1), (1, 0), (1, 1), (1, -1))


@dataclass(frozen=True)
class Lattice:
    """The rows and columns of a figure's atoms.

    Atoms are numbered row by row. Spokes: every top one, every bottom one, then the crest's.

    Raises:
        InputError: It has under two rows or columns, or over 144 atoms.

    Example:
        >>> from glandfit import medial
        >>> medial.Lattice(6, 4).atoms
        24
    """

    rows: int = 4
    columns: int = 4

    def __post_init__(self) -> None:
        if min(self.rows, self.columns) < 2 or self.atoms > MAX_ATOMS:
            raise InputError(
                f"A lattice of {self.rows} x {self.columns} is not possible. Choose at least two "
                f"rows and two columns, and at most {MAX_ATOMS} atoms."
            )

    def __str__(self) -> str:
        return f"{self.rows}x{self.columns}"

    @property
    def atoms(self) -> int:
        """How many there are."""
        return self.rows * self.columns

    @cached_property
    def places(self) -> Array:
        """(atoms, 2): each atom's row and column."""
        return np.indices((self.rows, self.columns)).reshape(2, -1).T

    @cached_property
    def centred_places(self) -> Array:
        """(atoms, 2): the same from -1 to 1."""
        return 2 * self.places / (self.rows - 1, self.columns - 1) - 1

    @cached_property
    def rim(self) -> Array:
        """The atoms on the lattice's edge, which have a crest spoke."""
        return np.flatnonzero(np.abs(self.centred_places).max(1) == 1)

    @cached_property
    def spoke_atoms(self) -> Array:
        """(spokes,): the atom that each spoke starts from."""
        return np.concatenate([np.arange(self.atoms), np.arange(self.atoms), self.rim])

    @cached_property
    def spoke_sides(self) -> Array:
        """(spokes,): 1 for the top, -1 for the bottom and 0 for the crest."""
        return np.repeat([1, -1, 0], [self.atoms, self.atoms, len(self.rim)])

    @cached_property
    def links(self) -> Array:
        """(links, 2): each pair of neighbours once, the diagonal ones included."""
        return self._runs(2)

    @cached_property
    def lines(self) -> Array:
        """(lines, 3): each atom between two opposing neighbours."""
        return self._runs(3)

    def _runs(self, length: int) -> Array:
        steps = np.arange(length)[:, None] * np.array(_HEADINGS)[:, None]
        runs = (self.places[:, None, None] + steps).reshape(-1, length, 2)
        inside = ((runs >= 0) & (runs < (self.rows, self.columns))).all((1, 2))
        return runs[inside] @ (self.columns, 1)
