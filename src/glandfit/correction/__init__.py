"""Mending a contour from a few edits, and filling in a new structure from a few slices."""

from glandfit.correction.completion import complete
from glandfit.correction.corrector import Corrector, correct
from glandfit.correction.edits import BoundaryPoint, DrawnSlice, Edit, End, Stroke
from glandfit.correction.filling import fill

__all__ = [
    "BoundaryPoint",
    "Corrector",
    "DrawnSlice",
    "Edit",
    "End",
    "Stroke",
    "complete",
    "correct",
    "fill",
]
