"""Whether an image file says how its axes lie in the patient."""

import gzip
import re
from pathlib import Path

from glandfit.io.files import NIFTI_SUFFIXES, suffix_of

_NRRD = rb"^space *:\s*(left|right|LPS|LAS|RAS)"
_METAIMAGE = rb"^(TransformMatrix|Orientation|Rotation|AnatomicalOrientation) *= *[^?\s]"
_STATEMENTS = {".nrrd": _NRRD, ".seg.nrrd": _NRRD, ".nhdr": _NRRD}
_STATEMENTS |= {".mha": _METAIMAGE, ".mhd": _METAIMAGE}


def states_axes(path: Path) -> bool:
    """False for a readable image whose header has voxel sizes and no anatomical directions.

    That is a NIfTI with neither qform nor sform, a NRRD with no anatomical `space`, a MetaImage
    with no orientation, or a VTK image. Readers lay such voxels along LPS, without ground.
    """
    suffix = suffix_of(path)
    with path.open("rb") as file:
        start = file.read(1 << 14)
    if suffix not in NIFTI_SUFFIXES:
        header = re.split(rb"\r?\n\r?\n|ElementDataFile", start)[0]
        return suffix in _STATEMENTS and bool(re.search(_STATEMENTS[suffix], header, re.I | re.M))
    if start.startswith(b"\x1f\x8b"):
        with gzip.open(path) as unpacked:
            start = unpacked.read(352)
    # The two codes lie side by side, and zero is the same in either byte order.
    return any(start[344:352] if start[4:7] == b"n+2" else start[252:256])
