"""From a scan to each structure's probability: survey the whole scan, then look closely."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from glandfit.geometry import Array, Grid, Volume
from glandfit.geometry.masks import largest_part
from glandfit.network import views
from glandfit.network.model import NetworkModel
from glandfit.network.task import PERIPHERAL

FAINTEST = 0.1
"""A place where the survey's probability stays under this is not worth a close-up."""
CANDIDATES = 3
CENTRAL_SIDE = 80
"""A survey starts with this many pixels around the middle of the body, where the gland lies."""
CONVINCING = 0.85
"""With less confidence than this in what it finds there, it goes on to the next survey."""
FINER = 0.6
"""The voxel size of the last survey, which is for a very small gland, as a share of the others'."""
SURVEY_PIXELS = 300_000
"""A larger view is run in overlapping slabs, to bound the memory."""
OVERLAP = 3
WIDER = 1.1
LOGIT_BIAS = 0.1
"""Added to the gland's mean logits, which puts its boundary at a probability of 0.475."""
SMALLEST_PART = 0.1
"""A part of a structure is kept if it has this share of the largest part's volume."""


@dataclass(frozen=True, eq=False)
class View:
    """The network's outputs for one grid.

    Attributes:
        maps: (outputs, slices, rows, columns) logits. The first map is the gland's.
        grid: Where they lie.
        scores: (slices, 3), as `UNet` defines them.
    """

    maps: Array
    grid: Grid
    scores: Array

    def logits(self, output: int = 0) -> Volume:
        return Volume(self.maps[output], self.grid)

    @cached_property
    def probability(self) -> Volume:
        """Of the gland."""
        return Volume(sigmoid(self.maps[0]), self.grid)

    @cached_property
    def gland(self) -> Volume:
        return Volume(largest_part(self.maps[0] > 0)[0], self.grid)

    @property
    def confidence(self) -> float:
        """The Dice that the probabilities expect of their own gland."""
        chance, gland = self.probability.array, self.gland.array
        return float(2 * chance[gland].sum() / (chance.sum() + gland.sum()))


@dataclass(frozen=True, eq=False)
class Prediction:
    """What the network finds in a scan.

    Attributes:
        mean: The mean of the two close-ups, which is the result.
        close_ups: Both on one grid. Where they differ, the network is guessing.
        rough: The gland as the survey found it.
        rivals: How many other places in the scan look as much like a gland.
        outputs: The name of each map.
        others: The probability of each structure after the first, or None where none is found.
    """

    mean: View
    close_ups: tuple[View, View]
    rough: Volume
    rivals: int
    outputs: tuple[str, ...]
    others: dict[str, Volume | None] = field(default_factory=dict)

    @property
    def probability(self) -> Volume:
        """Of the gland, on the close-up's axial grid."""
        return self.mean.probability

    @property
    def peripheral(self) -> Volume | None:
        """The logit that a voxel of the gland is peripheral zone, if the network knows zones."""
        if PERIPHERAL not in self.outputs:
            return None
        return self.mean.logits(self.outputs.index(PERIPHERAL))


