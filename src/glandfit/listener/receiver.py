"""Receiving images: the service's side of C-ECHO and C-STORE."""

import socket
import ssl
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

from pydicom import Dataset, uid
from pynetdicom import AE, build_context, evt
from pynetdicom.association import Association
from pynetdicom.events import Event
from pynetdicom.pdu import A_RELEASE_RQ
from pynetdicom.pdu_primitives import SOPClassCommonExtendedNegotiation
from pynetdicom.service_class import ServiceClass, StorageServiceClass
from pynetdicom.sop_class import Verification, uid_to_service_class  # type: ignore[attr-defined]

from glandfit.errors import InputError
from glandfit.listener.peers import Caller
from glandfit.listener.studies import Studies, log

MAX_OBJECT_BYTES = 1 << 30
MAX_CONNECTIONS = 32
IDLE_S = 120
"""A connection that says nothing for this long is closed, and counts as broken."""

SUCCESS, OUT_OF_RESOURCES, CANNOT_UNDERSTAND = 0x0000, 0xA700, 0xC000

# In order of preference, so that a sender is never asked to compress. `io.dicom` decodes them all.
_SYNTAXES = [
    uid.ExplicitVRLittleEndian,
    uid.ImplicitVRLittleEndian,
    uid.ExplicitVRBigEndian,
    uid.JPEGLosslessSV1,
    uid.JPEGLossless,
    uid.JPEGLSLossless,
    uid.JPEG2000Lossless,
    uid.RLELossless,
    uid.JPEG2000,
    uid.JPEGBaseline8Bit,
    uid.JPEGExtended12Bit,
]
# Some senders give up on the rest of a study when one object is turned away, so these are taken
# too. A deflated object is not: its size in memory is unbounded, and senders must offer another.
_SYNTAXES += [each for each in uid.AllTransferSyntaxes if each not in _SYNTAXES]
_SYNTAXES = [each for each in _SYNTAXES if "Deflate" not in each.keyword]
_UIDS = ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID")


class Receiver:
    """The listening socket. It admits callers, and hands each image to `Studies`."""

    def __init__(
        self,
        studies: Studies,
        address: tuple[str, int],
        title: str,
        callers: Sequence[Caller],
        tls: ssl.SSLContext | None,
    ) -> None:
        self._studies, self._callers = studies, callers
        self._unanswered_bytes: WeakKeyDictionary[Association, int] = WeakKeyDictionary()
        self._refused: WeakSet[Association] = WeakSet()
        self._entity = entity = AE(title)
        entity.add_supported_context(Verification)
        entity.maximum_associations, entity.network_timeout = MAX_CONNECTIONS, IDLE_S
        entity.maximum_pdu_size = 1 << 17
        handlers: list[Any] = [
            (evt.EVT_CONN_OPEN, tune),
            (evt.EVT_REQUESTED, self._admit),
            (evt.EVT_SOP_COMMON, _as_storage),
            (evt.EVT_DATA_RECV, self._count),
            (evt.EVT_C_STORE, self._store),
            (evt.EVT_PDU_RECV, self._release),
        ]
        try:
            server = entity.start_server(address, False, tls, handlers)
        except OSError as error:
            raise InputError(
                f"Cannot listen on {address[0]}, port {address[1]}: {error.strerror}. Choose "
                "another address or port."
            ) from error
        assert server and server.socket
        server.socket.listen(MAX_CONNECTIONS)
        self._server, self.port = server, int(server.server_address[1])

    def stop(self) -> None:
        """Stop listening, and hang up on every caller."""
        self._server.shutdown()
        for association in self._entity.active_associations:
            hang_up(association)

    def _admit(self, event: Event) -> None:
        """Reject a caller that is not allowed, and offer storage to one that is."""
        association = event.assoc
        request: Any = association.requestor.primitive
        title, address = request.calling_ae_title, association.requestor.address
        if self._callers and not any(each.admits(title, address) for each in self._callers):
            log.warning("Turned away %r at %s, which is not an allowed caller.", title, address)
            association.acse.send_reject(0x01, 0x01, 0x03)
            association.kill()
            return
        threading.Thread(target=self._watch, args=[association], daemon=True).start()
        association.acceptor.supported_contexts = [
            build_context(each, list(_SYNTAXES))
            for each in _asked(association)
            if each == Verification or _is_storage(each)
        ]

    def _count(self, event: Event) -> None:
        """Limit an object's size, since it is held in memory until it is whole."""
        total = self._unanswered_bytes.get(event.assoc, 0) + len(event.data)
        self._unanswered_bytes[event.assoc] = total
        if total > MAX_OBJECT_BYTES:
            log.warning("Hung up on an object of over %d MB.", MAX_OBJECT_BYTES >> 20)
            hang_up(event.assoc)

    def _store(self, event: Event) -> int:
        self._unanswered_bytes[event.assoc] = 0
        try:
            if _is_unknown(event.request.AffectedSOPClassUID) and "PixelData" not in event.dataset:
                return SUCCESS  # A vendor's protocol or raw data, of no use to a contour.
            study, series, instance = (_uid(event.dataset, keyword) for keyword in _UIDS)
        except Exception:  # pydicom's errors have no common class.
            return self._refuse(event, CANNOT_UNDERSTAND, "it names no study, series or instance")
        try:
            self._studies.store(event.assoc, (study, series, instance), event.encoded_dataset())
        except (InputError, OSError) as error:
            return self._refuse(event, OUT_OF_RESOURCES, error)
        return SUCCESS

    def _refuse(self, event: Event, status: int, cause: object) -> int:
        self._studies.note_loss(event.assoc)
        if event.assoc not in self._refused:
            log.error("Refused an image from %r: %s.", event.assoc.requestor.ae_title, cause)
        self._refused.add(event.assoc)
        return status

    def _release(self, event: Event) -> None:
        """Record a clean end to the transfer, before the release is acknowledged."""
        if isinstance(event.pdu, A_RELEASE_RQ):
            self._studies.end_transfer(event.assoc, whole=True)

    def _watch(self, association: Association) -> None:
        """Record any other end as an interruption. No single event covers them all."""
        association.join()
        self._studies.end_transfer(association, whole=False)


