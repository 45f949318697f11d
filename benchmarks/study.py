"""The cost of finding the T2: `segment` on a whole study, against `segment` on its T2 alone.

python benchmarks/study.py [REPEATS]

The study has the make-up of a multiparametric examination: the real T2s and ADC of a public one,
and then diffusion and dynamic series up to 93 series and over 2,000 files. Those have the real
ADC's header, private tags included. A second study adds what anonymisers remove and vendors put
before the series' UID: references to other series, and kilobytes of private data.
"""

import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import pydicom
from common import DATA, GLANDFIT

STUDY = DATA / "dicom" / "ProstateX-0000"
SERIES, SLICES = 93, 22
DYNAMIC = {
    "SeriesDescription": "tfl_dyn_fast_tra_1.5x1.5_t3.5sec",
    "ImageType": ["ORIGINAL", "PRIMARY", "M", "ND", "NORM"],
    "ScanningSequence": ["GR", "IR"],
    "EchoTime": 1.4,
}
SPIN_ECHO = {"ImageType": ["ORIGINAL", "PRIMARY", "M"], "ScanningSequence": "SE"}
KINDS = [
    {**DYNAMIC, "SeriesDescription": "localizer"},
    {**SPIN_ECHO, "SeriesDescription": "t1_tse_tra", "EchoTime": 10},
    {**SPIN_ECHO, "SeriesDescription": "t2_tse_tra_pelvis", "EchoTime": 100, "SliceThickness": 6},
    {"SeriesDescription": "ep2d_diff_tra_DYNDIST"},
    {"SeriesDescription": "ep2d_diff_tra_DYNDISTCALC_BVAL"},
]


def whole_study(folder: Path, *, heavy: bool) -> Path:
    shutil.copytree(STUDY, folder)
    folder.chmod(0o755)
    for number in range(10, 10 + SERIES - len(list(STUDY.iterdir()))):
        image = pydicom.dcmread(next(STUDY.glob("7.*/*")))
        image.update(KINDS[number - 10] if number - 10 < len(KINDS) else DYNAMIC)
        if heavy:
            related = pydicom.Dataset()
            related.SeriesInstanceUID, related.SeriesNumber = image.SeriesInstanceUID, 7
            image.RelatedSeriesSequence = [related]
            image.private_block(0x19, "VENDOR", create=True).add_new(1, "OB", bytes(20_000))
            image.private_block(0x29, "VENDOR", create=True).add_new(1, "OB", bytes(90_000))
        image.SeriesNumber, image.SeriesInstanceUID = number, f"2.25.{number}"
        image.SOPInstanceUID, image.ImagePositionPatient = "2.25.1000000", [0, 0, "1000.5"]
        (series := folder / str(number)).mkdir()
        image.save_as(series / "0")
        data = (series / "0").read_bytes()
        for index in range(SLICES):
            own = data.replace(b"2.25.1000000", b"2.25.1%03d%03d" % (number, index))
            (series / str(index)).write_bytes(own.replace(b"1000.5", b"%6.1f" % (3 * index)))
    return folder


def processor_seconds(source: Path, output: Path) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([GLANDFIT, "segment", source, "-o", output], check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main(folder: Path, repeats: int) -> None:
    sources = {
        "The T2 alone": next(STUDY.glob("4.*")),
        "The study": whole_study(folder / "study", heavy=False),
        "With 110 kB of private data a file": whole_study(folder / "heavy", heavy=True),
    }
    sources["The study, zipped"] = Path(
        shutil.make_archive(str(folder / "s"), "zip", folder / "study")
    )
    rounds = [
        [processor_seconds(each, folder / "out") for each in sources.values()]
        for _ in range(repeats)
    ]
    seconds = [statistics.median(each) for each in zip(*rounds, strict=True)]
    print(f"{sum(path.is_file() for path in (folder / 'study').rglob('*'))} files, {SERIES} series")
    print("| `segment` on | Processor seconds | Against the T2 alone |\n| --- | --- | --- |")
    for label, each in zip(sources, seconds, strict=True):
        print(f"| {label} | {each:.2f} | {each / seconds[0]:.2f}x |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 5)
