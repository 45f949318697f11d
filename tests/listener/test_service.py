"""The whole service in this process, between peers made with pynetdicom."""

import copy
import io
import json
import logging
import os
import socket
import ssl
import subprocess
import time
from types import SimpleNamespace

import numpy as np
import pytest
import synthetic
from dicom_peers import Archive, connection, push, reaches, referenced, results_of, uids
from dicom_phantoms import ADC, named_uid, noise, series_datasets, tilted_grid
from pydicom import uid
from pynetdicom import AE
from servers import LOOPBACK, tool, until

import glandfit
from glandfit.listener.examination import ECHO_S, History, examine
from glandfit.listener.peers import Destination, Tls
from glandfit.listener.sender import DeliveryError, RefusalError, Sender
from glandfit.listener.spool import Spool, key_of
from glandfit.pipeline.segment.job import Job

TINY = noise(tilted_grid((3, 64, 64)))


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    output = tmp_path_factory.mktemp("service") / "out"
    with (
        Archive(statuses=[0xA700]) as archive,
        glandfit.listen(
            output, port=0, send_to=archive.address, allow=f"MR1@{LOOPBACK}", quiet_s=0.05
        ) as listener,
    ):

        def sent_for(images):
            study = images[0].StudyInstanceUID
            return [each for each in archive.received if each.StudyInstanceUID == study]

        yield SimpleNamespace(port=listener.port, output=output, sent_for=sent_for)


def test_late_slices_never_yield_a_contour_from_half_a_series(service, caplog):
    caplog.set_level(logging.INFO, "glandfit.listener")
    images = series_datasets(synthetic.scan(0), patient="late")
    cut = int(np.argmax(synthetic.pair(0)[1].array.sum((1, 2)))) + 4
    for part, cause in (
        (images[:8], "cover only 24 mm"),
        (images[8:cut], "cuts through the gland"),
        (images[cut + 1 :], "missing a slice"),
    ):
        assert set(push(service.port, part)) == {0}
        reaches(service.output, images, "held", cause)
        assert not list(results_of(service.output, images).glob("*.dcm"))
    push(service.port, [images[cut]])
    reaches(service.output, images, "finished", "Sent to PACS@")
    (rtstruct,) = service.sent_for(images)
    assert referenced(rtstruct) == uids(images)
    assert "refused it, with status 0xA700" in caplog.text and "Phantom" not in caplog.text

    # Neither another series nor the same one again sends a second structure set.
    push(service.port, [*series_datasets(TINY, 7, patient="late", **ADC), images[0]])
    reaches(service.output, images, "finished", "unchanged")
    assert len(service.sent_for(images)) == 1
    assert (results_of(service.output, images) / "rtstruct.dcm").exists()

    # Much later, the same series is a request to have the same structure set again.
    later = time.time() + 2 * ECHO_S
    for file in service.output.glob(f"spool/{key_of(images[0].StudyInstanceUID)}/*/*.dcm"):
        os.utime(file, (later, later))
    push(service.port, series_datasets(TINY, 7, patient="late", **ADC))
    reaches(service.output, images, "finished", "Sent to")
    assert uids(service.sent_for(images)) == {rtstruct.SOPInstanceUID}
    assert len(service.sent_for(images)) == 2


def test_slices_beyond_the_gland_bring_a_replacement_that_says_so(service):
    images = series_datasets(synthetic.scan(0), patient="replaced")
    push(service.port, images[:-1])
    reaches(service.output, images, "finished")
    push(service.port, images[-1:])
    reaches(service.output, images, "finished")
    first, second = service.sent_for(images)
    assert first.SOPInstanceUID != second.SOPInstanceUID and referenced(second) == uids(images)
    assert second.StructureSetLabel.startswith("REVIEW")
    assert "replaces a structure set made from 23 slices" in second.StructureSetDescription


