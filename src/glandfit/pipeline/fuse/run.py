"""`fuse`: reading its inputs once, and fitting as often as is asked."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from glandfit.errors import InputError
from glandfit.fusion import Guides, register
from glandfit.fusion.orientation import axes_matrix
from glandfit.fusion.resampling import turned_volume
from glandfit.geometry import Array, Structure, Structures, Volume
from glandfit.io.files import PathLike, is_path, name_of
from glandfit.io.images import Scan
from glandfit.io.read import read_mask, read_structures
from glandfit.pipeline.fuse import checks, sides
from glandfit.pipeline.fuse.guides import (
    Landmarks,
    PairSource,
    centre_line,
    check_near,
    read_landmarks,
    read_urethra,
)
from glandfit.pipeline.fuse.originals import Original, original, read_carried
from glandfit.pipeline.fuse.result import EDITED, Fusion, Pair
from glandfit.pipeline.fuse.sides import MR, ULTRASOUND, Side, Source
from glandfit.pipeline.inputs import listed
from glandfit.pipeline.sources import read_inputs

if TYPE_CHECKING:
    from glandfit.io.images import ImageSource
    from glandfit.io.label_names import Labels
    from glandfit.measures.margins import Margin
    from glandfit.pipeline.models import Models
    from glandfit.pipeline.segment.result import Result

MIN_POINTS, MIN_CLICKS = 8, 4
"""Boundary points in a file, and of a fit that a person is watching."""
_CARRY = ("carry", "carry_back")
_FILES = ("mr", "us", *_CARRY, "landmarks", "check", "urethra", "us_image", "mr_image", "us_model")


def fuse(
    mr: Source | Result,
    us: Source,
    *,
    carry: Sequence[Source] | Source = (),
    carry_back: Sequence[Source] | Source = (),
    landmarks: PairSource | None = None,
    urethra: PairSource | None = None,
    check: PairSource | None = None,
    rigid: bool = False,
    margins: Sequence[str | Margin] | str = (),
    us_axes: str | None = None,
    us_image: ImageSource | Scan | None = None,
    us_step: float | None = None,
    us_model: PathLike | Models | None = None,
    mr_image: ImageSource | Scan | None = None,
    mr_structure: str | None = None,
    us_structure: str | None = None,
    labels: Labels | None = None,
    series: str | int | None = None,
    template: PathLike | None = None,
    template_origin: Sequence[float] | str | None = None,
    urethra_distance: float | None = None,
) -> Fusion:
    """Register the MR gland to the ultrasound gland, and carry structures from one to the other.

    Args:
        mr: A scan, which is segmented; the result of `segment`; or a mask, mesh, RTSTRUCT or SEG.
        us: A mask, mesh, RTSTRUCT or SEG; or points on the boundary, such as two outlines; or,
            with `us_model`, the ultrasound image.
        carry: Files or objects to move from the MR to the ultrasound, as by `Fusion.carry`.
        carry_back: Those to move from the ultrasound to the MR.
        landmarks: Points on MR and the same points on ultrasound, which guide the fit.
        urethra: The urethra on each side, as a volume, a line or points, which guides it too. The
            default is the one beside each gland, if both files have one.
        check: Landmarks that take no part in the fit, and measure its error.
        rigid: Whether to turn and shift only.
        margins: Target volumes to grow on the ultrasound, in millimetres, such as
            `"Boost=5,of=Lesion,avoid=Urethra"`. A size may be `error95`, the lesion's own error.
        us_axes: The patient's sides toward which the ultrasound's x, y and z grow, such as
            `"LAI"`. Every position on ultrasound stays in its own coordinates.
        us_image: The image that `us` was drawn on. Carried masks land on its grid.
        us_step: Millimetres between its slices, for DICOM images that don't state them.
        us_model: A model from `train --modality us`, which finds the gland in the image `us`.
        mr_image: The image under an `mr` that is no scan.
        mr_structure: The gland's name or label, if `mr` holds several structures.
        us_structure: The same for `us`.
        labels: Names for the labels of the label maps among the inputs, as in `"1=PZ,2=TZ"`.
        series: The number, UID or description of the DICOM series of `mr` to segment.
        template: The needle template: a built-in name, or a file.
        template_origin: Its first hole, in the ultrasound's millimetres.
        urethra_distance: Millimetres within which a needle counts as near the urethra; 5 if None.

    Returns:
        The fusion. If a scan shows no credible gland, its verdict is `"fail"`.

    Raises:
        InputError: An input is refused. The message says why.

    Example:
        >>> fusion = glandfit.fuse("mask.nii.gz", "ultrasound_rtstruct.dcm", carry="lesion.nii.gz")
        >>> [(each["name"], each["error95_mm"] < 5) for each in fusion.targets]
        [('lesion', True)]
    """
    return prepare(**locals()).fit()


def load_fusion(folder: PathLike) -> Fusion:
    """Make a saved fusion again, from the inputs that its folder names and any edits in it.

    Args:
        folder: What `fuse` or `edit` saved.

    Returns:
        The fusion.

    Raises:
        InputError: It holds no fusion of this release, or an input is gone or has changed.

    Example:
        >>> _ = glandfit.fuse("mask.nii.gz", "ultrasound_rtstruct.dcm").save("fused")
        >>> glandfit.load_fusion("fused").to_json()["target_error_mm"]
        'not measured'
    """
    folder = Path(folder).expanduser()
    inputs = read_inputs(folder)
    if "mr" not in inputs.arguments:
        raise InputError(f"{folder} holds no record of a fusion's inputs. Run `fuse` again.")
    if inputs.lost:
        raise InputError(f"{folder} cannot be opened again. {' '.join(inputs.lost.values())}")
    setup, edits = prepare(**inputs.arguments), folder / EDITED
    if not edits.is_dir():
        return setup.fit()
    mask, points = edits / "gland.nii.gz", edits / "boundary.csv"
    gland = read_structures(points)[0].points if points.exists() else None
    marks = [edits / f"landmarks-{side}.csv" for side in ("mr", "us")]
    landmarks = marks if marks[0].exists() else Landmarks()
    return setup.fit(read_mask(mask) if mask.exists() else gland, landmarks, edited=True)


@dataclass(frozen=True, eq=False)
class Setup:
    """The inputs of a fusion as they were read.

    Attributes:
        mr: The MR side.
        us: The ultrasound side, which may have no gland yet.
        options: The arguments of `fuse`, as given.
        axes_from: What the ultrasound's axes were taken from.
        originals: What is to be carried.
        fitted: The landmarks that guide the fit.
        checked: Those that measure it.
        urethra: On MR and on ultrasound, where there is one.
        failure: The result of a segmentation that found no gland.
    """

    mr: Side
    us: Side
    options: dict[str, Any]
    axes_from: str = ""
    originals: Sequence[Original] = ()
    fitted: Landmarks = field(default_factory=Landmarks)
    checked: Landmarks = field(default_factory=Landmarks)
    urethra: Sequence[Structure | None] = (None, None)
    failure: Result | None = None

    def fit(
        self,
        gland: Volume | Array | None = None,
        landmarks: PairSource | Landmarks | None = None,
        *,
        edited: bool = False,
    ) -> Fusion:
        """Register the glands. Nothing is resampled or drawn until the result is asked for it.

        Args:
            gland: In place of the ultrasound's: a mask, or (n, 3) points on its boundary, in the
                ultrasound's own coordinates.
            landmarks: In place of those that guide the fit.
            edited: Whether a person placed these by eye. They are then saved with the result.

        Raises:
            InputError: There is no ultrasound gland, or it cannot be the MR's.
        """
        if self.failure:
            return Fusion(self, self.failure)
        mr, us = self.mr, self.us
        if gland is not None:
            us = replace(us, name="The ultrasound gland", gland=gland, provenance=None)
            us = replace(us, reasons=tuple(r for r in us.reasons if " gland: " not in r))
        if us.gland is None:
            raise InputError("There is no ultrasound gland. Give its contour, or points on it.")
        sides.check_spread(us, MIN_POINTS if gland is None else MIN_CLICKS)
        checks.check_sizes(mr, us)
        fitted = self.fitted if landmarks is None else read_landmarks(landmarks)
        for each in (fitted, self.checked):
            check_near(each, mr, us)
        marks = fitted.points.copy()
        marks[1] = marks[1] @ us.axes.T
        (on_mr, on_us), lines = self.urethra, None
        if on_mr and on_us:
            try:
                lines = centre_line(on_mr, mr), centre_line(on_us, us)
            except InputError:
                # One that merely lay beside the gland is passed over, with a note.
                if self.options.get("urethra") is not None:
                    raise
        rigid = bool(self.options.get("rigid"))
        found = register(mr.boundary, us.boundary, Guides(marks, lines), rigid=rigid, axes=us.axes)
        checks.check_match(mr, us, found)
        return Fusion(self, Pair(self, us, found, fitted, lines is not None, edited))


def prepare(mr: Source | Result, us: Source | None = None, **options: Any) -> Setup:
    """Read the arguments of `fuse`. Without `us`, each `Setup.fit` must be given a gland."""
    given = {"mr": mr, "us": us, **options}
    option, labels = options.get, options.get("labels")
    given |= {key: _as_files(given[key]) for key in _FILES if key in given}
    axes = axes_matrix("LPS" if option("us_axes") is None else options["us_axes"])
    groups = [(each, back) for back in (False, True) for each in listed(option(_CARRY[back]))]
    sources = [mr, us, *(each for each, _ in groups)]
    found: list[Any] = [
        _read_mr(mr, option("mr_structure")),
        _read_us(us, option("us_model") is not None),
    ]
    found += [read_carried(each) for each in sources[2:]]
    for index in _label_maps(found) if labels is not None else ():
        found[index] = read_structures(sources[index], labels)

    on_us = Side(ULTRASOUND, name_of(us, "ultrasound gland"), axes=axes)
    image = option("us_image")
    if isinstance(found[1], Structures):
        on_us = sides.drawn_side(on_us, found[1], option("us_structure"))
        sides.check_spread(on_us, MIN_POINTS)
    if image is None and (option("us_model") is not None or sides.images_beside(us)):
        image = us
    if image is not None:
        on_us = sides.with_image(on_us, image, option("us_step"), option("us_axes"))
    elif option("us_step") is not None:
        raise InputError("--us-step is for ultrasound images. Give them with --us-image.")
    if not option("us_axes") and (name := sides.without_axes(on_us, us, image)):
        raise InputError(
            f"{name} does not say which way its axes run in the patient, and a flipped gland still "
            "fits. Give the sides toward which its x, y and z grow: --us-axes LPS for left, "
            "posterior and superior, or such as LAI."
        )
    on_mr = Side(MR, "The MR scan")
    if (model := option("us_model")) is not None:
        assert on_us.scan
        result = _segmented(Scan(turned_volume(on_us.scan.volume, axes)), model=model)
        if result.mask is None:
            return Setup(on_mr, on_us, given, failure=result)
        on_us = sides.segmented_side(on_us, result)

    if isinstance(found[0], Structures):
        on_mr = sides.drawn_side(on_mr, found[0], option("mr_structure"))
        if (image := option("mr_image")) is not None or sides.images_beside(mr):
            on_mr = sides.with_image(on_mr, mr if image is None else image)
    else:
        result = _segmented(found[0], series=option("series"))
        if result.mask is None:
            return Setup(on_mr, on_us, given, failure=result)
        on_mr = sides.segmented_side(on_mr, result)
    if sides.without_axes(on_mr, mr):
        reason = "The MR's file does not say which way its axes run. Check that they are LPS."
        on_mr = replace(on_mr, reasons=(*on_mr.reasons, reason))

    originals = [
        original(source, content, number, on_us if back else on_mr, back=back)
        for number, ((source, back), content) in enumerate(zip(groups, found[2:], strict=True), 1)
    ]
    return Setup(
        on_mr,
        on_us,
        given,
        _axes_source(on_us, option("us_axes")),
        originals,
        read_landmarks(option("landmarks")),
        read_landmarks(option("check")),
        read_urethra(option("urethra"), on_mr, on_us),
    )


def _read_mr(source: Any, structure: str | None) -> Any:
    """The structures in it; or else a scan or a result, for `_segmented`."""
    if hasattr(source, "verdict") or (structure is None and sides.images_beside(source)):
        return source
    return sides.read_source(source, "MR gland", drawn=True)


def _read_us(source: Source | None, segmented: bool) -> Structures | None:
    if source is None or segmented:
        return None
    hint = f"To find the gland in an ultrasound image, give --us-model. {sides.ORDER}"
    try:
        found = sides.read_source(source, "ultrasound gland", drawn=True)
    except InputError as error:
        if is_path(source) and Path(source).exists() and sides.images_beside(source):
            raise InputError(f"{error} {hint}") from error
        raise
    if isinstance(found, Scan):
        raise InputError(f"{name_of(source, 'ultrasound gland')} looks like a scan. {hint}")
    return found


def _segmented(source: Any, **options: Any) -> Result:
    from glandfit.pipeline.models import load_models
    from glandfit.pipeline.segment.result import Result
    from glandfit.pipeline.segment.run import segment

    if "model" in options:
        options["model"] = models = load_models(options["model"])
        if models.modality != "us":
            raise InputError("--us-model needs a model made by `train --modality us`.")
    return source if isinstance(source, Result) else segment(source, **options)


def _label_maps(found: list[Any]) -> list[int]:
    """The inputs that `labels` is for: maps of several labels, or else the carried masks."""
    maps = [i for i, each in enumerate(found) if getattr(each, "format", "") == "labels"]
    if not maps:
        raise InputError("--labels names the labels of a label map, and no input is one.")
    maps = [i for i in maps if not any(each.named for each in found[i])] or maps
    maps = [i for i in maps if len(found[i]) > 1] or [i for i in maps if i > 1] or maps
    if len(names := sorted({found[i].source for i in maps})) > 1 and max(maps) > 1:
        raise InputError(
            f"--labels could mean {' or '.join(names)}. Name the labels of all but one "
            "beforehand, with `glandfit convert --labels`."
        )
    return maps


def _axes_source(us: Side, given: str | None) -> str:
    if given:
        return "--us-axes"
    if us.dicom:
        return "its DICOM patient coordinates"
    return "its file's header" if us.grid else "the convention for points and meshes"


def _as_files(value: Any) -> Any:
    """With each path absolute, so that it can be found again from anywhere."""
    if isinstance(value, list | tuple):
        return [_as_files(each) for each in value]
    return Path(value).expanduser().absolute() if is_path(value) else value
