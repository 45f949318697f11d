"""Rebuild the shipped shape model from the 57 masks of PROMISE12. It takes 20 seconds on one core.

python recipes/shape.py
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "benchmarks"))

from common import MANIFEST

import glandfit
from glandfit.pipeline.models import SHIPPED
from glandfit.pipeline.shape.files import MODEL_FILE, encode_shape_model

if __name__ == "__main__":
    built = glandfit.build_shape_model(MANIFEST, lattice="4x4", jobs=1)
    if built.failures:
        sys.exit(f"Cases were left out: {built.failures}")
    (SHIPPED / MODEL_FILE).write_bytes(encode_shape_model(built.model))
    print(built.to_json())
