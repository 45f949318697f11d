"""The release number, in a module of its own so that any layer can record it."""

__version__ = "0.2.0"
