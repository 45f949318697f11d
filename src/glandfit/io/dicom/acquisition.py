"""What kind of picture a frame is, by its parameters first and its description second."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from pydicom import Dataset

from glandfit.io.dicom.datasets import number, numbers, text
from glandfit.io.dicom.frames import Frame

BRIEF_KEYWORDS = (
    "ImageType",
    "Modality",
    "AcquisitionContrast",
    "SeriesDescription",
    "ScanningSequence",
    "ProtocolName",
    "EchoPulseSequence",
    "EchoPlanarPulseSequence",
    "ImageOrientationPatient",
)
"""What `rules_out_t2` looks at."""

_LEAST_T2_ECHO_MS = 55
_WIDEST_PROSTATE_FIELD_MM = 290

# Searched in the description, in lower case with its words and numbers set apart by spaces.
_T2 = re.compile(r"\bt 2\b")
_LOCALISER = re.compile(r"\b(loc|locali[sz]\w+|scout|survey|3 pl\w*|tri ?pilot|calibration)\b")
_DIFFUSION = re.compile(r"\b([a-z]?dwi?|[a-z]?adc|dti|diff\w*|trace\w?|bval|ep 2 d)\b")
_OTHER = re.compile(r"\b(t 1|pdw?|dce|dyn\w*|perf\w*|vibe|lava|thrive|twist|disco)\b")
_NOT_PLAIN_T2 = re.compile(r"\b(t 2 star|map\w*|flair|mip)\b")
_FAT_SUPPRESSED = re.compile(r"\b(fs|fat ?sat|spair|spir|stir|tirm)\b")
_SINGLE_SHOT = re.compile(r"\b(haste|ssfse|ssh|fase)\b")
_REFORMATTED = re.compile(r"\b(mpr|reformat\w*|rfmt)\b")
_DIXON = re.compile(r"dixon|\b(ideal|flex|wfs)\b")

_NOT_MAGNITUDE = {"P", "PHASE", "R", "REAL", "I", "IMAGINARY"}
_MAPS = {"T2 MAP", "T2_MAP", "MIP", "FAT_FRACTION", "FF", "B0", "FIELD_MAP"}
_DIXON_IMAGES = {
    "in-phase": ({"IN_PHASE", "INPHASE", "IP"}, r"\bin ?phase\b|\b(in|ip)( nd)?$"),
    "opposed-phase": (
        {"OUT_PHASE", "OUT_OF_PHASE", "OUTPHASE", "OPP_PHASE", "OPPOSED_PHASE", "OP"},
        r"\b(out( of)?|opp(osed)?) ?phase\b|\b(opp|op|out)( nd)?$",
    ),
    "water": ({"WATER", "W"}, r"\bwater\b|(?<!t 2) w( nd)?$"),
    "fat": ({"FAT", "F"}, r"\bfat\b(?! ?sat)| f( nd)?$"),
}
"""Each image of a Dixon acquisition: the vendors' codes in its type, and their words for it."""


class Drawbacks(NamedTuple):
    """Why one axial T2 is a poorer choice than another, the gravest first. Less is better."""

    of_unknown_weighting: bool
    described_as_something_else: bool
    only_a_few_slices: bool
    one_of_several_echoes: bool
    fat_suppressed: bool
    an_opposed_phase_image: bool
    wide_or_coarse: bool
    single_shot: bool
    reformatted: bool
    a_3d_acquisition: bool
    a_dixon_acquisition: bool
    not_corrected_for_distortion: bool
    derived_from_another: bool