def tune(event: Event) -> None:
    """Set a new connection to send at once, and to time out on a peer that stalls."""
    connection = _socket_of(event.assoc)
    assert connection
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    connection.settimeout(IDLE_S)


def hang_up(association: Association) -> None:
    """Close an association's socket. Unlike an abort, this waits for nothing."""
    if connection := _socket_of(association):
        with suppress(OSError):
            socket.socket.shutdown(connection, socket.SHUT_RDWR)


def _asked(association: Association) -> set[uid.UID]:
    """The SOP classes that a caller proposes."""
    request: Any = association.requestor.primitive
    return {each.abstract_syntax for each in request.presentation_context_definition_list}


def _is_unknown(sop_class: Any) -> bool:
    """Whether a SOP class is private, retired, or newer than pynetdicom."""
    return uid_to_service_class(sop_class) is ServiceClass


def _is_storage(sop_class: uid.UID) -> bool:
    """An unknown class is taken for storage, unless the standard names it as something else."""
    if _is_unknown(sop_class):
        return not sop_class.keyword or "Storage" in sop_class.keyword
    return uid_to_service_class(sop_class) is StorageServiceClass


def _as_storage(event: Event) -> dict[uid.UID, SOPClassCommonExtendedNegotiation]:
    """Have pynetdicom serve this association's unknown classes as storage (PS3.7 D.3.3.6)."""
    served = {}
    for sop_class in filter(_is_storage, filter(_is_unknown, _asked(event.assoc))):
        served[sop_class] = item = SOPClassCommonExtendedNegotiation()
        item.sop_class_uid, item.service_class_uid = sop_class, StorageServiceClass.uid
    return served


def _socket_of(association: Association) -> socket.socket | None:
    transport = association.dul.socket
    return transport.socket if transport else None


def _uid(dataset: Dataset, keyword: str) -> str:
    """A UID from its raw bytes, so that an invalid one is still taken and stays out of the log."""
    value = dataset.get_item(keyword).value.decode("latin-1").strip("\0 ")
    if not value:
        raise KeyError(keyword)
    return value
