"""A cohort's fits without position, rotation and size, as the arrays that statistics take."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from glandfit.geometry import Array, Surface
from glandfit.medial.boundary import basis_of
from glandfit.medial.figure import Figure
from glandfit.medial.fitting import Fit
from glandfit.medial.model import boundary_metric, unposing
from glandfit.medial.spaces import SPACES, SpaceName, intrinsic_mean, stacked
from glandfit.medial.vectors import dot
from glandfit.statistics.procrustes import generalised_procrustes, procrustes


@dataclass(frozen=True, eq=False)
class AlignedShapes:
    """The structures of a case are aligned together, so their relative poses and sizes remain.

    Lengths are millimetres at the cohort's mean size. Atoms and nodes follow each other structure
    by structure.

    Attributes:
        means: Each structure's mean figure, by name. A single structure may have an empty name.
        space: The geometry of the tangents.
        tangents: By structure, (cases, d): each smooth figure as a vector at the mean.
        boundaries: By structure, (cases, nodes, 3): the boundary of each finished fit.
        volumes_ml: (cases, structures): before the alignment.
    """

    means: Mapping[str, Figure]
    space: SpaceName
    tangents: Mapping[str, Array]
    boundaries: Mapping[str, Array]
    volumes_ml: Array

    @classmethod
    def of(cls, cases: Sequence[Mapping[str, Fit]]) -> AlignedShapes:
        """Align the fits of cases, each of which has the same structures, by name."""
        names, space = list(cases[0]), next(iter(cases[0].values())).model.space
        ends = np.stack([np.vstack([case[name].smooth.ends for name in names]) for case in cases])
        usual = generalised_procrustes(ends).mean(0)
        poses = [unposing(each, usual) for each in ends]
        means, tangents = {}, {}
        for name in names:
            moved = [case[name].smooth.moved(pose) for case, pose in zip(cases, poses, strict=True)]
            means[name] = intrinsic_mean(moved, SPACES[space])
            tangents[name] = SPACES[space].log(means[name], stacked(moved))

        nodes = generalised_procrustes(
            np.stack([np.vstack([_nodes(case[name].figure) for name in names]) for case in cases])
        )
        of_means = [_nodes(mean) for mean in means.values()]
        nodes = procrustes(nodes.mean(0), np.vstack(of_means))(nodes)
        parts = np.split(nodes, np.cumsum([len(each) for each in of_means])[:-1], 1)
        volumes = np.array([[case[name].surface.volume_ml for name in names] for case in cases])
        return cls(means, space, tangents, dict(zip(names, parts, strict=True)), volumes)

    @cached_property
    def features(self) -> Array:
        """(cases, d): the tangents, weighted so that a length is how far the boundaries move.

        That is a root mean square in millimetres, in which each structure counts alike.
        """
        parts = [
            self.tangents[name] @ np.linalg.cholesky(boundary_metric(mean, self.space))
            for name, mean in self.means.items()
        ]
        return np.hstack(parts) / np.sqrt(len(parts))

    def figures(self, tangent: Array) -> dict[str, Figure]:
        """Each structure's figure at a (d,) tangent, with their parts one after another."""
        parts = np.split(tangent, np.cumsum([each.shape[1] for each in self.tangents.values()]))
        return {
            name: SPACES[self.space].exp(mean, part)
            for (name, mean), part in zip(self.means.items(), parts, strict=False)
        }

    @property
    def atoms(self) -> Array:
        """(cases, atoms, d): the tangents atom by atom. An inner atom's crest is 0."""
        parts = []
        for name, mean in self.means.items():
            lattice, tangents = mean.lattice, self.tangents[name]
            crests = np.zeros((len(tangents), lattice.atoms, 1))
            crests[:, lattice.rim, 0] = tangents[:, -len(lattice.rim) :]
            rest = tangents[:, : -len(lattice.rim)].reshape(len(tangents), lattice.atoms, -1)
            parts.append(np.concatenate([rest, crests], -1))
        return np.concatenate(parts, 1)

    @property
    def centres(self) -> Array:
        """(atoms, 3): those of the means."""
        return np.vstack([mean.centres for mean in self.means.values()])

    @cached_property
    def surface(self) -> Surface:
        """The mean boundaries, as one mesh."""
        vertices, faces = np.empty((0, 3)), []
        for name, mean in self.means.items():
            faces.append(basis_of(mean.lattice).mesh.triangles + len(vertices))
            vertices = np.vstack([vertices, self.boundaries[name].mean(0)])
        return Surface(vertices, np.vstack(faces))

    @cached_property
    def offsets_mm(self) -> Array:
        """(cases, nodes): how far outside the mean boundary each case lies, along its normal."""
        parts = []
        for name, nodes in self.boundaries.items():
            mean = nodes.mean(0)
            parts.append(dot(nodes - mean, basis_of(self.means[name].lattice).normals(mean)[0]))
        return np.hstack(parts)


def _nodes(figure: Figure) -> Array:
    return basis_of(figure.lattice).nodes(figure)
