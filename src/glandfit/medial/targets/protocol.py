"""What a fit asks of the thing that it is fitted to."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from glandfit.geometry import Array
from glandfit.medial.solid import Solid
from glandfit.medial.vectors import dot


@dataclass(frozen=True, eq=False)
class Edges:
    """Planes that nodes of the boundary are drawn to, for one step of a fit.

    The step minimises `sum(weights * distances²)`, which should be the quadratic that touches
    `1 - match` here. A sure edge under every node has the weights `areas / (2 * width²)`.

    Attributes:
        nodes: (m,): the node that each plane draws. A node may have none, or several.
        normals: (m, 3): the planes' unit normals.
        heights: (m,): each plane is `normal · point = height`, in millimetres.
        weights: (m,): per square millimetre.
        match: From 0 to 1, where the whole boundary lies on the target's.
    """

    nodes: Array
    normals: Array
    heights: Array
    weights: Array
    match: float

    def residuals(self, boundary: Array) -> Array:
        """(m,): the weighted distances of the (n, 3) boundary nodes from their planes."""
        return np.sqrt(self.weights) * (dot(self.normals, boundary[self.nodes]) - self.heights)


class Target(ABC):
    """Anything that says where a boundary should go. A subclass gives the attributes and `edges`.

    Attributes:
        centre: (3,): where a fit without a prior figure starts, in LPS millimetres.
        size: The radius of a ball about as large as the organ, in millimetres.
    """

    centre: Array
    size: float

    @abstractmethod
    def edges(self, boundary: Array, normals: Array, areas: Array, width: float) -> Edges:
        """Where the boundary should go from here. It is called once for each step of a fit.

        Args:
            boundary: (n, 3) nodes. Node i is the same place on every figure of one lattice.
            normals: (n, 3) outward unit normals.
            areas: (n,): each node's share of the boundary's area.
            width: How far to look for an edge, as a deviation in millimetres. It narrows as the
                fit goes on.
        """

    def thinned(self, stride: int) -> Target:
        """The same target for a rough fit, in which it need only draw every so many nodes."""
        return self

    @property
    def evidence(self) -> float:
        """How much a whole match counts against the log-probability of a shape."""
        return 1000.0

    @property
    def caution(self) -> float:
        """How many times more stiffly than for a mask the single atoms are held.

        Above 1, no regulariser moves the boundary either, so it stays where nothing draws it.
        """
        return 1.0

    @property
    def axes(self) -> Array:
        """(3, 3): a first guess of the organ's left, posterior and superior, as columns."""
        return np.eye(3)

    @property
    def solid(self) -> Solid | None:
        """The organ's inside, if the target shows all of it. Then its shape gives its turn."""
        return None

    @property
    def ellipsoid(self) -> Array:
        """(3, 3): the squared semi-axes of an ellipsoid like the organ, as a matrix."""
        return self.size**2 * np.eye(3)
