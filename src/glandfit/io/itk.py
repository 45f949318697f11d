"""Reading and writing through SimpleITK, and its images as volumes."""

import math
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from glandfit.errors import InputError
from glandfit.geometry import Grid, Volume
from glandfit.io.checksums import check_compressed
from glandfit.io.limits import check_size


def check_layout(sizes: Sequence[int], name: object) -> None:
    """Refuse anything but one 3D volume."""
    if (volumes := math.prod(sizes[3:])) > 1:
        raise InputError(f"{name} holds {volumes} volumes. Save the one to use in its own file.")
    if len(sizes) < 3 or min(sizes[:3]) < 2:
        raise InputError(f"{name} is a 2D image. Give the whole 3D volume.")


def read_itk(path: Path, image_io: str, name: object) -> sitk.Image:
    reader = sitk.ImageFileReader()
    reader.SetImageIO(image_io)
    reader.SetFileName(str(path))
    try:
        with _without_warnings():
            reader.ReadImageInformation()
            layers = reader.GetNumberOfComponents()
            check_size((*reader.GetSize(), *[layers] * (layers > 1)), name)
            image = reader.Execute()
    except RuntimeError as error:
        raise InputError(
            f"{name} cannot be read: it is truncated, damaged, without its data file, or not in "
            "the format that its name says. Copy or export it again."
        ) from error
    if image_io != "NiftiImageIO":
        check_compressed(path, sitk.GetArrayViewFromImage(image).nbytes)
    return image


def encode_itk(
    volume: Volume, suffix: str, *, compress: bool, header: Mapping[str, str] | None = None
) -> bytes:
    image = volume.to_itk()
    for key, value in (header or {}).items():
        image.SetMetaData(key, value)
    with tempfile.TemporaryDirectory() as folder, _without_warnings():
        path = Path(folder, f"image{suffix}")
        sitk.WriteImage(image, str(path), useCompression=compress, compressionLevel=2)
        return path.read_bytes()


def layers_of(image: sitk.Image, name: object) -> list[Volume]:
    """A volume for each component of an image's voxels, as in a layered 3D Slicer segmentation."""
    count = image.GetNumberOfComponentsPerPixel()
    parts = (sitk.VectorIndexSelectionCast(image, n) if count > 1 else image for n in range(count))
    return [from_itk(part, name) for part in parts]


def from_itk(image: sitk.Image, name: object) -> Volume:
    check_layout(image.GetSize(), name)
    check_layout((*image.GetSize()[:3], image.GetNumberOfComponentsPerPixel()), name)
    count, shape = image.GetDimension(), image.GetSize()[2::-1]
    steps = (np.reshape(image.GetDirection(), (count, count)) * image.GetSpacing())[:3, 2::-1]
    try:
        grid = Grid(shape, image.GetOrigin()[:3], steps)
    except ValueError as error:
        raise InputError(f"{name} has no usable orientation. Export it again.") from error
    return Volume(sitk.GetArrayFromImage(image).reshape(shape), grid)


@contextmanager
def _without_warnings() -> Iterator[None]:
    """ITK warns on standard error of headers that are dealt with here."""
    shown = sitk.ProcessObject.GetGlobalWarningDisplay()
    sitk.ProcessObject.SetGlobalWarningDisplay(False)
    try:
        yield
    finally:
        sitk.ProcessObject.SetGlobalWarningDisplay(shown)
