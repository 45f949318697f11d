"""The frame of every report: one offline HTML file that reads well on a screen and on paper.

A report is a Jinja2 template in `templates/` that extends `base.html`:

    {% extends "base.html" %}
    {% block subject %}A line under the heading{% endblock %}
    {% block content %}<section><h2>In 3D</h2>{{ view }}</section>{% endblock %}

    render("mine.html", title="Shape model", case=case, view=scene([Mesh("Mean", surface)]))

Every value is escaped, apart from the figures that `scene.scene` and `viewer.viewer` return.
`parts.html` has macros for a verdict, headline figures and lists of facts, and `static/report.css`
names the layout classes at its top. The page's policy lets it run its own script and show `data:`
pictures (see `data_uri`) or inline SVG, and nothing else: it cannot use the network.
"""

import base64
import functools
import hashlib
from collections.abc import Sequence
from importlib import resources

from jinja2 import Environment, FileSystemBytecodeCache, PackageLoader, StrictUndefined
from markupsafe import Markup

from glandfit.version import __version__

COLOURS = ("#f5a623", "#35b6f0", "#f06eb4", "#3ecf9a", "#a98bff", "#ff6b57", "#c3d93b", "#9fb2c8")
"""For structures, in order: each shows on a grey scan and on white. The first is the gland's."""


_VIEWER = ("common.js", "sections.js", "layers.js", "viewer.js", "raster.js", "scene.js")


def render(
    template: str, *, title: str, case: str = "", index: str | None = None, **values: object
) -> str:
    """The whole page of a template that extends `base.html`.

    Args:
        template: Its file's name.
        title: What kind of report it is.
        case: Whose it is. This heads the page, its tab and every printed sheet.
        index: The address of a batch's index page, for a link back to it.
        values: What the template needs.
    """
    script = viewer_script() + _static("report.js")
    frame = {
        "title": title,
        "case": case,
        "index": index,
        "version": __version__,
        "style": viewer_style() + _static("report.css"),
        "script": script,
        "script_hash": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    }
    page = _environment().get_template(template).render(frame | values)
    # A file's name can hold bytes that are not text, and the page must still save as UTF-8.
    return page.encode(errors="replace").decode()


def viewer_script() -> Markup:
    """The JavaScript of the slices and the 3D view, which the editor runs too."""
    return Markup("").join(map(_static, _VIEWER))


def viewer_style() -> Markup:
    """The style sheet that goes with `viewer_script`."""
    return _static("viewer.css")


def hex_colour(colour: Sequence[int]) -> str:
    """Red, green and blue from 0 to 255 as "#rrggbb"."""
    return f"#{bytes(list(colour)).hex()}"


def fragment(template: str, **values: object) -> Markup:
    """A template as a piece of HTML that another can hold."""
    return Markup(_environment().get_template(template).render(values))


def data_uri(content: bytes, media_type: str) -> str:
    """A picture, such as "image/png" or "image/svg+xml", as the `src` of an `<img>`."""
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


@functools.cache
def _environment() -> Environment:
    return Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        optimized=False,
        # Compiling the templates is a tenth of a short command. No page's content is kept.
        bytecode_cache=FileSystemBytecodeCache(pattern="glandfit-%s.cache"),
    )


def _static(name: str) -> Markup:
    return Markup((resources.files(__package__) / "static" / name).read_text("utf-8"))


def compile_templates(*names: str) -> None:
    """Get templates ready ahead of their first use, which otherwise compiles them."""
    for name in names:
        _environment().get_template(name)
