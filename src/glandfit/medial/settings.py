"""The weights of a fit."""

from __future__ import annotations

from dataclasses import dataclass, replace

from glandfit.medial.regularisation import Regularisation


@dataclass(frozen=True)
class AtomWeights:
    """Of one pass of the atom stage, against an image match of weight 1."""

    typicality: float
    """The paper's alpha: of the boundary's move from where the pass began."""
    slide: float
    """Of the spoke ends' moves along the boundary, away from those of the stretched mean.

    Without it they drift by millimetres for a slight gain in the match, and stop corresponding.
    """
    stiffness: float
    """Of the atoms' own moves."""
    smoothness: float
    """Of the ripples that come of spokes which lean on the boundary."""
    regularisation: Regularisation | None
    """None also leaves out the smoothness, so that nothing moves unless the target asks."""
    band: tuple[float, float]
    """The volume that a cell's spokes may sweep unpunished, as shares of that in the mean."""
    legality: float
    """Of the barrier outside that band."""
    width: float
    """The deviation of the image match's kernel, as a share of the figure's girth."""
    stride: int = 1
    """A mask is read at every so many nodes. It must be odd, or one side would be left out."""

    def stiffened(self, caution: float) -> AtomWeights:
        """For a target that leaves parts of the boundary free, where nothing else may move it."""
        if caution <= 1:
            return self
        return replace(
            self,
            typicality=self.typicality * caution,
            stiffness=self.stiffness * caution,
            regularisation=None,
            band=DETAILED.band,
        )

    def sliding(self) -> AtomWeights:
        """For the pass that finds where the spoke ends suit a mask with the mean's moments."""
        return replace(self, stiffness=3 * self.stiffness, band=(0.5, 4.0), width=0.85 * self.width)

    def anchored(self) -> AtomWeights:
        """For the pass that then holds them there, which keeps the lattice regular by itself."""
        return replace(
            self,
            slide=15 * self.slide,
            regularisation=None,
            legality=1.4 * self.legality,
            width=0.6 * self.width,
        )


SMOOTH = AtomWeights(
    typicality=0.03,
    slide=0.5,
    stiffness=0.3,
    smoothness=0.05,
    regularisation=Regularisation(dist=0.02, implode=0.02, grid=0.05, swirl=0.01),
    band=(0.72, 1.5),
    legality=5.0,
    width=0.12,
    stride=3,
)
STIFF = replace(SMOOTH, typicality=0.05, slide=1.0, smoothness=0.1, band=(0.8, 1.2), width=0.15)
"""For a model of format 1, whose scores and typicality are scaled to such smoother figures."""
DETAILED = AtomWeights(
    typicality=0.005,
    slide=0.15,
    stiffness=0.003,
    smoothness=0.01,
    regularisation=Regularisation(dist=0.002, implode=0.0002, grid=0.003, swirl=0.001),
    band=(0.35, 10.0),
    legality=6.0,
    width=0.13,
)
# A tube's rows are far apart and its spokes point sideways, so most regularisers are wrong for it.
TUBE_SMOOTH = AtomWeights(
    typicality=0.01,
    slide=0.3,
    stiffness=0.05,
    smoothness=0.1,
    regularisation=Regularisation(dist=0, implode=0, grid=0.01, swirl=0),
    band=(0.5, 2.5),
    legality=5.0,
    width=0.25,
    stride=3,
)
TUBE_DETAILED = replace(
    DETAILED, typicality=0.002, slide=0.02, regularisation=None, band=(0.3, 10.0)
)
YIELDING = replace(TUBE_DETAILED, slide=0.1, stiffness=0.005, band=(0.4, 3.0), width=0.08)
"""For an organ that gives way to its neighbour."""


@dataclass(frozen=True)
class Settings:
    """How a figure is fitted. The defaults suit every organ; each attribute is described below.

    Example:
        >>> from glandfit import medial
        >>> pose_and_ten_modes = medial.Settings(modes=10, smooth=None, detailed=None)
    """

    modes: int = 20
    """The most principal geodesics that the figural stage uses."""
    rotation: tuple[float, float, float] = (0.12, 0.03, 0.03)
    """How far a shape may turn about x, y and z from where it starts: deviations in radians.

    A gland's pitch varies with the bladder and the rectum, while its left stays the patient's.
    A whole mask starts where its own shape says, so these bind only points and images.
    """
    scaling: float = 0.25
    """The same for the logarithm of its size."""
    elongation: float = 0.2
    """The same for the logarithm of the sheet's elongation. Zero leaves it out."""
    smooth: AtomWeights | None = SMOOTH
    """The atom stage's first pass, whose figure enters the statistics."""
    detailed: AtomWeights | None = DETAILED
    """Its second pass, which follows the target more closely than a population's modes can.

    A mask that is fitted as a tube has weights of its own for both passes.
    """
    tolerance: float = 1e-3
    """A stage ends when a step gains less than this, on the scale of the image match."""
