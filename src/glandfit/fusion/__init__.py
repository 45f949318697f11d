"""Registering the MR gland to the ultrasound gland, and moving things from one to the other."""

from glandfit.fusion.boundary import Boundary
from glandfit.fusion.matching import Guides
from glandfit.fusion.registration import Registration, register
from glandfit.fusion.warp import Warp

__all__ = ["Boundary", "Guides", "Registration", "Warp", "register"]
