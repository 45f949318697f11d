"""Rebuild the shipped profile models, in under a minute on one core.

    python recipes/profiles.py

They are trained on every PROMISE12 case that has a mask, as `glandfit train` would train them.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "benchmarks"))

from folds import without

from glandfit import profiles
from glandfit.io.archive import encode_archive
from glandfit.pipeline.models import SHIPPED

if __name__ == "__main__":
    model = profiles.train(*without("no split"))
    (SHIPPED / "profiles.model").write_bytes(encode_archive({"profiles": model.to_section()}))
    print(f"Trained on {model.cases} scans")
