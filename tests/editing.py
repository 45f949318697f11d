"""The editor as its tests use it: with the mouse in Chromium, or by the page's own requests."""

import json
from contextlib import ExitStack

import httpx
import numpy as np
import pytest
import SimpleITK as sitk

import glandfit

IDLE = "() => window.editor?.link && !editor.link.busy && document.body.dataset.detailed == editor.link.revision"  # noqa: E501


def voxels(path):
    """As SimpleITK reads them."""
    return sitk.GetArrayFromImage(sitk.ReadImage(str(path)))


def summary(folder):
    return json.loads((folder / "result.json").read_text("utf-8"))


class Requests:
    """One case of an editor, as a page without a screen."""

    def __init__(self, url, case=0):
        self.http = httpx.Client(base_url=url, trust_env=False, timeout=120)
        self.address = f"cases/{case}"
        self.opening = self.http.get(self.address).raise_for_status().json()
        self.state = self.opening["state"]

    def post(self, action, **step):
        body = {"revision": self.state["revision"], "step": {"structure": "gland", **step}}
        answer = self.http.post(f"{self.address}/{action}", json=body)
        if answer.is_success and action != "try":
            self.state = answer.json()
        return answer

    def do(self, action, **step):
        answer = self.post(action, **step)
        assert answer.is_success, answer.text
        return answer.json()

    def details(self):
        return self.http.get(f"{self.address}/details").raise_for_status().json()


class User:
    """A hand on the mouse, aiming at points of the patient."""

    def __init__(self, page):
        self.page = page
        self.wait()

    def wait(self):
        self.page.wait_for_function(IDLE)

    def aim(self, points, pane=0, view=0):
        script = "([view, pane, points]) => points.map((p) => editor.viewers[view].panes[pane].onScreen(p))"  # noqa: E501
        return self.page.evaluate(script, [view, pane, np.reshape(points, (-1, 3)).tolist()])

    def click(self, point, pane=0, view=0):
        self.page.mouse.click(*self.aim(point, pane, view)[0])
        self.wait()

    def drag(self, points, pane=0):
        first, *rest = self.aim(points, pane)
        self.page.mouse.move(*first)
        self.page.mouse.down()
        for each in rest:
            self.page.mouse.move(*each)
        self.page.mouse.up()
        self.wait()

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)
        self.wait()

    def slice(self, index):
        """Go to an axial slice, counted from 0."""
        self.page.locator(".pane.axial").first.get_by_role("slider").fill(str(index + 1))


@pytest.fixture
def editor():
    """Starts editors, and stops them after the test."""
    with ExitStack() as stack:
        yield lambda *args, **options: stack.enter_context(
            glandfit.edit(*args, browser=False, **options)
        )


@pytest.fixture
def user(chromium):
    """Opens an address. The test fails on a script's error, or a request to anywhere else."""
    context, problems = chromium.new_context(viewport={"width": 1100, "height": 700}), []
    context.set_default_timeout(90_000)

    def opened(url):
        page, root = context.new_page(), "/".join(url.split("/")[:3]) + "/"
        page.on("request", lambda each: each.url.startswith(root) or problems.append(each.url))
        page.on("pageerror", lambda error: problems.append(error.stack))
        page.goto(url)
        return User(page)

    yield opened
    context.close()
    assert problems == [], problems
