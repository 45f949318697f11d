"""How a result shows itself in a notebook: its figures, reasons, a table and a picture.

There is no script and no style sheet, which notebooks strip or apply to their whole page.
"""

import base64
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from numbers import Real

_MOST_ROWS = 20
_MOST_COLUMNS = 12
_TABLE = '<table cellpadding="4">'
_LEFT = ' style="text-align:left"'


def notebook_html(
    title: str,
    facts: Mapping[str, object] | None = None,
    *,
    reasons: Iterable[object] = (),
    rows: Sequence[Mapping[str, object]] = (),
    picture: bytes | str | None = None,
) -> str:
    """The value of a result's `_repr_html_`. All text is escaped.

    Args:
        title: What the result is.
        facts: Its main figures, by a heading with the unit. A value of None is left out.
        reasons: Sentences to list under them, such as a verdict's.
        rows: A table, of which the first 20 rows and 12 columns are shown.
        picture: A PNG file's bytes, or a `data:` address.

    Returns:
        A fragment of HTML.

    Example:
        >>> "<td>44.3</td>" in notebook_html("Prostate", {"Volume (ml)": 44.3001})
        True
    """
    parts = [f"<p><strong>{escape(title)}</strong></p>"]
    if known := {name: value for name, value in (facts or {}).items() if value is not None}:
        lines = (f"<tr><th{_LEFT}>{escape(k)}</th>{_cell(v)}</tr>" for k, v in known.items())
        parts.append(f"{_TABLE}{''.join(lines)}</table>")
    if items := "".join(f"<li>{escape(str(reason))}</li>" for reason in reasons):
        parts.append(f"<ul>{items}</ul>")
    if rows:
        parts.append(_table(rows))
    if isinstance(picture, bytes):
        picture = "data:image/png;base64," + base64.b64encode(picture).decode()
    if picture:
        parts.append(f'<img src="{escape(picture)}" alt="{escape(title)}" style="max-width:100%">')
    return f"<div>{''.join(parts)}</div>"


def _table(rows: Sequence[Mapping[str, object]]) -> str:
    columns = list(dict.fromkeys(name for row in rows for name in row))
    shown = columns[:_MOST_COLUMNS]
    lines = ["".join(f"<th>{escape(str(name))}</th>" for name in shown)]
    lines += ["".join(_cell(row.get(name)) for name in shown) for row in rows[:_MOST_ROWS]]
    table = _TABLE + "".join(f"<tr>{line}</tr>" for line in lines) + "</table>"
    if len(rows) <= _MOST_ROWS and shown == columns:
        return table
    return f"{table}<p>Part of a table of {len(rows)} rows and {len(columns)} columns.</p>"


def _cell(value: object) -> str:
    if isinstance(value, Real) and not isinstance(value, int):
        value = format(float(value), ".0f" if abs(float(value)) >= 1000 else ".4g")
    return f"<td>{escape('' if value is None else str(value))}</td>"
