"""Finding the gland, its zones and a model's other structures, by any method."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from glandfit.errors import InputError
from glandfit.geometry import Grid, Volume
from glandfit.geometry.masks import cleaned
from glandfit.geometry.structure import Structure
from glandfit.network import calibration
from glandfit.network.calibration import ExpectedDice
from glandfit.network.prediction import Prediction, look_at, parts, predict
from glandfit.network.task import MODALITIES, PERIPHERAL
from glandfit.pipeline.models import Method, Models, load_models
from glandfit.pipeline.segment import checks

if TYPE_CHECKING:
    from glandfit.appearance import AppearanceFit
    from glandfit.io.images import Scan
    from glandfit.medial import Fit

PERIPHERAL_BIAS = 0.7
"""A voxel is peripheral zone from a probability of a third, which keeps a thin zone whole."""
MOST_PARTS = 4
"""Of a structure that is not the gland, such as the two femurs under one name."""


@dataclass(frozen=True, eq=False)
class Finding:
    """What a method found in a scan.

    Attributes:
        mask: The gland, or the model's first structure, as one solid on the scan's grid. None if
            there is none.
        probability: What the mask was cut from at 0.5, on a grid parallel to the axial scan's.
        models: What found it.
        zones: Bytes on the scan's grid, exactly covering `mask`: 1 is the peripheral zone, and 2
            the rest. None if the models know no zones.
        others: The model's other structures that it found. Each mask is a box of the scan's grid.
        expected_dice: Of `mask`, or None unless the network drew it and has a calibration.
        appearance: The appearance model's fit, if the method uses it.
        prediction: The network's outputs, if it drew the gland.
        shape: The m-rep that `mask` was made from, by the method `medial`.
    """

    mask: Volume | None
    probability: Volume | None
    models: Models
    zones: Volume | None = None
    others: tuple[Structure, ...] = ()
    expected_dice: ExpectedDice | None = None
    appearance: AppearanceFit | None = None
    prediction: Prediction | None = None
    shape: Fit | None = None


def find_gland(scan: Volume, models: Models, method: Method) -> Finding:
    """Outline a scan with the network (`best`), the appearance model (`aam`) or an m-rep."""
    if method != "best":
        return _by_appearance(scan, models, method)
    prediction = predict(scan, models.network)
    mask = mask_of(prediction.probability, scan) if prediction else None
    if prediction is None or mask is None:
        return Finding(None, None, models)
    learnt, peripheral = models.network.calibration, prediction.peripheral
    others = (_structure(name, each, scan) for name, each in prediction.others.items() if each)
    return Finding(
        mask,
        prediction.probability,
        models,
        peripheral and _zones(mask, peripheral),
        tuple(each for each in others if each.is_solid),
        learnt.expected(calibration.features(prediction)) if learnt else None,
        prediction=prediction,
    )


def find_zones(scan: Volume, gland: Volume, models: Models) -> Volume | None:
    """Divide a gland that was supplied or corrected, as `Finding.zones` does.

    Returns None if the models know no zones, or the scan is plainly not of their kind.
    """
    if not models.has_zones or any(checks.about_values(scan, models.modality)):
        return None
    view = look_at(scan, gland, models.network)
    if checks.is_foreign(view.scores):
        return None
    return _zones(gland, view.logits(models.network.outputs.index(PERIPHERAL)))


def check_scan(scan: Scan, models: Models) -> None:
    """Refuse a scan of another modality than the models were trained on.

    Raises:
        InputError: Its headers, its values or its look show that it is of another.
    """
    stated = scan.dicom.modality.lower() if scan.dicom else ""
    if stated in MODALITIES:
        found = MODALITIES[stated] if stated != models.modality else ""
        evidence = "By its headers"
    elif models.modality == "mr":
        return  # The verdict fails whatever is not T2, with the cause.
    elif checks.has_hounsfield_units(scan.volume):
        found, evidence = "CT" * (models.modality != "ct"), "By its values"
    elif models.modality == "ct" and scan.volume.array.min() > -50:
        found, evidence = "not a CT in Hounsfield units", "By its values"
    else:
        found = "T2 MR" * (
            models.has("network") and models.network.unlike_t2 and looks_like_t2(scan.volume)
        )
        evidence = "By its look"
    if found:
        wanted = MODALITIES[models.modality]
        raise InputError(
            f"{models.name} is for {wanted} scans. {evidence}, this one is {found}. Give "
            f"the {wanted} scan, or a model from `glandfit train --modality` for this kind."
        )


def looks_like_t2(scan: Volume) -> bool:
    """Whether the shipped network plainly sees a prostate in T2 contrast."""
    prediction = predict(scan, load_models().network)
    if prediction is None or any(checks.about_anatomy(prediction)):
        return False
    return prediction.mean.confidence > checks.LEAST_CONFIDENCE


def mask_of(probability: Volume, scan: Volume) -> Volume | None:
    """One solid gland on the scan's grid, or None if no voxel is likely enough."""
    part = _near(probability, scan.grid)
    mask = part.with_array(part.array > 0.5)
    return cleaned(mask)[0].resampled(scan.grid, nearest=True) if mask.array.any() else None


def _by_appearance(scan: Volume, models: Models, method: Method) -> Finding:
    from glandfit import appearance

    fit = appearance.segment(scan, models.appearance)
    probability: Volume | None
    shape = None
    if method == "aam":
        mask, probability = mask_of(fit.probability, scan), fit.probability
    else:
        from glandfit import medial, profiles

        found = profiles.segment(scan, models.profiles, fit.probability)
        mask, probability = found.mask, found.probability
        if mask and found.fit:
            # Its scores are those of the shape model that every method's results share.
            shape = medial.fit(mask, models.shape) if models.is_prostate else found.fit
            is_alike = shape.figure.lattice == found.fit.figure.lattice
            shape = replace(shape, figure=found.fit.figure) if is_alike else found.fit
    zones = mask and find_zones(scan, mask, models)
    return Finding(mask, probability, models, zones, appearance=fit, shape=shape)


def _near(probability: Volume, grid: Grid) -> Volume:
    """A probability on the box of a scan's grid that holds all that is likely."""
    likely = probability.with_array(probability.array > 0.2)
    box = likely.cropped(likely.grid.spacing).grid if likely.array.any() else likely.grid
    reach = grid.to_indices(box.corners)
    start = np.clip(np.floor(reach.min(0)) - 2, 0, np.subtract(grid.shape, 1)).astype(int)
    stop = np.clip(np.ceil(reach.max(0)) + 3, start + 1, grid.shape).astype(int)
    return probability.resampled(grid.window(start, stop))


def _structure(name: str, probability: Volume, scan: Volume) -> Structure:
    part = _near(probability, scan.grid)
    array = np.zeros(part.grid.shape, bool)
    for each in parts(part.array > 0.5, MOST_PARTS):
        array |= each
    return Structure(name, part.with_array(array), origin="automatic")


def _zones(gland: Volume, peripheral: Volume) -> Volume:
    start, stop = gland.bounds()
    box = tuple(map(slice, start, stop))
    logits = peripheral.resampled(gland.grid.window(start, stop), fill="edge").array
    labels = np.zeros(gland.grid.shape, np.uint8)
    labels[box] = np.where(logits > -PERIPHERAL_BIAS, np.uint8(1), np.uint8(2)) * gland.array[box]
    return gland.with_array(labels)
