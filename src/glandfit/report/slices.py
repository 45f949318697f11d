"""The earlier name of `viewer`."""

from typing import Any

from markupsafe import Markup

from glandfit.report.viewer import Outline, viewer

__all__ = ["Outline", "scroller"]


def scroller(*shown: Any, plane: str, around: Any, centre: Any, max_bytes: int) -> Markup:
    return viewer(*shown, around=around, centre=centre) if plane == "axial" else Markup()
