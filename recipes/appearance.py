"""Rebuild the shipped appearance model from every case of PROMISE12, in a minute on one core.

python recipes/appearance.py
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "benchmarks"))

from folds import CASES, pair

from glandfit import appearance
from glandfit.io.archive import encode_archive
from glandfit.pipeline.models import SHIPPED

if __name__ == "__main__":
    model = appearance.train(*zip(*(pair(case.image, case.mask) for case in CASES), strict=True))
    (SHIPPED / "appearance.model").write_bytes(encode_archive({"appearance": model.to_section()}))
    print(f"Trained on {model.cases} scans")
