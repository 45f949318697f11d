"""The editor: a page, served to this computer alone, on which a contour or a fusion is corrected.

`run` opens a `worklist` of cases and hands it to the `server`. A `case` is a saved result and a
`journal` of the user's steps, from which `contour` or `fusion` works out what the page shows.
"""
