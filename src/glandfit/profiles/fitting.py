"""Segmenting one scan: read the profiles on a figure's spokes twice, and fit it to them."""

from __future__ import annotations

from dataclasses import dataclass

from glandfit import medial
from glandfit.geometry import Volume
from glandfit.geometry.masks import largest_part
from glandfit.medial.boundary import basis_of
from glandfit.profiles.features import Channels, Spokes
from glandfit.profiles.model import ProfileModel
from glandfit.profiles.target import ProfileTarget

_FIRST_MOVE, _FIRST_REACH = 1.15, 0.2
"""The first reading's moves are averaged over this many radii, and lengthened to make up for it."""
_LEAST_ML = 0.2
"""A start with less than this is no organ."""


@dataclass(frozen=True, eq=False)
class ProfileFit:
    """An m-rep that was fitted to an image. All three are None if there was nowhere to start.

    Attributes:
        fit: The legal figure, with its surface.
        mask: The voxels of the scan whose centres that surface encloses.
        probability: The same in a box around it, as 0 and 1.
    """

    fit: medial.Fit | None = None
    mask: Volume | None = None
    probability: Volume | None = None


def segment(scan: Volume, model: ProfileModel, start: Volume) -> ProfileFit:
    """Fit an m-rep to a scan by the grey-level profiles along its spokes.

    Args:
        scan: An image of the modality that the model was trained on.
        model: The profile models.
        start: A mask or a probability map, on any grid, whose boundary is mostly within 9 mm of
            the organ's. `--method medial` gives it the appearance model's.

    Returns:
        The figure and its mask.

    Example:
        >>> scan = glandfit.read_scan("scan.nii.gz").volume
        >>> rough = glandfit.read_mask("mask.nii.gz", scan.grid)
        >>> segment(scan, glandfit.load_models().profiles, rough).fit.legality.legal
        True
    """
    rough = start.with_array(largest_part(start.array > 0.5)[0])
    if rough.volume_ml < _LEAST_ML:
        return ProfileFit()
    fit = medial.fit(rough, model.shape)
    spokes = Spokes.of(fit.figure)
    channels = Channels.of(scan, spokes)
    moves = ProfileTarget.of(spokes, model.odds(channels, spokes)).points - spokes.ends
    ends = spokes.ends + _FIRST_MOVE * spokes.averaging(_FIRST_REACH) @ moves
    spokes = Spokes(ends, *basis_of(fit.figure.lattice).normals(ends))
    target = ProfileTarget.of(spokes, model.odds(channels, spokes))
    fit = medial.fit(target, model.shape, prior=fit.figure)
    mask = fit.surface.rasterised(scan.grid)
    if not mask.array.any():
        return ProfileFit()
    box = mask.cropped(mask.grid.spacing)
    return ProfileFit(fit, mask, box.with_array(box.array.astype("float32")))
