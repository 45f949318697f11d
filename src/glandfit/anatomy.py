"""What glandfit knows of each kind of structure. The prostate is one row among the others.

A structure's kind comes from its DICOM code or its name, and never from its size or shape.
"""

import re
from dataclasses import dataclass
from typing import NamedTuple

Colour = tuple[int, int, int]
"""sRGB, each from 0 to 255."""


class Code(NamedTuple):
    """A coded concept, as DICOM writes one."""

    value: str
    scheme: str
    meaning: str


ANATOMICAL = Code("91723000", "SCT", "Anatomical Structure")
ABNORMAL = Code("49755003", "SCT", "Morphologically Abnormal Structure")
RT_TARGET = Code("130041", "DCM", "RT Target")
PHYSICAL_OBJECT = Code("260787004", "SCT", "Physical object")
TISSUE = Code("85756007", "SCT", "Tissue")


@dataclass(frozen=True)
class Kind:
    """One kind of structure, such as the prostate or a lesion.

    Attributes:
        name: What glandfit calls a structure of this kind that it has made itself.
        synonyms: A regular expression for the words that name it, in lower case.
        code: Its DICOM property type.
        colour: Its colour where a file gives none.
        category: Its DICOM property category.
        role: Its `RTROIInterpretedType` in a structure set.
        usual_ml: The range of volumes beyond which one is worth a second look.
        solid: Whether it is always one piece without holes.
        older_codes: Retired code values that mean the same.
    """

    name: str
    synonyms: str
    code: Code
    colour: Colour
    category: Code = ANATOMICAL
    role: str = "ORGAN"
    usual_ml: tuple[float, float] | None = None
    solid: bool = False
    older_codes: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return f"Kind({self.name!r})"


def _snomed(value: int, meaning: str) -> Code:
    return Code(str(value), "SCT", meaning)


PROSTATE = Kind(
    "Prostate",
    r"(whole ?)?(prostate? ?gland|prostat[ae]?|próstata|prost|gland)|wg",
    _snomed(41216001, "Prostate"),
    (255, 196, 0),
    usual_ml=(8.0, 350.0),
    solid=True,
    older_codes=("T-92000", "T-9200B"),
)
PERIPHERAL_ZONE = Kind(
    "Peripheral zone",
    r"peripheral( ?zone)?|pz",
    _snomed(279706003, "Peripheral zone of the prostate"),
    (64, 200, 224),
    older_codes=("T-D05E4",),
)
TRANSITION_ZONE = Kind(
    "Transition zone",
    r"transition(al)?( ?zone)?|central ?gland|tz|cg",
    _snomed(399384005, "Transition zone of the prostate"),
    (170, 130, 255),
    older_codes=("T-D0823",),
)
STROMA = Kind(
    "Anterior stroma",
    r"(anterior )?(fibromuscular )?stroma|afm?s",
    _snomed(717025007, "Anterior fibromuscular stroma of prostate"),
    (190, 190, 120),
)
CENTRAL_ZONE = Kind("Central zone", r"central ?zone|cz", TISSUE, (150, 170, 255))
URETHRA = Kind(
    "Urethra", r"(prostatic )?(urethra|uretra|urètre)", _snomed(13648007, "Urethra"), (82, 220, 120)
)
RECTUM = Kind(
    "Rectum", r"re[ck]tum|recto", _snomed(34402009, "Rectum"), (190, 120, 70), usual_ml=(15, 300)
)
BLADDER = Kind(
    "Bladder",
    r"(urinary )?bladder|(harn)?blase|vessie|vejiga",
    _snomed(89837001, "Bladder"),
    (42, 157, 244),
    usual_ml=(30, 1200),
    solid=True,
)
VESICLES = Kind(
    "Seminal vesicles",
    r"(sem(inal)? ?)?ves(icles?)?|svs?",
    _snomed(64739004, "Seminal Vesicle"),
    (240, 140, 200),
)
FEMUR = Kind("Femur", r"femurs?", _snomed(71341001, "Femur"), (225, 215, 185))
FEMORAL_HEAD = Kind(
    "Femoral head", r"fem(oral|ur)? ?heads?", _snomed(2812003, "Head of Femur"), (225, 215, 185)
)
SIGMOID = Kind(
    "Sigmoid", r"(colon )?sigmoid( colon)?", _snomed(60184004, "Sigmoid colon"), (200, 150, 110)
)
BOWEL = Kind("Bowel", r"(small |large )?bowel( bag)?|colon", TISSUE, (200, 150, 110))
NODES = Kind(
    "Lymph nodes", r"(lymph ?)?nodes?|lns?", _snomed(59441001, "Lymph Node"), (150, 210, 60)
)
BULB = Kind("Penile bulb", r"(penile ?)?bulb", TISSUE, (255, 170, 150))
BUNDLE = Kind("Neurovascular bundle", r"neurovascular bundles?|nvbs?", TISSUE, (250, 240, 120))
BODY = Kind(
    "Body",
    r"body|external|skin",
    _snomed(38266002, "Entire body"),
    (120, 200, 140),
    role="EXTERNAL",
)
CATHETER = Kind(
    "Catheter",
    r"catheter|foley",
    _snomed(19923001, "Catheter"),
    (200, 200, 200),
    PHYSICAL_OBJECT,
    "",
)
SPACER = Kind(
    "Spacer",
    r"(rectal )?spacer|space ?oar|hydrogel",
    PHYSICAL_OBJECT,
    (130, 230, 230),
    PHYSICAL_OBJECT,
    "",
)
LESION = Kind(
    "Lesion",
    r"lesions?|tumou?rs?|cancer|dil|ipl|läsion|lésion|lesión",
    _snomed(52988006, "Lesion"),
    (230, 57, 70),
    ABNORMAL,
    "GTV",
)
GTV = Kind("GTV", r"gtv[a-z]?", _snomed(228791009, "GTV"), (230, 57, 70), RT_TARGET, "GTV")
CTV = Kind("CTV", r"ctv[a-z]?", _snomed(228792002, "CTV"), (255, 130, 60), RT_TARGET, "CTV")
PTV = Kind("PTV", r"ptv[a-z]?", _snomed(228793007, "PTV"), (240, 90, 160), RT_TARGET, "PTV")

