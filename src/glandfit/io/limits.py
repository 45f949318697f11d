"""The largest inputs that glandfit reads, set well above any real scan of a pelvis."""

import math
from collections.abc import Sequence

from glandfit.errors import InputError

MAX_SIDE = 4096
MAX_VOXELS = 1 << 29
"""Four times a scan of 1024 x 1024 x 128."""
MAX_STRUCTURES = 1000
MAX_TABLE_BYTES = 100 << 20
MAX_MESH_BYTES = 500 << 20


def check_size(shape: Sequence[int], name: object) -> None:
    """Refuse an image from its header, before any memory is taken for its voxels."""
    if max(shape) > MAX_SIDE or math.prod(shape) > MAX_VOXELS:
        raise InputError(
            f"{name} claims {' x '.join(map(str, shape))} voxels, beyond the limit of {MAX_SIDE} "
            f"a side and {MAX_VOXELS:,} in all. If its header is right, crop it to the pelvis."
        )
