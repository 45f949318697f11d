"""One medial shape: fitting it, and showing or sampling a model of it."""