def test_a_better_t2_of_a_finished_study_says_what_it_replaces(service):
    first, repeat = (series_datasets(synthetic.scan(0), n, patient="repeated") for n in (4, 9))
    for images in (first, repeat):
        push(service.port, images)
        reaches(service.output, images, "finished")
    earlier, later = service.sent_for(first)
    assert referenced(earlier) == uids(first) and referenced(later) == uids(repeat)
    assert later.StructureSetLabel.startswith("REVIEW")
    assert "replaces a structure set made from series 4 (24" in later.StructureSetDescription


@pytest.mark.parametrize(
    ("status", "expected"),
    [
        *[(code, "") for code in (0x0000, 0x0111)],
        *[(code, f"0x{code:04X}") for code in (0xB000, 0xB006, 0xB007, 0x0107)],
        *[(code, DeliveryError) for code in (0xA700, 0xA7FF, 0x0110)],
        *[(code, RefusalError) for code in (0xA900, 0xC211, 0x0122)],
    ],
)
def test_what_each_answer_of_the_destination_means(status, expected):
    dataset, stream = series_datasets(TINY, SOPClassUID=uid.RTStructureSetStorage)[0], io.BytesIO()
    dataset.save_as(stream, enforce_file_format=True)
    rtstruct = stream.getvalue()
    with Archive(statuses=[status]) as archive:
        try:
            answer = Sender("A", Destination.parse(archive.address)).send(rtstruct, lambda: True)
        except DeliveryError as error:
            assert type(error) is expected
        else:
            assert expected in answer and bool(answer) == bool(expected)


def test_objects_of_other_classes_neither_cut_a_study_short_nor_count_as_slices(service):
    images = series_datasets(synthetic.scan(0), patient="private", ImagesInAcquisition=24)
    others, entity = [], AE("MR1")
    for sop_class, pixels in (
        ("1.3.12.2.1107.5.9.1", False),  # Siemens' non-image object
        ("1.3.46.670589.11.0.0.12.2", False),  # Philips' series data
        ("1.2.840.10008.5.1.4.1.1.6", True),  # Retired ultrasound
        (uid.GrayscaleSoftcopyPresentationStateStorage, False),
    ):
        other = copy.deepcopy(images[0])
        other.SOPClassUID, other.SOPInstanceUID = sop_class, named_uid(sop_class)
        del other.ImagePositionPatient
        if not pixels:
            del other.PixelData, other.Rows
        others.append(other)
        entity.add_requested_context(sop_class, uid.ExplicitVRLittleEndian)
    del others[0].StudyInstanceUID
    entity.add_requested_context(uid.MRImageStorage, uid.ExplicitVRLittleEndian)
    entity.add_requested_context(uid.VideoEndoscopicImageStorage, uid.MPEG4HP41)
    entity.add_requested_context("1.2.840.10008.1.20.1")  # Storage commitment, which it is not
    association = entity.associate(LOOPBACK, service.port)
    try:
        assert [each.abstract_syntax[-5:] for each in association.rejected_contexts] == [".20.1"]
        mixed = [*images[:5], *others, *images[5:-1]]
        assert {association.send_c_store(each).Status for each in mixed} == {0}
    finally:
        association.release()
    reaches(service.output, images, "held", "23 of the 24")


def test_a_fail_sends_no_contour(service):
    scan = synthetic.scan(0)
    images = series_datasets(scan.with_array(np.zeros_like(scan.array)), patient="blank")
    push(service.port, images)
    reaches(service.output, images, "finished", "FAIL")
    folder = results_of(service.output, images)
    assert json.loads((folder / "result.json").read_bytes())["verdict"] == "fail"
    assert not service.sent_for(images) and not list(folder.glob("*.dcm"))


def test_a_transfer_that_breaks_off_waits_and_is_then_marked(service):
    images = series_datasets(synthetic.scan(0), patient="aborted")
    with connection(service.port) as association:
        for image in images:
            association.send_c_store(image)
        association.abort()
    reaches(service.output, images, "waiting", "broke off")
    assert not service.sent_for(images)

    spooled = service.output / "spool" / key_of(images[0].StudyInstanceUID)
    job = Job.checked(None, None, None, (), "Prostate")
    outcome = examine(job, spooled, History(interrupted=True, patient=False))
    assert b"REVIEW: The series may be incomplete" in outcome.files["rtstruct.dcm"]


