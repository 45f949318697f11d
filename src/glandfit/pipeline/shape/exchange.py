"""Figures as other programs read them: VTK for Slicer and ParaView, particles for ShapeWorks."""

from __future__ import annotations

import re
from collections.abc import Mapping

import numpy as np

from glandfit.geometry import Array
from glandfit.io.output import encode_json
from glandfit.io.vtk import Polydata, encode_polydata
from glandfit.medial import Figure
from glandfit.medial.boundary import basis_of
from glandfit.medial.vectors import length
from glandfit.statistics.procrustes import generalised_procrustes

SHAPEWORKS_PROJECT = "shapeworks.swproj"


def boundary_of(figure: Figure) -> Polydata:
    """A figure's closed boundary, in which point i is the same place on all figures of a lattice.

    Returns:
        The mesh, with `spoke_mm`, each point's distance from the medial sheet along its spoke, and
        its object coordinates `u`, `v` and `t`.

    Example:
        >>> list(boundary_of(glandfit.load_shape_model().mean).point_data)
        ['spoke_mm', 'u', 'v', 't']
    """
    basis = basis_of(figure.lattice)
    starts, ends = basis.spoke_field(figure)
    coordinates = dict(zip("uvt", basis.fine.coordinates.T, strict=True))
    values = {"spoke_mm": length(ends - starts), **coordinates}
    return Polydata(ends, basis.fine.triangles, point_data=values)


def sheet_of(figure: Figure) -> Polydata:
    """A figure's medial sheet, with one point for each atom.

    Returns:
        The mesh, with each atom's `radius_mm`, its object angle `angle_deg`, `row` and `column`.

    Example:
        >>> sheet_of(glandfit.medial.generic())
        <Polydata: 16 points, 18 faces, 0 lines>
    """
    lattice = figure.lattice
    row, column = lattice.places.T
    corners = np.flatnonzero((row < lattice.rows - 1) & (column < lattice.columns - 1))
    cell = np.array([0, lattice.columns, lattice.columns + 1, 0, lattice.columns + 1, 1])
    values = {"radius_mm": figure.radii, "angle_deg": np.degrees(figure.angles)}
    faces = (corners[:, None] + cell).reshape(-1, 3)
    return Polydata(figure.centres, faces, point_data=values | {"row": row, "column": column})


def spokes_of(figure: Figure) -> Polydata:
    """A figure's spokes, each a line from its atom to the boundary.

    Returns:
        The lines, with `length_mm`, `atom`, and `side`: 1 for top, -1 for bottom, 0 for crest.

    Example:
        >>> spokes_of(glandfit.medial.generic())
        <Polydata: 88 points, 0 faces, 44 lines>
    """
    lattice, points = figure.lattice, figure.segments.reshape(-1, 3)
    values = {
        "length_mm": length(figure.spokes),
        "atom": lattice.spoke_atoms,
        "side": lattice.spoke_sides,
    }
    return Polydata(
        points,
        lines=list(np.arange(len(points)).reshape(-1, 2)),
        point_data={name: each.repeat(2) for name, each in values.items()},
    )


def vtk_files(figure: Figure, prefix: str = "") -> dict[str, bytes]:
    """`boundary.vtk`, `sheet.vtk` and `spokes.vtk`, by their names after `prefix`."""
    parts = {"boundary": boundary_of, "sheet": sheet_of, "spokes": spokes_of}
    return {f"{prefix}{name}.vtk": encode_polydata(part(figure)) for name, part in parts.items()}


def shapeworks_files(
    figures: Mapping[str, Mapping[str, Figure]], folders: Mapping[str, Mapping[str, str]]
) -> dict[str, bytes]:
    """A cohort's corresponding boundary points, and the ShapeWorks project that lists them.

    Args:
        figures: By case, and then by structure.
        folders: Alike: the relative folder of each, in which the caller saves `surface.ply`.

    Returns:
        By name, the project and each folder's `local.particles`, in the patient's frame, and
        `world.particles`, without position, rotation and size. A case's structures move together.
    """
    local = [
        {name: basis_of(figure.lattice).nodes(figure) for name, figure in case.items()}
        for case in figures.values()
    ]
    world = generalised_procrustes(np.stack([np.concatenate([*each.values()]) for each in local]))
    files, subjects = {}, []
    for case, own, aligned in zip(figures, local, world, strict=True):
        subject = {"name": case}
        parts = np.split(aligned, np.cumsum([len(points) for points in own.values()])[:-1])
        for number, (name, part) in enumerate(zip(own, parts, strict=True), 1):
            folder = folders[case][name]
            domain = re.sub(r"\W+", "_", f"{number} {name}".strip(), flags=re.ASCII)
            subject[f"shape_{domain}"] = subject[f"groomed_{domain}"] = f"{folder}/surface.ply"
            for frame, points in (("local", own[name]), ("world", part)):
                subject[f"{frame}_particles_{domain}"] = path = f"{folder}/{frame}.particles"
                files[path] = _particles(points)
        subjects.append(subject)
    return files | {
        SHAPEWORKS_PROJECT: encode_json({"data": subjects, "project": {"version": "2"}})
    }


def _particles(points: Array) -> bytes:
    return "".join(f"{x:.4f} {y:.4f} {z:.4f}\n" for x, y, z in points.tolist()).encode()
