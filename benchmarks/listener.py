"""`glandfit listen`: how soon it answers, and what it makes of series that stop short.

python benchmarks/listener.py latency|partial
"""

import shutil
import sys
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path
from statistics import median

import pydicom
from common import DATA
from pydicom import uid
from pynetdicom import AE, evt

import glandfit
from glandfit.listener.examination import History, examine
from glandfit.listener.spool import key_of
from glandfit.pipeline.segment.job import Job

LOOPBACK = "127.0.0.1"
STUDIES = ("ProstateX-0000", "ProstateX-0001", "Prostate3T-03-0001")


def latency(folder: Path) -> None:
    """From the last image's acknowledgement to the structure set's arrival, less the quiet."""
    studies = [
        [pydicom.dcmread(path) for path in sorted((DATA / "dicom" / name).rglob("*.dcm"))]
        for name in STUDIES
    ]
    arrived, arrivals = threading.Semaphore(0), []

    def store(event: evt.Event) -> int:
        arrivals.append(time.perf_counter())
        arrived.release()
        return 0

    entity = AE()
    entity.add_supported_context(uid.RTStructureSetStorage)
    for syntax in {image.file_meta.TransferSyntaxUID for study in studies for image in study}:
        entity.add_requested_context(uid.MRImageStorage, syntax)
    archive = entity.start_server((LOOPBACK, 0), False, None, [(evt.EVT_C_STORE, store)])
    address = f"PACS@{LOOPBACK}:{archive.server_address[1]}"
    for quiet, repeats in ((0.1, 2), (4.0, 1)):
        delays, rates = [], []
        with glandfit.listen(
            folder / str(quiet), port=0, send_to=address, quiet_s=quiet
        ) as service:
            for study in studies * repeats:
                new = uid.generate_uid()
                association, start = entity.associate(LOOPBACK, service.port), time.perf_counter()
                for image in study:
                    image.StudyInstanceUID = new
                    assert association.send_c_store(image).Status == 0
                last = time.perf_counter()
                association.release()
                assert arrived.acquire(timeout=60)
                delays.append(arrivals[-1] - last - quiet)
                rates.append(len(study) / (last - start))
        print(
            f"Quiet for {quiet} s, {len(delays)} studies: median {median(delays):.2f} s beyond it, "
            f"worst {max(delays):.2f} s; {median(rates):.0f} images a second received"
        )
    archive.shutdown()


def partial(folder: Path) -> None:
    """Each real series, cut short at either end and sent with a clean release.

    These headers announce no count, and the images are renumbered from 1, so that only the
    anatomy can tell. `lost` is the share of the whole series' contour in the missing slices.
    """
    job, outcomes = Job.checked(None, None, None, (), "Prostate"), {}
    for name in STUDIES:
        scan = job.read(DATA / "dicom" / name)
        areas = job.segment(scan).mask.array.sum((1, 2))
        images = map(pydicom.dcmread, (DATA / "dicom" / name).rglob("*.dcm"))
        by_uid = {image.SOPInstanceUID: image for image in images}
        total = len(areas)
        parts = [(0, total), *((0, n) for n in range(2, total))]
        for start, stop in [*parts, *((total - n, total) for n in range(2, total))]:
            series = folder / "study" / key_of(scan.dicom.uid)
            series.mkdir(parents=True)
            for number, each in enumerate(scan.dicom.images[start:stop], 1):
                by_uid[each.sop_instance].InstanceNumber = number
                by_uid[each.sop_instance].save_as(series / f"{number}.dcm")
            outcome = examine(job, series.parent, History())
            shutil.rmtree(series)
            lost = 1 - areas[start:stop].sum() / areas.sum()
            kind = "whole" if stop - start == total else "gland cut" if lost else "gland intact"
            state = outcome.version.verdict if outcome.version else outcome.state
            outcomes.setdefault(kind, []).append((state, lost))
    for kind, found in outcomes.items():
        for state, count in Counter(state for state, _ in found).items():
            worst = max(lost for each, lost in found if each == state)
            print(f"{kind}: {count} {state}, with at most {worst:.1%} lost")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        {"latency": latency, "partial": partial}[sys.argv[1]](Path(scratch))
