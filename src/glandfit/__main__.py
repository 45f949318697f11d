"""The `glandfit` program. What is set here concerns a whole process, so the library leaves it."""

import atexit
import gc
import importlib
import os
import sys


def run() -> None:
    # Work is shared by case or by method. BLAS's own threads would only spin beside those.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Collecting garbage among the libraries' own objects is a sixth of a short run.
    gc.set_threshold(200_000)
    if "segment" in sys.argv:
        # Imports run beside the network, which would otherwise wait 5 ms for each of its turns.
        sys.setswitchinterval(1e-4)
    atexit.register(gc.freeze)
    if any(".nii" in word.lower() for word in sys.argv):
        _import_nibabel_alone()
    from glandfit.cli import main

    main()


def _import_nibabel_alone() -> None:
    """nibabel imports pydicom and SciPy if it can, which takes longer than importing itself."""
    optional = [name for name in ("pydicom", "scipy") if name not in sys.modules]
    sys.modules.update(dict.fromkeys(optional))  # type: ignore[arg-type]
    try:
        importlib.import_module("nibabel")
    finally:
        for name in optional:
            del sys.modules[name]


if __name__ == "__main__":
    run()
