"""NIfTI-1 and -2, with nibabel for the header.

Where qform and sform disagree, the choice is ITK's, so that a scan lies where 3D Slicer shows it:
the sform if its code is 1 (scanner) or there is no qform, and otherwise the qform.
"""

from __future__ import annotations

import io
import math
import warnings
from contextlib import suppress
from typing import IO, TYPE_CHECKING, cast

import numpy as np

from glandfit.errors import InputError
from glandfit.geometry import Array, Grid, Volume
from glandfit.io.limits import check_size

if TYPE_CHECKING:
    from nibabel.nifti1 import Nifti1Header

_MILLIMETRES = {1: 1000.0, 3: 0.001}
"""By the code of the spatial unit: metres and microns."""
_SWAP_RAS_AND_LPS = np.diag([-1.0, -1, 1, 1])
_MAX_HEADER_BYTES = 100 << 20
_CHUNK = 1 << 20
_SCANNER, _COMMENT = 1, 6
_SAME_SPACING = 0.015
"""Direction cosines that are rounded to two decimals change a spacing by under 1%."""


def decode_nifti(stream: IO[bytes], name: object) -> tuple[Volume, bytes]:
    """Read a `.nii` or `.nii.gz`.

    Args:
        stream: The file, at its start. It must be able to seek.
        name: What to call it in messages.

    Returns:
        The volume, in its stored type unless the header scales it (then float32), with any NaNs;
        and the header's first comment extension, or `b""`.

    Raises:
        InputError: It is damaged, too large or not one 3D volume, or its header contradicts itself.
    """
    from isal import igzip, isal_zlib

    compressed = stream.read(2) == b"\x1f\x8b"
    stream.seek(0)
    if compressed:
        stream = cast("IO[bytes]", igzip.IGzipFile(fileobj=stream, mode="rb"))
    try:
        with warnings.catch_warnings(action="ignore"):
            header, extensions = _read_header(stream, name)
            grid = _grid(header, name)
            array = _read_voxels(stream, header, grid.shape, name)
            return Volume(array, grid), _comment(header, extensions)
    except (EOFError, igzip.BadGzipFile, isal_zlib.error) as error:  # type: ignore[misc]
        raise InputError(f"{name} is truncated or damaged. Copy or export it again.") from error


def encode_nifti(volume: Volume, comment: bytes = b"") -> bytes:
    """An uncompressed NIfTI-1 file, with the grid's own axes as its sform, rounded or not.

    Args:
        volume: What to save. A mask is saved as uint8.
        comment: Text for a header extension, if any.

    Returns:
        The file's bytes.

    Example:
        >>> import io
        >>> from glandfit.geometry import Grid, Volume
        >>> from glandfit.io.nifti import decode_nifti, encode_nifti
        >>> cube = Volume(np.ones((4, 4, 4), bool), Grid.around((0, 0, 0), 4, 2.0))
        >>> decode_nifti(io.BytesIO(encode_nifti(cube, b"PZ")), "The cube")[1]
        b'PZ'
    """
    from nibabel.nifti1 import Nifti1Extension, Nifti1Header

    array = np.ascontiguousarray(volume.array)
    array = array.view(np.uint8) if array.dtype == bool else array
    to_lps = np.eye(4)
    to_lps[:3] = np.c_[volume.grid.steps[:, ::-1], volume.grid.origin]
    header = Nifti1Header()
    header.set_data_dtype(array.dtype)
    header.set_data_shape(array.shape[::-1])
    header.set_qform(_SWAP_RAS_AND_LPS @ to_lps, _SCANNER)
    header.set_sform(_SWAP_RAS_AND_LPS @ to_lps, _SCANNER)
    header.set_xyzt_units("mm")
    header.set_slope_inter(1, 0)
    if comment:
        header.extensions.append(Nifti1Extension(_COMMENT, comment))
    start = io.BytesIO()
    header.write_to(start)
    return b"".join([start.getvalue(), array.astype(header.get_data_dtype(), copy=False).data])


def _read_header(stream: IO[bytes], name: object) -> tuple[Nifti1Header, bytes]:
    """The checked header, and the bytes between it and the voxels."""
    from nibabel.nifti1 import Nifti1Header
    from nibabel.nifti2 import Nifti2Header

    start = stream.read(4)
    for kind in (Nifti1Header, Nifti2Header):
        size = int(kind.sizeof_hdr)
        order = {size.to_bytes(4, "little"): "<", size.to_bytes(4, "big"): ">"}.get(start)
        if order and len(block := start + stream.read(size - 4)) == size:
            header = kind(block, order, check=False)
            break
    else:
        raise InputError(f"{name} is not a NIfTI file, or is truncated. Copy or export it again.")
    count, *sizes = header["dim"].tolist()
    sizes, offset = sizes[:count], float(header["vox_offset"])
    if not (1 <= count <= 7 and min(sizes) > 0 and 0 <= offset < _MAX_HEADER_BYTES):
        raise InputError(f"{name} has a damaged header. Export it again.")
    check_size(sizes[:3], name)
    if (volumes := math.prod(sizes[3:])) > 1:
        raise InputError(f"{name} holds {volumes} volumes. Save the one to use in its own file.")
    if count < 3 or min(sizes[:3]) < 2:
        raise InputError(f"{name} is a 2D image. Give the whole 3D volume.")
    return header, stream.read(max(int(offset) - size, 0 if offset >= size else 4))


