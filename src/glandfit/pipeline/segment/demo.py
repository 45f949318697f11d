"""A first run that needs no data."""

from dataclasses import replace
from pathlib import Path

from glandfit.appearance import synthesise
from glandfit.io.images import encode_image
from glandfit.io.output import check_file, save_file
from glandfit.pipeline.models import load_models
from glandfit.pipeline.segment.result import Result
from glandfit.pipeline.segment.run import segment


def demo(*, seed: int = 0, method: str | None = None) -> Result:
    """Run `segment` on a synthetic scan, drawn from the shipped appearance model.

    Args:
        seed: Which scan to draw.
        method: As for `segment`.

    Returns:
        The result, which has the scan as `scan`.

    Raises:
        InputError: There is no such method.

    Example:
        >>> glandfit.demo().volume_ml > 8
        True
    """
    scan, _ = synthesise(load_models().appearance, seed)
    return segment(scan, method=method)


def save_demo(result: Result, folder: Path) -> None:
    """The scan is saved on its own, so that segmenting it into the same folder leaves it there."""
    check_file(folder / "scan.nii.gz")
    replace(result, inputs={"scan": folder / "scan.nii.gz"}).save(folder, case="Demo")
    save_file(folder / "scan.nii.gz", encode_image(result.scan.volume), command="demo")
