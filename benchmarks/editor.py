"""From a click in the editor to the new picture, on scans of 640 x 640 x 30 voxels.

    python benchmarks/editor.py

Chromium clicks with its mouse, without a GPU. The page itself times each click, from the
button's release to the end of the first frame that shows the result. The contour is that of a real
scan. The fusion is a real pair's, begun from the ultrasound image with no contour, with a lesion
and the template. Both images are resampled to that size. A second round of clicks sums processor
time, which means the same on a busy machine.
"""

import json
import shutil
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from common import DATA, ROOT
from playwright.sync_api import Page, sync_playwright

import glandfit
from glandfit import Grid, Volume
from glandfit.io.images import encode_image

sys.path.append(str(ROOT / "tests"))
from browser import launched
from editing import User

SHAPE = (30, 640, 640)
CLICKS = 12
TIMER = """() => {
  const times = (window.times = { revision: [], detailed: [] });
  let released;
  addEventListener("pointerup", (event) => (released = event.timeStamp), true);
  for (const key in times) {
    const painted = () => times[key].push(performance.now() - released);
    new MutationObserver(() => setTimeout(painted)).observe(document.body, { attributeFilter: [`data-${key}`] });
  }
}"""  # noqa: E501
NEXT_FRAME = """void (window.shown = new Promise((resolve) => new MutationObserver(() => resolve())
  .observe(document.body, { attributeFilter: ["data-revision"] })))"""


def written(volume: Volume, path: Path) -> Path:
    path.write_bytes(encode_image(volume, ".nii"))
    return path


def resampled(image: Volume, slice_mm: float) -> Volume:
    grid = image.grid.axial()
    spacing = (slice_mm, *(grid.extent_mm[1:] / SHAPE[1:]))
    return image.resampled(Grid.around(grid.centre, SHAPE, spacing, grid.directions))


def edge(mask: Volume, index: int, turn: float, beyond_mm: float = 0.0) -> np.ndarray:
    """The point of a slice's outline in one direction from its middle."""
    pixels = np.argwhere(mask.array[index])
    way = np.array([np.sin(2 * np.pi * turn), np.cos(2 * np.pi * turn)])
    ray = pixels.mean(0) + np.arange(400)[:, None] * way
    inside = mask.array[index][tuple(ray.round().astype(int).clip(0, SHAPE[1] - 1).T)]
    return mask.grid.to_points(
        [index, *ray[inside.argmin() + round(beyond_mm / mask.grid.spacing[1])]]
    )


def clicked(hand: User, mask: Volume, count: int, beyond_mm: float) -> None:
    """On slices and in directions that are spread evenly over the gland."""
    used = np.flatnonzero(mask.array.any((1, 2)))[1:-1]
    for n in range(count):
        index = int(used[int((0.5 + 0.38 * n) % 1 * len(used))])
        hand.slice(index)
        hand.click(edge(mask, index, 0.27 * n + count, beyond_mm * (-1) ** n))
        hand.page.wait_for_timeout(500)


def processor_ms(hand: User, mask: Volume) -> float:
    """The mean processor time of a click's outlines, in the server and all of Chromium."""
    page, total = hand.page, 0.0
    session = page.context.browser.new_browser_cdp_session()

    def used() -> float:
        browser = session.send("SystemInfo.getProcessInfo")["processInfo"]
        return sum(each["cpuTime"] for each in browser) + time.process_time() - time.thread_time()

    page.evaluate("void (editor.link.fetchDetails = editor.link.look = () => {})")
    index = page.evaluate("editor.viewers[0].at[0]")
    for n in range(CLICKS):
        page.mouse.move(*hand.aim(edge(mask, index, (n + 0.5) / CLICKS, 1.0))[0])
        page.mouse.down()
        page.evaluate(NEXT_FRAME)
        page.wait_for_timeout(300)
        before = used()
        page.mouse.up()
        page.evaluate("window.shown")
        page.wait_for_timeout(300)
        total += used() - before
    return round(1000 * total / CLICKS)


def timed(page: Page, url: str, mask: Volume, first: int) -> dict[str, dict[str, float]]:
    page.goto(url)
    clicked(hand := User(page), mask, first, 0)
    page.evaluate(TIMER)
    clicked(hand, mask, CLICKS, 1.5)
    assert page.is_hidden("#notice"), page.inner_text("#notice")
    times = page.evaluate("times")
    assert len(times["revision"]) == CLICKS
    return {
        name: {"median_ms": round(np.median(times[key])), "worst_ms": round(max(times[key]))}
        for name, key in (("slices", "revision"), ("measures_and_mesh", "detailed"))
    } | {"slices_processor": {"mean_ms": processor_ms(hand, mask)}}


def main() -> None:
    root, pair = Path(tempfile.mkdtemp()), DATA / "mr-ultrasound" / "pellicer"
    scan = resampled(glandfit.read_scan(DATA / "dicom" / "ProstateX-0000").volume, 3.0)
    result = glandfit.segment(written(scan, root / "scan.nii"))
    result.save(root / "contour")

    us = resampled(glandfit.read_scan(pair / "ID0001_US_img.nrrd", any_series=True).volume, 2.5)
    on_us = glandfit.read_mask(pair / "ID0001_US_msk.nrrd", us.grid)
    mr = glandfit.read_mask(pair / "ID0001_MR_msk.nrrd")
    lesion = mr.with_array(np.linalg.norm(mr.grid.points() - mr.centroid - (9, 7, 0), axis=-1) < 6)
    fusing = {
        "us_image": written(us, root / "us.nii"),
        "carry": [written(lesion, root / "lesion.nii")],
        "template_origin": (on_us.centroid + np.array([-30, 25, -30])).tolist(),
    }
    with sync_playwright() as driver:
        browser = launched(driver)
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        with glandfit.edit(root / "contour", browser=False) as editor:
            figures = {"contour": timed(page, editor.url, result.mask, 0)}
        mr_file = pair / "ID0001_MR_msk.nrrd"
        with glandfit.edit(mr_file, root / "fusion", browser=False, **fusing) as editor:
            figures["fusion"] = timed(page, editor.url, on_us, 8)
    shutil.rmtree(root)
    print(json.dumps(figures, indent=1))


if __name__ == "__main__":
    main()
