"""The geometric regularisation R, which keeps the lattice regular (Dam et al. 2004, equation 1)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from glandfit.medial.boundary import Atoms
from glandfit.medial.jets import Jet
from glandfit.medial.lattice import Lattice
from glandfit.medial.vectors import length


@dataclass(frozen=True)
class Regularisation:
    """The weights gamma of the four terms that keep a lattice regular."""

    dist: float = 0.02
    """Neighbours are evenly spaced."""
    implode: float = 0.0002
    """Atoms don't collapse onto each other."""
    grid: float = 0.002
    """Rows, columns and diagonals are straight."""
    swirl: float = 0.03
    """Each atom's bisector points away from the middle of the lattice."""

    def residuals(self, lattice: Lattice, atoms: Atoms, diameter: float) -> list[Jet]:
        """Their squares add up to the mean of R over the atoms. Angles are taken as chords."""
        centres, count = atoms.centres, lattice.atoms
        first, second = lattice.links.T
        steps = np.linalg.norm(lattice.places[first] - lattice.places[second], axis=1)
        distances = (centres[first] - centres[second]).length() * (1 / steps[:, None])
        mean = distances.mixed(np.full((1, len(first)), 1 / len(first)))
        dist = distances * mean.reciprocal() - 1
        implode = distances.reciprocal() * (diameter / (count + 1))

        before, middle, after = (centres[each] for each in lattice.lines.T)
        grid = (middle - before).unit() + (middle - after).unit()

        # Weighted by cos θ, since b means nothing where the two spokes point straight apart.
        bisectors = (atoms.top + atoms.bottom) * 0.5
        places = lattice.centred_places
        ideal = centres.mixed(places.T).unit().mixed(places / length(places)[:, None])
        swirl = bisectors - ideal * bisectors.length()

        # Each link and each line is in the sums of two neighbours, and the swirl in all eight.
        terms = (
            (dist, 2 * self.dist),
            (implode, 2 * self.implode),
            (grid, 2 * self.grid),
            (swirl, 8 * self.swirl),
        )
        return [(term * np.sqrt(weight / count)).flat() for term, weight in terms]