def _grid(header: Nifti1Header, name: object) -> Grid:
    try:
        affine = _SWAP_RAS_AND_LPS @ _to_ras(header, name)
        affine *= _MILLIMETRES.get(int(header["xyzt_units"]) % 8, 1.0)
        return Grid(header["dim"][3:0:-1].tolist(), affine[:3, 3], affine[:3, 2::-1])
    except InputError:
        raise
    except Exception as error:  # nibabel has no base class for its errors.
        raise InputError(f"{name} has no usable orientation. Export it again.") from error


def _to_ras(header: Nifti1Header, name: object) -> Array:
    """(4, 4), from indices to RAS in the header's units."""
    sizes = header["pixdim"][1:4] = np.abs(header["pixdim"][1:4])
    header["pixdim"][0] = -1 if header["pixdim"][0] < 0 else 1
    has_qform, has_sform = header["qform_code"] > 0, header["sform_code"] > 0
    if not has_sform:
        return header.get_qform() if has_qform else _SWAP_RAS_AND_LPS * [*sizes, 1]
    sform = header.get_sform()
    lengths = np.linalg.norm(sform[:3, :3], axis=0)
    by_sform = header["sform_code"] == _SCANNER or not has_qform
    if not lengths.all() and has_qform:
        return header.get_qform()
    # `pixdim` is left stale by a program that sets only the affine, and the sform by one that sets
    # only the spacing. An sform that is not followed, or has unit steps, may be the stale one.
    differ = not np.allclose(sizes, lengths, rtol=_SAME_SPACING, atol=0)
    if differ and sizes.all() and (not by_sform or np.allclose(lengths, 1, atol=1e-5)):
        pixdim, other = (" x ".join(f"{x:.4g}" for x in each) for each in (sizes, lengths))
        raise InputError(
            f"{name} gives two voxel sizes: {pixdim} in its pixdim, and {other} in its sform. "
            "Convert it again from the original, or set both to the true one."
        )
    if by_sform or not sizes.all():
        return sform
    # Where they agree, the sform is the finer: a quaternion in float32 is coarse near a half turn.
    qform = header.get_qform()
    return sform if np.allclose(qform, sform, rtol=0, atol=2e-3 * lengths.min()) else qform


def _read_voxels(
    stream: IO[bytes], header: Nifti1Header, shape: tuple[int, ...], name: object
) -> Array:
    """Read in pieces, so that a large scan is in memory once."""
    try:
        stored = np.empty(shape, header.get_data_dtype())
        slope, intercept = header.get_slope_inter()
    except Exception as error:
        raise InputError(f"{name} has a damaged header. Export it again.") from error
    if stored.dtype.kind not in "uif":
        raise InputError(f"{name} holds colours or complex values. Save it with real numbers.")
    buffer, done = stored.reshape(-1).view(np.uint8).data, 0
    while done < len(buffer):
        if not (piece := stream.read(min(_CHUNK, len(buffer) - done))):
            raise InputError(
                f"{name} is truncated: it has {done:,} of {len(buffer):,} bytes of voxels. "
                "Copy it again."
            )
        buffer[done : done + len(piece)] = piece
        done += len(piece)
    stream.read(1024)  # The end of a gzip stream is where its checksum is tested.
    if slope is None or (slope, intercept) == (1, 0):
        return stored.astype(stored.dtype.newbyteorder("="), copy=False)
    scaled = stored.astype(np.float32)
    scaled *= slope
    scaled += intercept
    return scaled


def _comment(header: Nifti1Header, block: bytes) -> bytes:
    """The first comment among the extensions. Another program's broken one is no loss of voxels."""
    from nibabel.nifti1 import Nifti1Extensions

    with suppress(Exception):
        if block[0]:
            swapped = not header["sizeof_hdr"].dtype.isnative
            found = Nifti1Extensions.from_fileobj(io.BytesIO(block[4:]), len(block) - 4, swapped)
            return bytes(next(each.content for each in found if each.get_code() == _COMMENT))
    return b""