TARGETS = (PTV, CTV, GTV, LESION)
"""What is treated, as against what is spared. A name that has one's word is of that kind."""
ZONES = (PERIPHERAL_ZONE, TRANSITION_ZONE)
"""Together they are the prostate."""
GLAND_PARTS = (*ZONES, CENTRAL_ZONE, STROMA)
"""Where they are drawn apart, the last two belong to the prostate as well."""
KINDS = (
    *TARGETS,
    *GLAND_PARTS,
    *(URETHRA, RECTUM, BLADDER, VESICLES, FEMORAL_HEAD, FEMUR, SIGMOID, BODY),
    *(BOWEL, NODES, BULB, BUNDLE, CATHETER, SPACER, PROSTATE),
)
"""Where a name could be read in two ways, the earlier kind is meant."""

PALETTE: tuple[Colour, ...] = (
    (42, 157, 244),
    (82, 183, 136),
    (199, 125, 255),
    (255, 140, 66),
    (240, 110, 170),
    (150, 210, 60),
    (60, 210, 200),
    (230, 57, 70),
)
"""For structures of no known kind, in turn."""

_FILLER = re.compile(
    r"\b(the|of|whole|left|right|lt?|rt?|mri?|t|tw|w|ct|us|trus|mask|seg|segmentation|labels?"
    r"|roi|contour|case|patient|prostatex|auto|manual|edited|corrected|final|oar)\b"
)
"""Words that say where a structure came from, and not what it is."""


def kinds_named_in(name: str) -> list[Kind]:
    """Every kind that a name mentions: `Prostate+SV` has two, and `Bladder wall` one."""
    return _parsed(name)[0]


def kind_of(name: str, code: Code | None = None) -> Kind | None:
    """The kind that a structure's name or DICOM code plainly states, or None.

    A name that states a kind comes before the code, since programs leave their default code in
    place. An organ's name must say nothing else: `Rectum wall` and `Prostate+SV` have no kind.

    Example:
        >>> kind_of("PTV_prostate"), kind_of("prostate_mask"), kind_of("Prostate+SV")
        (Kind('PTV'), Kind('Prostate'), None)
    """
    kinds, rest = _parsed(name)
    if kinds and kinds[0] in TARGETS and not re.search(r"\w\s*-\s*[gcp]tv", name, re.IGNORECASE):
        return kinds[0]
    # `Prostate PZ` is the zone, but `Prostate SV` and `Prostate-Urethra` combine two things.
    if len(kinds) == 2 and kinds[1] is PROSTATE and kinds[0] in GLAND_PARTS:
        kinds = kinds[:1]
    if is_derived_name(name):
        return None
    if len(kinds) == 1 and not rest:
        return kinds[0]
    if code is None or code in (TISSUE, PHYSICAL_OBJECT) or (kinds and kinds != [PROSTATE]):
        return None
    return next(
        (kind for kind in KINDS if code.value in (kind.code.value, *kind.older_codes)), None
    )


def is_derived_name(name: str) -> bool:
    """Whether a name is that of something made from an organ: `Prostate+3`, or `Prostate bed`."""
    kinds, rest = _parsed(name)
    words = {"mm", "cm", "margin", "prv", "ring", "wall", "bed", "expanded", "dilated", "minus"}
    grown = re.search(r"[a-z]\s*(\+\s*\d\d?|-\s*\d)(\.\d+)?$", name, re.IGNORECASE)
    return bool(kinds) and bool(grown or words & set(rest.split()))


def is_default_name(name: str) -> bool:
    """Whether a name is just what a program calls a new structure, such as `Segment_1`."""
    kinds, rest = _parsed(name)
    return not kinds and not set(rest.split()) - {
        "segment",
        "structure",
        "new",
        "untitled",
        "region",
    }


def is_plain_name(name: str) -> bool:
    """Whether a name is nothing but a word for a kind: `PZ` is, and `Femur left` is not."""
    return any(re.fullmatch(kind.synonyms, name.strip().casefold()) for kind in KINDS)


def _parsed(name: str) -> tuple[list[Kind], str]:
    """The kinds in a name, and its other words that mean something."""
    spaced = re.sub(r"(?<=[a-z]{3})(?=[A-Z][A-Za-z])", " ", name[:200]).casefold()
    words, kinds = " ".join(re.findall(r"[^\W\d_]+", spaced)), []
    for kind in KINDS:
        words, count = re.subn(rf"\b({kind.synonyms})\b", "|", words)
        kinds += [kind] * bool(count)
    return kinds, _FILLER.sub("", words).replace("|", "").strip()