@dataclass(frozen=True)
class Acquisition:
    """How one frame was acquired."""

    frame: Frame

    @property
    def plane(self) -> str:
        return ("sagittal", "coronal", "axial")[np.abs(self.frame.normal).argmax()]

    @property
    def echo_ms(self) -> float | None:
        effective = number(self.frame.group("MREchoSequence"), "EffectiveEchoTime")
        return effective or number(self.frame.header, "EchoTime") or None

    @property
    def repetition_ms(self) -> float | None:
        timing = self.frame.group("MRTimingAndRelatedParametersSequence")
        return number(timing, "RepetitionTime") or None

    @property
    def dixon(self) -> str:
        """`in-phase`, `opposed-phase`, `water` or `fat`; `""` if it is no Dixon image."""
        images = _DIXON_IMAGES.items()
        found = [name for name, (codes, _) in images if codes & self._types]
        if not found and (_DIXON.search(self._words) or "DIXON" in self._types):
            found = [name for name, (_, words) in images if re.search(words, self._words)]
        return found[0] if found else ""

    @property
    def contrast(self) -> tuple[float | None, str, frozenset[str]]:
        """Equal for the frames of one volume, where a series holds several."""
        return self.echo_ms, self.dixon, frozenset(self._types & (_NOT_MAGNITUDE | _MAPS))

    @cached_property
    def kind(self) -> str:
        """`T2`; `MR` where nothing tells the weighting; otherwise a word for what it is."""
        header, words = self.frame.header, self._words
        if technique := _other_technique(header, self._types, words):
            return technique
        if number(self.frame.group("MRDiffusionSequence"), "DiffusionBValue"):
            return "diffusion"
        if self._types & (_NOT_MAGNITUDE | _MAPS) or _NOT_PLAIN_T2.search(words):
            return "not T2"
        if self.dixon == "fat":
            return "Dixon fat image"
        if echo := self.echo_ms:
            return "T2" if echo >= _LEAST_T2_ECHO_MS else "not T2"
        if _T2.search(words) or text(header, "AcquisitionContrast") == "T2":
            return "T2"
        return "not T2" if _OTHER.search(words) or (self.repetition_ms or 1000) < 1000 else "MR"

    @property
    def may_be_axial_t2(self) -> bool:
        return self.plane == "axial" and self.kind in ("T2", "MR")

    def drawbacks(self, slices: int, echoes: int) -> Drawbacks:
        """Those of a volume of such frames, with so many slices, among so many echoes."""
        frame, words, types = self.frame, self._words, self._types
        thickness = number(frame.group("PixelMeasuresSequence"), "SliceThickness") or 0
        field = (frame.spacing * frame.shape).max()
        return Drawbacks(
            self.kind != "T2",
            bool(_OTHER.search(words) and not _T2.search(words)),
            slices < 10,
            echoes > 1,
            # All four Dixon images share the settings of their acquisition.
            self.dixon == "water" if self.dixon else self._suppresses_fat,
            self.dixon == "opposed-phase",
            bool(field > _WIDEST_PROSTATE_FIELD_MM or thickness > 4.5 or frame.spacing.max() > 1.3),
            bool(_SINGLE_SHOT.search(words))
            or text(frame.header, "SequenceName").startswith("*h2d"),
            bool(types & {"MPR", "REFORMATTED"} or _REFORMATTED.search(words)),
            text(frame.header, "MRAcquisitionType") == "3D",
            bool(self.dixon),
            words.endswith(" nd"),
            "DERIVED" in types,
        )

    @property
    def _suppresses_fat(self) -> bool:
        """By saturation, inversion or water excitation, as a classic or enhanced image says it."""
        header = self.frame.header
        return bool(
            _FAT_SUPPRESSED.search(self._words)
            or _codes(header, "ScanOptions") & {"FS", "SFS", "WFS", "WE"}
            or "IR" in _codes(header, "ScanningSequence")
            or (number(header, "InversionTime") or 0) > 0
        ) or any(
            "FAT" in text(place, "SpectrallySelectedSuppression")
            or text(place, "SpectrallySelectedExcitation") == "WATER"
            or text(place, "InversionRecovery") == "YES"
            for place in (header, self.frame.group("MRModifierSequence"))
        )

    @cached_property
    def _types(self) -> set[str]:
        """The frame's own type in an enhanced file, whose `ImageType` may only say `MIXED`."""
        own = self.frame.group("MRImageFrameTypeSequence")
        types = _codes(own, "FrameType") | _codes(self.frame.header, "ImageType")
        return types | _codes(own, "ComplexImageComponent")

    @cached_property
    def _words(self) -> str:
        return _words(self.frame.header)


def rules_out_t2(brief: Dataset) -> bool:
    """Whether `BRIEF_KEYWORDS` of one image show that its whole series is something else.

    A scout picture within a series says nothing of the rest, and is not axial.
    """
    types, words = _codes(brief, "ImageType"), _words(brief)
    technique = text(brief, "Modality") == "MR" and _other_technique(brief, types, words)
    if not technique or technique == "localiser" or _T2.search(words):
        return False
    cosines = numbers(brief, "ImageOrientationPatient", 6)
    return cosines is None or abs(cosines[0] * cosines[4] - cosines[1] * cosines[3]) > 0.8


def is_adc(brief: Dataset) -> bool:
    """Whether an image is a map of the apparent diffusion coefficient, and not its exponential."""
    types, words = _codes(brief, "ImageType"), _words(brief)
    exponential = "EADC" in types or re.search(r"\b(d?eadc|exp\w*)\b", words)
    return not exponential and bool(
        "ADC" in types or re.search(r"\b(d?adc|apparent diffusion)\b", words)
    )


def _other_technique(header: Dataset, types: set[str], words: str) -> str:
    """A word for an image whose modality or pulse sequence cannot give a T2, or else `""`."""
    if (modality := text(header, "Modality")) != "MR":
        return modality or "no modality"
    if "LOCALIZER" in types or _LOCALISER.search(words):
        return "localiser"
    if (
        types & {"DIFFUSION", "ADC", "EADC", "TRACEW"}
        or text(header, "AcquisitionContrast") == "DIFFUSION"
        or (_DIFFUSION.search(words) and not _T2.search(words))
    ):
        return "diffusion"
    sequence = _codes(header, "ScanningSequence")
    if "EP" in sequence or text(header, "EchoPlanarPulseSequence") == "YES":
        return "echo-planar"
    if sequence & {"GR", "SE"} == {"GR"} or text(header, "EchoPulseSequence") == "GRADIENT":
        return "gradient echo"
    return ""


def _words(header: Dataset) -> str:
    # Some scanners give every series the examination's name as its protocol.
    name = text(header, "SeriesDescription") or text(header, "ProtocolName")
    return " ".join(re.findall(r"[a-z]+|[0-9]+", name.lower().replace("t2*", "t2 star")))


def _codes(dataset: Dataset, keyword: str) -> set[str]:
    return {each.strip() for each in text(dataset, keyword).upper().split("\\")}
