"""Learning profile models from scans and their masks."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from itertools import islice

import numpy as np

from glandfit import medial
from glandfit.appearance.boosting import boost
from glandfit.errors import InputError
from glandfit.geometry import Array, Volume
from glandfit.medial.bootstrap import bootstrap
from glandfit.medial.boundary import basis_of
from glandfit.medial.model import MIN_CASES
from glandfit.medial.starting import generic_model
from glandfit.medial.targets import MaskTarget
from glandfit.parallel import Progress, silent, thread_map
from glandfit.profiles.features import PLACES, Channels, Spokes, features
from glandfit.profiles.model import PRIOR, ProfileModel

STARTS, SPOKES = 12, 40
"""Misplaced boundaries for each case, and spokes that are read on each."""
TREES = 700
ROUNDS = 2
"""Of the bootstrap that builds the shape model."""
FEWEST_CASES = 2


def train(
    scans: Sequence[Volume],
    masks: Sequence[Volume],
    *,
    jobs: int | None = None,
    progress: Progress = silent,
) -> ProfileModel:
    """Learn an organ's shapes, and what the image looks like across its boundary.

    Args:
        scans: Images of one modality, in any units.
        masks: One solid organ on each scan's grid.
        jobs: How many threads to use. The model is the same for any number.
        progress: Told the stage's name, the steps done and the steps in all.

    Returns:
        The model. It owes nothing to the shipped ones.

    Raises:
        InputError: There are too few cases.
    """
    if len(scans) < FEWEST_CASES:
        raise InputError(
            f"Profile models need at least {FEWEST_CASES} cases, and should have 20 or more."
        )
    name = "Training the profile models"
    progress(name, 0, 3)
    targets = [MaskTarget.of(mask) for mask in masks]
    shape = generic_model(targets, medial.Lattice(4, 4))
    if len(targets) >= MIN_CASES:
        # Masks so unlike each other that they give no statistics still teach the profiles.
        with suppress(InputError):
            rounds = bootstrap({str(at): each for at, each in enumerate(targets)}, shape)
            shape = [each.model for each in islice(rounds, ROUNDS)][-1].truncated(20)
    progress(name, 1, 3)

    def examples(at: int) -> tuple[Array, ...]:
        figure = medial.fit(targets[at], shape).figure
        return _examples(scans[at], masks[at], figure, shape.mean, at)

    rows = thread_map(examples, range(len(scans)), jobs)
    progress(name, 2, 3)
    described, inside, prior = (np.concatenate(each, -1) for each in zip(*rows, strict=True))
    count = min(TREES, 16 * len(scans))
    trees = boost(described, inside, prior, count, np.random.default_rng(0))
    progress(name, 3, 3)
    return ProfileModel(shape, trees, len(scans))


def _examples(
    scan: Volume, mask: Volume, figure: medial.Figure, mean: medial.Figure, seed: int
) -> tuple[Array, ...]:
    """Places on the spokes of misplaced boundaries: features, true shares inside, and priors."""
    random = np.random.default_rng(seed)
    basis, true = basis_of(figure.lattice), Spokes.of(figure)
    usual = Spokes.of(mean)
    channels = Channels.of(scan, true)
    part = mask.cropped(mask.grid.spacing)
    rows = []
    for _ in range(STARTS):
        ends = _misplaced(true, usual, random)
        spokes = Spokes(ends, *basis.normals(ends))
        picked = random.choice(len(ends), SPOKES, replace=False, p=spokes.areas)
        points = spokes.points(PLACES)[:, picked]
        seen = scan.grid.contains(points)
        prior = np.broadcast_to(PRIOR, seen.shape)
        rows.append(
            (features(channels, spokes, picked)[:, seen], part.sample(points[seen]), prior[seen])
        )
    return tuple(np.concatenate(each, -1) for each in zip(*rows, strict=True))


def _misplaced(true: Spokes, usual: Spokes, random: np.random.Generator) -> Array:
    """A boundary as wrong as a search's: too like the mean shape, bent, and worst at the ends."""
    own, mean = (true.ends - true.centre) / true.radius, (usual.ends - usual.centre) / usual.radius
    stretched = mean @ np.linalg.lstsq(mean, own, rcond=None)[0]
    plain = (
        own
        + random.uniform(0, 0.9) * (stretched - own)
        + random.uniform(0, 0.3) * (mean - stretched)
    )
    waves = np.sin(own @ random.normal(0, 1.5, (3, 12)) + random.uniform(0, 2 * np.pi, 12))
    bends = waves @ random.normal(0, 0.4, (12, 3)) * (0.8, 1.0, 1.6)
    bends += own * random.normal(0, (0.6, 0.6, 1.2))
    return true.centre + true.radius * plain + true.step_mm * random.uniform(0.3, 1.6) * bends
