"""Commissioning: digital phantoms with known answers, run through the installed program."""
