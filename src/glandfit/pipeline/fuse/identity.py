"""What DICOM headers say of the two sides: whose they are, and which is which."""

from collections.abc import Iterator

from pydicom import Dataset, uid

from glandfit.io.dicom.datasets import first_item, text
from glandfit.io.dicom.stacks import patient_key

_MODALITIES = {
    uid.MRImageStorage: "MR",
    uid.EnhancedMRImageStorage: "MR",
    uid.UltrasoundImageStorage: "US",
    uid.UltrasoundMultiFrameImageStorage: "US",
    uid.EnhancedUSVolumeStorage: "US",
}


def reasons(mr: Dataset | None, us: Dataset | None) -> Iterator[str]:
    """Why the headers call for review."""
    if mr is not None and us is not None and _are_two_patients(mr, us):
        yield "By their headers, the MR and the ultrasound are of different patients. Check both."
    # Some planning systems label their ultrasound as MR, so two of MR prove nothing.
    first, second = _modality(mr), _modality(us)
    if first == "US" or (second == "MR" and first != "MR"):
        yield "By their headers, the inputs are in the wrong order. The MR comes first."


def subject(mr: Dataset | None, us: Dataset | None) -> dict[str, str]:
    """For the report's heading."""
    named = {
        side: ", ".join(filter(None, (text(header, "PatientName"), text(header, "PatientID"))))
        for side, header in (("MR of", mr), ("Ultrasound of", us))
        if header is not None
    }
    return {side: patient for side, patient in named.items() if patient}


def _are_two_patients(first: Dataset, second: Dataset) -> bool:
    """By ID where both have one, since a name is often typed anew at the ultrasound machine."""
    for keyword in ("PatientID", "PatientName"):
        one, other = patient_key(first, keyword), patient_key(second, keyword)
        if one and other:
            return one.lstrip("0") != other.lstrip("0")
    return False


def _modality(header: Dataset | None) -> str | None:
    """Of images, or of those that a structure set was drawn on."""
    if header is None:
        return None
    image = header
    for keyword in ("ROIContour", "Contour", "ContourImage"):
        image = first_item(image, f"{keyword}Sequence")
    drawn_on = uid.UID(text(image, "ReferencedSOPClassUID"))
    return _MODALITIES.get(drawn_on, text(header, "Modality"))
