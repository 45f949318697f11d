"""The passes that a fit is made of: each deforms a figure toward a target, at one scale."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from glandfit.geometry import Array
from glandfit.medial.boundary import Basis, basis_of
from glandfit.medial.figure import Figure
from glandfit.medial.legality import Barrier, legality_of
from glandfit.medial.model import ShapeModel, nearest_legal
from glandfit.medial.objective import Objective, Optimiser, State
from glandfit.medial.settings import DETAILED, AtomWeights, Settings
from glandfit.medial.stages import POSE, AtomStage, FiguralStage, Slide
from glandfit.medial.targets import Target
from glandfit.statistics.procrustes import Similarity

_WIDE, NARROW = 0.32, 0.15
"""The widths of the figural stage's kernel before and with the modes, in girths."""
_FIGURAL_SLIDE = 1.0


@dataclass(frozen=True, eq=False)
class Search:
    """What the passes toward one target share.

    Attributes:
        target: What draws the boundary.
        usual: A legal figure about as large as the organ, to fall back on.
        barrier: Keeps spokes from crossing. Each pass sets its band and weight.
        settings: The weights.
        optimiser: Finds each pass's best figure.
    """

    target: Target
    usual: Figure
    barrier: Barrier
    settings: Settings
    optimiser: Optimiser

    @classmethod
    def near(
        cls, usual: Figure, target: Target, settings: Settings, optimiser: Optimiser
    ) -> Search:
        """The search whose barrier has `usual` as its reference."""
        barrier = Barrier.around(usual, DETAILED.band, DETAILED.legality)
        return cls(target, usual, barrier, settings, optimiser)

    @cached_property
    def girth(self) -> float:
        """The length, in millimetres, of which each kernel's width is a share."""
        return self._basis.girth(self.usual)

    @property
    def _basis(self) -> Basis:
        return basis_of(self.usual.lattice)

    def figural(self, model: ShapeModel, pose: Similarity, anchors: Array | None) -> Figure:
        """Move the pose and the modes, from the mean in a pose.

        Without `anchors` for the spoke ends that pose is a guess, and is first searched widely.
        """
        settings = self.settings
        spreads = np.array([1, 1, 1, *settings.rotation, settings.scaling, settings.elongation])
        slide = None if anchors is None else Slide.of(self.usual, anchors, _FIGURAL_SLIDE)
        stage = FiguralStage(model, pose, spreads, self.target.evidence, slide)
        target = self.target.thinned(3) if settings.smooth else self.target
        narrow = Objective(target, stage, self._basis, NARROW * self.girth, self.barrier)
        posed = np.zeros(POSE)
        if anchors is None:
            wide = replace(narrow, width=_WIDE * self.girth)
            posed = self.optimiser(wide, posed, 5 * settings.tolerance).parameters
        parameters = np.pad(posed, (0, len(model.modes[: settings.modes])))
        tolerance = settings.tolerance * (4 if settings.smooth else 0.2)
        return self.optimiser(narrow, parameters, tolerance).figure

    def atoms(self, figure: Figure, weights: AtomWeights, anchors: Array) -> Figure:
        """Move every atom. The result may be illegal."""
        return self._moved(figure, weights, anchors, None).figure

    def legal_atoms(
        self, figure: Figure, weights: AtomWeights, anchors: Array, legal: Figure
    ) -> Figure:
        """Move every atom, with a stricter barrier if need be, and at last back toward `legal`."""
        parameters = None
        for strictness in (1, 6, 36, 216):
            strict = replace(weights, legality=strictness * weights.legality)
            state = self._moved(figure, strict, anchors, parameters)
            if legality_of(state.figure).legal:
                return state.figure
            parameters = state.parameters
        return nearest_legal(state.figure, legal)

    def _moved(
        self, figure: Figure, weights: AtomWeights, anchors: Array, parameters: Array | None
    ) -> State:
        weights = weights.stiffened(self.target.caution)
        stage = AtomStage(figure, weights, anchors)
        barrier = replace(self.barrier, band=weights.band, weight=weights.legality)
        target = self.target.thinned(weights.stride)
        objective = Objective(target, stage, self._basis, weights.width * self.girth, barrier)
        start = np.zeros(stage.count) if parameters is None else parameters
        return self.optimiser(objective, start, self.settings.tolerance)
