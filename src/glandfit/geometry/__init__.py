"""Grids, volumes, surfaces and named structures, in LPS patient millimetres."""

from glandfit.geometry.grid import Array, Grid
from glandfit.geometry.structure import Structure, Structures
from glandfit.geometry.surface import Surface
from glandfit.geometry.volume import Volume

__all__ = ["Array", "Grid", "Structure", "Structures", "Surface", "Volume"]
