"""Sending a structure set to the destination with C-STORE."""

import io
from collections.abc import Callable

import pydicom
from pydicom import uid
from pynetdicom import AE, evt
from pynetdicom.status import code_to_category

from glandfit.listener.peers import Destination
from glandfit.listener.receiver import hang_up, tune

CONNECT_S = 10
DUPLICATE = 0x0111
"""The destination has this UID already. UIDs follow from the content, so it has this very file."""
_WARNINGS = {
    0xB000: "it changed some attributes",
    0xB006: "it discarded some attributes",
    0xB007: "it found that the data set does not match its SOP class",
}
_TRANSIENT = (0x0110, 0x0213, *range(0xA700, 0xA800))
"""Processing failure, resource limitation and out of resources (PS3.7 C.5, PS3.4 B.2.3)."""


class DeliveryError(Exception):
    """The destination did not take the structure set. The message is a sentence."""


class RefusalError(DeliveryError):
    """The destination is up and refuses it, which will last until someone acts there."""


class Sender:
    """Delivers structure sets to one destination, with an association for each."""

    def __init__(self, title: str, destination: Destination) -> None:
        self.destination = destination
        self._entity = AE(title)
        self._entity.connection_timeout = CONNECT_S
        self._entity.add_requested_context(uid.RTStructureSetStorage, uid.ImplicitVRLittleEndian)

    def send(self, rtstruct: bytes, still_wanted: Callable[[], bool]) -> str:
        """Deliver one file.

        Args:
            rtstruct: The file's bytes.
            still_wanted: Asked just before sending, since connecting can take a while.

        Returns:
            A sentence if the destination took it with a warning, or else an empty text.

        Raises:
            DeliveryError: The destination does not have it.
        """
        to = self.destination
        try:
            association = self._entity.associate(
                to.host,
                to.port,
                ae_title=to.title,
                tls_args=(to.tls, to.host) if to.tls else None,
                evt_handlers=[(evt.EVT_CONN_OPEN, tune)],
            )
        except (OSError, UnicodeError) as error:
            raise DeliveryError(f"{to} cannot be found ({error}).") from error
        if association.is_rejected:
            raise DeliveryError(f"{to} turns {self._entity.ae_title} away. Check both AE titles.")
        if association.rejected_contexts:
            raise RefusalError(f"{to} does not take structure sets.")
        if not association.is_established:
            trust = ", or its certificate is not trusted" if to.tls else ""
            raise DeliveryError(f"{to} does not answer{trust}.")
        try:
            if not still_wanted():
                raise DeliveryError("More images have come.")
            status = association.send_c_store(pydicom.dcmread(io.BytesIO(rtstruct))).get("Status")
        except RuntimeError:
            status = None
        finally:
            association.release()
        if status is None:
            raise DeliveryError(f"{to} broke off before it answered.")
        if status in (0, DUPLICATE):
            return ""
        if code_to_category(status) == "Warning":
            meaning = _WARNINGS.get(status, "see its conformance statement")
            return f"It answered with the warning 0x{status:04X}: {meaning}. Check its copy."
        refusal = DeliveryError if status in _TRANSIENT else RefusalError
        raise refusal(f"{to} refused it, with status 0x{status:04X}.")

    def stop(self) -> None:
        """Break off any delivery that is under way."""
        for association in self._entity.active_associations:
            hang_up(association)