@pytest.mark.filterwarnings("ignore:Invalid value for VR UI")
def test_identifiers_never_become_paths(service):
    odd = {"StudyInstanceUID": "../../study", "SeriesInstanceUID": "../series"}
    images = series_datasets(TINY, PatientID="../patient", SOPInstanceUID="../image", **odd)
    assert push(service.port, images[:1]) == [0]
    reaches(service.output, images, "held")
    assert [each.name for each in service.output.parent.iterdir()] == ["out"]
    names = {each.stem for each in service.output.rglob("*")}
    assert not names & {"study", "series", "patient", "image"}
    del images[1].StudyInstanceUID
    assert push(service.port, images[1:2]) == [0xC000]


def test_a_caller_that_is_not_listed_is_turned_away(service):
    with connection(service.port, title="MR2") as association:
        assert association.is_rejected
    with pytest.raises(glandfit.InputError, match="Cannot listen"):
        glandfit.listen(service.output.parent.parent / "second", port=service.port)


def test_an_image_that_is_not_on_disk_is_not_acknowledged(service, monkeypatch):
    images = series_datasets(TINY, patient="disk")

    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Spool, "add", full)
    assert push(service.port, images[:1]) == [0xA700]
    monkeypatch.setattr("glandfit.listener.receiver.MAX_OBJECT_BYTES", 5000)
    with connection(service.port) as association:
        # pynetdicom can miss a hang-up in mid-message, and then waits out its time limits.
        association.dimse_timeout = association.acse_timeout = 3
        assert "Status" not in association.send_c_store(images[0])


def certificate(folder, name):
    """Self-signed, so it is its own authority."""
    paths = (folder / f"{name}.crt", folder / f"{name}.key")
    words = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2"
    names = ("-subj", f"/CN={name}", "-addext", f"subjectAltName=IP:{LOOPBACK}")
    command = [tool("openssl"), *words.split(), *names, "-out", paths[0], "-keyout", paths[1]]
    subprocess.run(command, check=True, capture_output=True)
    return paths


def test_tls_both_ways_and_the_spools_limit(tmp_path):
    ours, theirs, stranger = (certificate(tmp_path, name) for name in ("ours", "theirs", "other"))

    def client(own):
        context = ssl.create_default_context(cafile=ours[0])
        context.load_cert_chain(*own)
        return {"tls_args": (context, LOOPBACK)}

    server = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=ours[0])
    server.verify_mode = ssl.CERT_REQUIRED
    server.load_cert_chain(*theirs)
    images = series_datasets(synthetic.scan(0))
    options = {"tls_cert": ours[0], "tls_key": ours[1], "tls_ca": theirs[0], "send_tls": True}
    options |= {"port": 0, "quiet_s": 0.05, "method": "aam", "spool_gb": 0.0006}
    with (
        Archive(tls=server) as archive,
        glandfit.listen(tmp_path / "out", send_to=archive.address, **options) as listener,
        socket.create_connection((LOOPBACK, listener.port)),  # As a port monitor does.
    ):
        for refused in ({}, client(stranger)):
            with connection(listener.port, **refused) as association:
                assert not association.is_established
        assert set(push(listener.port, images, **client(theirs))) == {0}
        assert referenced(until(lambda: archive.received)[0]) == uids(images)
        reaches(tmp_path / "out", images, "finished")

        large = series_datasets(noise(tilted_grid((4, 300, 300))), patient="large")
        assert push(listener.port, large, **client(theirs)) == [0, 0, 0, 0xA700]
        spooled = (tmp_path / "out" / "spool").rglob("*.dcm")
        assert sum(each.stat().st_size for each in spooled) <= 600_000

        distrustful = Tls(*ours, stranger[0]).for_destination()
        with pytest.raises(DeliveryError, match="not trusted"):
            Sender("A", Destination.parse(archive.address, distrustful)).send(b"", lambda: True)
