"""Glands that cannot be the same, and registrations that deserve a second look."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from glandfit.errors import InputError
from glandfit.fusion import Boundary, Registration, orientation
from glandfit.fusion.matching import FEW_POINTS
from glandfit.geometry import Array, Surface
from glandfit.pipeline.fuse.sides import Side

VOLUME_REFUSED, VOLUME_DOUBTED = 1.65, 1.3
"""Factors between the two volumes, either way."""
MISFIT_REFUSED_MM, MISFIT_DOUBTED_MM = 5.0, 2.5
TURN_DEGREES = 30.0
ROUND = 0.08
"""A gland is round if its normals pass this near to its left-right axis, in radii."""
JACOBIAN = (0.45, 1.9)
LANDMARK_MM = 3.0
_MIRROR = 2.0
"""The logarithm of the odds from which landmarks tell left from right."""
_FLIPS = {
    "LAS": "front and back swapped, as when RAS is read as LPS",
    "LPI": "apex and base swapped",
    "LAI": "both front and back, and apex and base swapped",
}


@dataclass(frozen=True)
class Axes:
    """What is known of the way that the ultrasound's axes run.

    Attributes:
        code: The patient's sides toward which its x, y and z were taken to grow.
        taken_from: Whose word that is.
        left_right: `confirmed` or `contradicted` by landmarks, or `not checked`.
        reasons: Sentences, if the gland or the landmarks speak against it, or too little for it.
    """

    code: str
    taken_from: str
    left_right: str
    reasons: tuple[str, ...]

    @property
    def note(self) -> str:
        """A sentence for every output."""
        checked = f"Left and right are {self.left_right} by the landmarks."
        if self.left_right == "not checked":
            checked = "No contour tells left from right; a landmark off the midline would."
        return f"The ultrasound's axes were taken as {self.code}, from {self.taken_from}. {checked}"


def judge_axes(mr: Side, us: Side, landmarks: Array, clinical: float, taken_from: str) -> Axes:
    """By the glands' shapes and by (2, n, 3) landmarks, each in its side's own coordinates."""
    marks = np.stack([landmarks[0], landmarks[1] @ us.axes.T])
    by_marks = orientation.landmark_scores(mr.boundary, us.boundary, marks)
    scores = orientation.shape_evidence(mr.boundary, us.boundary) @ orientation.WEIGHTS
    scores += by_marks.max(0)
    # A few points are for review in any case, and could never confirm their axes.
    few = len(us.boundary.points) < FEW_POINTS
    reasons = []
    if (rival := orientation.rival(scores, -0.5 if few else clinical)) is not None:
        how = _FLIPS.get(orientation.CODES[rival], "its axes exchanged")
        fits = "better" if scores[rival] > scores[0] + 1 else "about as well"
        matrix = orientation.MATRICES[rival] @ us.axes
        codes = [orientation.axes_code(matrix * [[side], [1], [1]]) for side in (1, -1)]
        reasons.append(
            f"The ultrasound gland fits {fits} with {how}. Check its orientation on the slices, "
            f"and if it is so, give --us-axes {' or '.join(codes)}. Landmarks at the apex and the "
            "base would settle it."
        )
    lead = 0.0 if reasons else by_marks[0, 0] - by_marks[1, 0]
    left_right = "confirmed" if lead > 0 else "contradicted"
    if lead < -_MIRROR:
        mirrored = orientation.axes_code(us.axes * [[-1], [1], [1]])
        reasons.append(
            "The landmarks fit better with left and right swapped. Check them, and if they are "
            f"right, give --us-axes {mirrored}."
        )
    left_right = left_right if abs(lead) > _MIRROR else "not checked"
    return Axes(orientation.axes_code(us.axes), taken_from, left_right, tuple(reasons))


def check_sizes(mr: Side, us: Side) -> None:
    """Refuse, before the registration, glands whose boxes are too unlike."""
    ratios = np.ptp(us.boundary.points, axis=0) / np.ptp(mr.boundary.points, axis=0)
    if not 1 / 2.2 < (ratio := float(np.median(ratios))) < 2.2:
        raise InputError(
            f"{us.name} is {ratio:.2g} times as wide as the MR gland, so they cannot be the same. "
            "Check that both are whole glands, and that both have their units in millimetres."
        )


def check_match(mr: Side, us: Side, registration: Registration) -> None:
    """Refuse glands that no registration can make alike."""
    ratio, misfit = _volume_ratio(mr, us, registration), registration.match.misfit_mm
    if not 1 / VOLUME_REFUSED < ratio < VOLUME_REFUSED:
        how = f"has {ratio:.2f} times the volume of"
    # People click where the fit is worst, so a few clicks miss by more than a whole contour does.
    elif misfit > MISFIT_REFUSED_MM * (2 if len(us.boundary.points) < FEW_POINTS else 1):
        how = f"stays {misfit:.0f} mm from the best fit of"
    else:
        return
    raise InputError(
        f"{us.name} {how} the MR gland ({mr.volume_ml:.1f} ml), so they cannot be the same gland. "
        "Check the patient, the structures and the voxel spacing."
    )


def turn_degrees(registration: Registration) -> Array:
    """The pose as a rotation vector: about the left, posterior and superior axes."""
    return np.degrees(cv2.Rodrigues(registration.pose.rotation)[0].ravel())


def about_match(mr: Side, us: Side, registration: Registration, *, guided: bool) -> Iterator[str]:
    """The reasons to review a registration. `guided` says whether anything settles its pitch."""
    found, ratio = registration.match, _volume_ratio(mr, us, registration)
    # In a clinic the ultrasound's contour is drawn a tenth larger.
    if not 1 / VOLUME_DOUBTED < ratio < VOLUME_DOUBTED + 0.1 * found.clinical:
        yield (
            f"The gland has {ratio:.2f} times the volume on ultrasound that it has on MR, more of "
            "a change than swelling explains. Check both contours."
        )
    if found.misfit_mm > MISFIT_DOUBTED_MM:
        yield (
            f"The two contours still differ by {found.misfit_mm:.1f} mm (root mean square) after "
            "a plausible deformation. Check both, above all at the apex and the base."
        )
    if (turn := np.linalg.norm(turn_degrees(registration))) > TURN_DEGREES:
        yield f"The gland is turned by {turn:.0f} degrees. Check that both are in patient axes."
    if len(us.boundary.points) < FEW_POINTS:
        yield (
            f"The ultrasound gland is known at only {len(us.boundary.points)} points. An axial and "
            "a sagittal outline would place it better."
        )
    if not guided and _lever(mr.boundary) < ROUND:
        yield "The gland is too round to show its pitch. Add the urethra, or an apex and a base."
    if sum(found.cut_off.values()) > 0.7 * mr.boundary.radius_mm:
        yield "Over a third of the gland's length is missing on ultrasound."
    low, high = registration.jacobians.min(), registration.jacobians.max()
    if registration.stiffened or low < JACOBIAN[0] or high > JACOBIAN[1]:
        yield (
            "To match the contours, tissue would have to be squeezed or stretched further than is "
            "plausible. Check both contours and any landmarks."
        )


def about_errors(errors_mm: Array, which: str) -> Iterator[str]:
    """The reason to review a registration that leaves landmarks apart."""
    if len(errors_mm) and errors_mm.mean() > LANDMARK_MM:
        yield f"The {which} landmarks are {errors_mm.mean():.1f} mm apart, on average."


def _volume_ratio(mr: Side, us: Side, registration: Registration) -> float:
    """Ultrasound over MR, of as much as both show."""
    gland, found = mr.boundary.surface, registration.match
    assert gland and mr.volume_ml
    if mr.boundary.at_edge.any():
        return Surface(found(gland.vertices), gland.faces).volume_ml / gland.volume_ml
    whole = None if found.cut_off else us.volume_ml
    return (whole or registration.completed.volume_ml) / mr.volume_ml


def _lever(gland: Boundary) -> float:
    """How much of a pitch shows as a change of the boundary."""
    assert gland.normals is not None
    moments = np.cross(gland.points - gland.points.mean(0), gland.normals)[:, 0]
    return float(moments.std() / gland.radius_mm)
