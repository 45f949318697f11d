"""The manual's pictures of the editor and the report, from the demo's synthetic scan.

python benchmarks/pictures.py
"""

import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np
from common import ROOT
from playwright.sync_api import sync_playwright

import glandfit
from glandfit.io.images import encode_image

sys.path.append(str(ROOT / "tests"))
from browser import launched, seen
from editing import User

IMAGES = ROOT / "docs" / "images"


def drawn(hand: User, result: glandfit.Result) -> None:
    """A urethra, a lesion and one click on the boundary."""
    grid, page, angles = result.mask.grid, hand.page, np.linspace(0, 2 * np.pi, 24)
    k, j, i = np.rint(grid.to_indices(result.mask.centroid)).astype(int)
    page.fill("#name", "Urethra")
    hand.press("Enter")
    for index, forward in ((k - 7, 0), (k, 3), (k + 6, 9)):
        hand.slice(index)
        hand.click(grid.to_points((index, j, i)) - (0, forward, 0))
    page.fill("#name", "Lesion")
    hand.press("Enter")
    for index, size in ((k - 2, 3), (k + 1, 3), (k, 5.5)):
        hand.slice(index)
        ring = size * np.column_stack([np.cos(angles), 0.75 * np.sin(angles), 0 * angles])
        hand.drag(grid.to_points((index, j, i)) + ring + (13, 9, 0))
    hand.press("1", "p")
    hand.click(grid.to_points((k, j, np.flatnonzero(result.mask.array[k, j])[0] - 1.5)))
    page.wait_for_timeout(1500)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as driver:
        scan, out = Path(folder) / "Demo.nii.gz", Path(folder) / "out"
        scan.write_bytes(encode_image(glandfit.demo().scan.volume))
        result = glandfit.segment(scan, psa=6.2, margins="PTV=3,posterior=0")
        page = launched(driver).new_page(viewport={"width": 1400, "height": 820})
        with glandfit.edit(result.save(out), browser=False) as editor:
            page.goto(editor.url)
            drawn(hand := User(page), result)
            page.screenshot(path=IMAGES / "editor.png")
            hand.press("Control+s")
        page.set_viewport_size({"width": 1000, "height": 820})
        page.goto((out / "report.html").as_uri())
        whole = seen(page.locator("body")).astype(np.uint8)
        cut = round(page.evaluate("document.querySelector('#structures').offsetTop")) - 6
        whole = np.pad(whole, ((0, cut), (0, 0), (0, 0)), mode="edge")
        cv2.imwrite(str(IMAGES / "report.png"), np.hstack([whole[:cut], whole[cut : 2 * cut]]))


if __name__ == "__main__":
    main()
