"""`--method medial` in five folds of PROMISE12, beside the appearance model that it starts from.

    python benchmarks/profiles.py

Each fold's shape model, profile models and appearance model are trained without it, and kept in
build/folds/. The worst five results are drawn to build/profiles-worst.png.
"""

import time

import cv2
import numpy as np
from common import BUILD
from folds import FOLDS, appearance_model, held_out, pair, trained_section, without

from glandfit import appearance, profiles
from glandfit.measures.baseline import fixed_ellipsoid
from glandfit.measures.overlap import dice
from glandfit.pipeline.segment.methods import mask_of


def profile_model(split):
    return profiles.ProfileModel.from_section(trained_section(split, "profiles", profiles.train))


def picture(name, scan, truth, mask):
    """The apex, the middle, the base and a sagittal slice: the reference green, the result red."""
    indices = np.flatnonzero(truth.axial().array.any((1, 2)))
    grid, views = scan.grid.axial(), []
    middle = grid.to_indices(truth.centroid)
    for index, axis in ((indices[1], 0), (round(middle[0]), 0), (indices[-2], 0), (middle[0], 2)):
        shape = np.where(np.arange(3) == axis, 1, 200)
        plane = grid.around(grid.to_points([index, *middle[1:]]), shape, 0.5, grid.directions)
        image = scan.resampled(plane).array.squeeze(axis)
        view = np.dstack([cv2.convertScaleAbs(image, alpha=255 / np.percentile(image, 99))] * 3)
        for each, colour in ((truth, (0, 220, 0)), (mask, (60, 60, 255))):
            region = (each.resampled(plane).array.squeeze(axis) > 0.5).astype(np.uint8)
            cv2.drawContours(view, cv2.findContours(region, cv2.RETR_LIST, 1)[0], -1, colour)
        views.append(view[::-1] if axis else view)
    return cv2.putText(np.concatenate(views), name, (4, 14), 0, 0.45, (0, 255, 255))


def main():
    rows, pictures, legal, seconds = {}, {}, 0, []
    for fold in FOLDS:
        first, second = appearance_model(fold), profile_model(fold)
        ellipsoid = fixed_ellipsoid(without(fold)[1])
        for case in held_out(fold):
            scan, truth = pair(case.image, case.mask)
            start = appearance.segment(scan, first).probability
            began = time.process_time()
            found = profiles.segment(scan, second, start)
            seconds.append(time.process_time() - began)
            legal += found.fit.legality.legal
            masks = (found.mask, mask_of(start, scan), ellipsoid(scan.grid))
            key = (case.name, case.columns["site"])
            rows[key] = [dice(each.array, truth.array) for each in masks]
            pictures[key] = picture(f"{case.name} {rows[key][0]:.2f}", scan, truth, found.mask)
    print("| Site | Cases | Mean | Median | Worst | Appearance model | Fixed ellipsoid |")
    for site in ("All", *sorted({site for _, site in rows})):
        own, start, fixed = np.array(
            [row for case, row in rows.items() if site in ("All", case[1])]
        ).T
        figures = (own.mean(), np.median(own), own.min(), start.mean(), fixed.mean())
        print(f"| {site} | {len(own)} | {' | '.join(f'{each:.3f}' for each in figures)} |")
    better = sum(own > start for own, start, _ in rows.values())
    print(f"Better than its start in {better}, and legal in {legal}, of {len(rows)}.")
    print(f"The profiles take {np.median(seconds):.2f} s of CPU time after the appearance model.")
    worst = sorted(rows, key=lambda case: rows[case][0])[:5]
    cv2.imwrite(str(BUILD / "profiles-worst.png"), np.hstack([pictures[case] for case in worst]))


if __name__ == "__main__":
    main()
