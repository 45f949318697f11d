"""How far a carried point may lie from its true place.

Contours leave some of the motion open, and the fit says how much. But two clinical contours also
tell less of the tissue inside than any fit supposes, so an allowance is added that was measured at
landmarks. It includes the error in placing those, and is largest at the bladder neck.
"""

import numpy as np

from glandfit.fusion.matching import Match
from glandfit.geometry import Array

ALLOWANCES_MM = np.array([7.7, 5.4])
"""For clinical contours: everywhere, and further at the bladder neck."""
_LEAST_MM = 1.5
_POOR_MM = 2.6
"""Beyond this disagreement the allowance grows in proportion."""


def error_terms(found: Match, points: Array, beyond_mm: Array) -> Array:
    """(n, 3): the square of the radius without allowances, and the factors on their squares."""
    source = found.problem.source
    # Twice the root mean square holds at least 95% of a normal distribution of any shape.
    fitted = 4 * np.trace(found.covariances(points), axis1=1, axis2=2)
    slice_mm = max(source.gland.slice_mm, found.problem.outline.slice_mm)
    fixed = fitted + _LEAST_MM**2 + (slice_mm / 3) ** 2 + (0.4 * beyond_mm) ** 2
    # Contours are known to be clean only as far as they are seen.
    share = 1 - (1 - found.clinical) * np.sqrt(found.coverage)
    factor = (share * max(1, found.disagreement_mm / _POOR_MM)) ** 2
    neck = (source.scaled(points) / source.radii @ (0, -0.7, 0.7)).clip(0, 1.2)
    return np.column_stack([fixed, np.full(len(points), factor), factor * neck**2])


def error95_mm(found: Match, points: Array, beyond_mm: Array) -> Array:
    """The radius for each of (n, 3) MR points, which lie `beyond_mm` outside the gland."""
    return np.sqrt(error_terms(found, points, beyond_mm) @ np.r_[1, ALLOWANCES_MM**2])