class Viewer:
    """Shows parts of one scan to one network. It never copies the whole scan."""

    def __init__(self, scan: Volume, model: NetworkModel) -> None:
        self.model, self.scan = model, scan.axial()
        self.levels = views.Levels.of(self.scan, model.task.modality)

    def inputs(self, grid: Grid) -> Array:
        """What the network is given for a grid."""
        source = views.thinned(self.scan, grid.spacing / 2.2)
        slices = self.levels.applied(source.resampled(grid, fill=self.levels.black).array)
        return views.channels(slices, self.model.task.modality)

    def view(self, grid: Grid) -> View:
        slices = self.inputs(grid)
        depth = max(2 * OVERLAP, SURVEY_PIXELS // slices[0, 0].size)
        if len(slices) <= depth + 2 * OVERLAP:
            depth = len(slices)
        maps, scores = [], []
        for first in range(0, len(slices), depth):
            start = max(0, first - OVERLAP)
            logits, score = self.model.run(slices[start : first + depth + OVERLAP])
            maps.append(logits[:, first - start :][:, :depth])
            scores.append(score[first - start :][:depth])
        return View(np.concatenate(maps, 1), grid, np.concatenate(scores))

    def mirrored(self, grid: Grid, framing: Grid | None = None) -> View:
        """A view from left to right and a little wider, given on `grid`.

        `framing` gives its centre and scale within the slices, if they are not those of `grid`.
        """
        framing = framing or grid
        centre = grid.to_points([(grid.shape[0] - 1) / 2, *grid.to_indices(framing.centre)[1:]])
        spacing = (grid.spacing[0], *framing.spacing[1:] * (WIDER, -WIDER))
        seen = self.view(Grid.around(centre, grid.shape, spacing, grid.directions))
        maps = [Volume(each, seen.grid).resampled(grid, fill="edge").array for each in seen.maps]
        return View(np.stack(maps), grid, seen.scores)

    def close_up_grid(self, gland: Volume) -> Grid:
        return views.close_up_grid(self.scan.grid, gland, self.model.task.modality)

    def survey_grids(self) -> list[Grid]:
        """In the order to try: the middle of the body, the whole scan, and the middle magnified."""
        spacing = np.array(self.model.survey_mm)
        whole, finer = (views.survey_grid(self.scan.grid, spacing * zoom) for zoom in (1, FINER))
        small = views.thinned(self.scan, (8.0, 6.0, 6.0))
        body = small.with_array(self.levels.applied(small.array) > 0.08)
        middle = body.centroid if body.array.any() else whole.centre

        def central(grid: Grid) -> Grid:
            shape = np.minimum(grid.shape, (grid.shape[0], CENTRAL_SIDE, CENTRAL_SIDE))
            start = np.clip(np.rint(grid.to_indices(middle) - shape / 2), 0, grid.shape - shape)
            return grid.window(start.astype(int), start.astype(int) + shape)

        # Other structures may lie anywhere, so a model that has some starts with the whole.
        is_wide = max(whole.shape[1:]) > CENTRAL_SIDE and not self.model.task.structures[1:]
        return [*[central(whole)] * is_wide, whole, central(finer)]


def predict(scan: Volume, model: NetworkModel) -> Prediction | None:
    """The likeliest gland in the scan and the other structures, or None if there is no gland."""
    viewer = Viewer(scan, model)
    found: list[tuple[View, Volume]] = []
    surveys = []
    for grid in viewer.survey_grids():
        surveys.append(viewer.view(grid))
        for rough in _candidates(surveys[-1].probability):
            if (view := _approach(viewer, rough)) is not None:
                found.append((view, rough))
        if any(view.confidence > CONVINCING for view, _ in found):
            break
    if not found:
        return None
    weights = np.array([_weight(view) for view, _ in found])
    first, rough = found[weights.argmax()]
    centre = first.gland.centroid
    apart = [view.gland.sample(centre) < 0.5 and view is not first for view, _ in found]
    rivals = int((apart & (weights > 0.5 * weights.max())).sum())

    second = viewer.mirrored(first.grid, viewer.close_up_grid(first.gland))
    mean = _mean(first, second)
    mean.maps[0] += LOGIT_BIAS
    if not (mean.maps[0] > 0).any():
        return None
    others = {
        name: _other(viewer, output, surveys[0], mean)
        for output, name in enumerate(model.task.structures)
        if output
    }
    return Prediction(mean, (first, second), rough, rivals, model.outputs, others)


def look_at(scan: Volume, gland: Volume, model: NetworkModel) -> View:
    """The mean of two close-ups around a gland that is already outlined."""
    viewer = Viewer(scan, model)
    part = gland.axial().cropped()
    grid = viewer.close_up_grid(part)
    return _mean(viewer.view(grid), viewer.mirrored(grid))


def parts(mask: Array, most: int) -> list[Array]:
    """The largest connected parts of a mask, without those that the very largest dwarfs."""
    found: list[Array] = []
    while len(found) < most and mask.any():
        part, _ = largest_part(mask)
        if found and part.sum() < SMALLEST_PART * found[0].sum():
            break
        found.append(part)
        mask = mask & ~part
    return found


def sigmoid(logits: Array) -> Array:
    return 0.5 + 0.5 * np.tanh(logits / 2)


def _candidates(probability: Volume) -> list[Volume]:
    """The largest likely regions of a survey."""
    likely = probability.array > np.clip(probability.array.max() / 2, FAINTEST, 0.4)
    return [probability.with_array(each) for each in parts(likely, CANDIDATES)]


def _approach(viewer: Viewer, rough: Volume) -> View | None:
    """Take close-ups, each framed on the last one's gland, until the framing is about right."""
    grid = viewer.close_up_grid(rough)
    for _ in range(4):
        view = viewer.view(grid)
        if not (view.maps[0] > 0).any():
            return None
        used, grid = grid, viewer.close_up_grid(view.gland)
        zoom = abs(np.log(grid.spacing[1] / used.spacing[1]))
        shift = np.linalg.norm(grid.centre - used.centre)
        if zoom < 0.15 and shift < 6 and grid.extent_mm[0] < used.extent_mm[0] + views.BEYOND_MM:
            break
    return view


def _other(viewer: Viewer, output: int, survey: View, close_up: View) -> Volume | None:
    """A structure's probability, in a view around wherever the first views have seen it."""
    seen = np.maximum(
        sigmoid(survey.maps[output]),
        close_up.logits(output).resampled(survey.grid, fill=-20.0).array > 0,
    )
    found = [Volume(each, survey.grid) for each in parts(seen > 0.3, 4)]
    if (close_up.maps[output] > 0).any():  # A thin structure may show only here.
        found.append(Volume(close_up.maps[output] > 0, close_up.grid))
    if not found:
        return None
    points = np.concatenate([each.cropped().grid.corners for each in found])
    grid = views.wide_grid(
        viewer.scan.grid, points, close_up.grid.spacing[1], viewer.model.task.modality
    )
    logits = _mean(viewer.view(grid), viewer.mirrored(grid)).maps[output]
    return Volume(sigmoid(logits), grid) if (logits > 0).any() else None


def _mean(first: View, second: View) -> View:
    return View((first.maps + second.maps) / 2, first.grid, (first.scores + second.scores) / 2)


def _weight(view: View) -> float:
    """The gland's certain core, in voxels of the close-up, where all glands are equally wide."""
    return float((view.probability.array[view.gland.array] ** 8).sum())
