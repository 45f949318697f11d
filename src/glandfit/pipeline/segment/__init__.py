"""One scan to its gland: finding it, checking it, correcting it, and the result."""
