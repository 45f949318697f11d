"""A whole job in Firefox, and the report that it ends in. It needs Selenium and geckodriver."""

import base64
import shutil

import cv2
import numpy as np
import pytest
import synthetic
from editing import IDLE, editor, summary, voxels  # noqa: F401
from phantoms import saved

import glandfit

# ruff: noqa: F811

webdriver = pytest.importorskip("selenium.webdriver", reason="Selenium is not installed")


@pytest.fixture
def firefox():
    browser = shutil.which("firefox") or shutil.which("firefox-esr")
    if not (browser and (driver := shutil.which("geckodriver"))):
        pytest.skip("Firefox or geckodriver is not on PATH")
    options = webdriver.FirefoxOptions()
    options.binary_location = browser
    options.add_argument("-headless")
    with webdriver.Firefox(options, webdriver.FirefoxService(driver)) as window:
        window.set_window_size(1100, 800)
        yield window


def test_a_contour_is_corrected_and_its_report_printed(tmp_path, editor, firefox):
    from selenium.webdriver.support.wait import WebDriverWait

    scan, mask = synthetic.pair()
    k, j, i = np.argwhere(mask.array).mean(0).round().astype(int)
    edge = np.flatnonzero(mask.array[k, j])[-1]
    out = glandfit.segment(saved(scan, tmp_path / "P0042.nii.gz"), mask=mask).save(tmp_path / "out")

    def until(script):
        WebDriverWait(firefox, 60, 0.1).until(
            lambda _: firefox.execute_script(f"return ({script})()")
        )

    def drag(*pixels):
        points = scan.grid.to_points([(k, *each) for each in pixels]).tolist()
        script = "return arguments[0].map((point) => editor.viewers[0].panes[0].onScreen(point))"
        chain = webdriver.ActionChains(firefox, duration=0)
        for n, (x, y) in enumerate(firefox.execute_script(script, points)):
            chain.w3c_actions.pointer_action.move_to_location(round(x), round(y))
            if n == 0:
                chain.w3c_actions.pointer_action.pointer_down()
        chain.w3c_actions.pointer_action.pointer_up()
        chain.perform()
        until(IDLE)

    def colours(selector):
        png = np.frombuffer(
            firefox.find_element("css selector", selector).screenshot_as_png, np.uint8
        )
        picture = cv2.imdecode(png, cv2.IMREAD_COLOR).astype(int)
        return (np.ptp(picture, axis=-1) > 90).sum(), picture.min(-1).std()

    firefox.get(editor(out).launch_url)
    until(IDLE)
    drag((j, edge), (j, edge + 2), (j, edge + 3.5))
    firefox.find_element("id", "name").send_keys("Urethra", webdriver.Keys.ENTER)
    until("() => document.body.dataset.tool === 'disc'")
    drag((j, i), (j, i + 2.5))
    assert min(colours(".pane.axial .picture")) > 15 and colours("#solid canvas")[0] > 500
    firefox.find_element("id", "save").click()
    until("() => document.getElementById('saved').textContent === 'Saved, as edited'")
    assert np.flatnonzero(voxels(out / "mask.nii.gz")[k, j])[-1] == edge + 3
    assert voxels(out / "structures" / "Urethra.nii.gz")[k].sum() == 21 and summary(out)["edited"]

    firefox.get((out / "report.html").as_uri())
    until("() => document.querySelector('.pane .number')?.textContent")
    assert min(colours(".pane.axial .picture")) > 15
    sheets = pytest.importorskip("pypdfium2").PdfDocument(base64.b64decode(firefox.print_page()))
    texts = [each.get_textpage().get_text_bounded() for each in sheets]
    assert len(texts) > 1 and all("P0042" in text for text in texts) and "coronal" in "".join(texts)
