"""The size of a default install, and of each library in it.

python benchmarks/install.py

It builds the project's wheel into an environment of its own, `build/peers/glandfit`.
"""

import shutil
import subprocess

from common import BUILD, ROOT, peer

SIZES = """
import importlib.metadata as found
for each in found.distributions():
    paths = [path.locate() for path in each.files or ()]
    print(each.name, sum(path.stat().st_size for path in paths if path.is_file()))
"""

if __name__ == "__main__":
    shutil.rmtree(BUILD / "peers" / "glandfit", ignore_errors=True)
    python = peer("glandfit", [str(ROOT)]) / "python"
    lines = subprocess.check_output([python, "-I", "-c", SIZES], text=True).splitlines()
    sizes = {name: int(size) / 1e6 for name, size in map(str.split, lines)}
    sizes = {name: size for name, size in sizes.items() if name not in ("pip", "setuptools")}
    print("| Library | MB |\n| --- | --- |")
    for name in sorted(sizes, key=sizes.get, reverse=True):
        print(f"| {name} | {sizes[name]:.0f} |")
    print(f"| All {len(sizes)} | {sum(sizes.values()):.0f} |")
