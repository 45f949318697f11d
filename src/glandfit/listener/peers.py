"""Who may call, where results go, and TLS for both."""

from __future__ import annotations

import ipaddress
import re
import ssl
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from glandfit.errors import InputError
from glandfit.io.files import PathLike, existing

_DESTINATION = re.compile(r"(?P<title>.+)@(?P<host>[\w.-]+|\[[\w:.%]+\]):(?P<port>\d{1,5})")


def checked_title(text: str) -> str:
    """An AE title without its padding. Raises `InputError` if DICOM does not allow it."""
    title = text.strip()
    if not (0 < len(title) <= 16 and title.isascii() and title.isprintable()) or "\\" in title:
        raise InputError(f"{text!r} is no AE title. Use 1 to 16 ASCII characters, no backslash.")
    return title


@dataclass(frozen=True)
class Caller:
    """An allowed caller: an AE title, a network or both. A part that is None allows any."""

    title: str | None
    network: ipaddress.IPv4Network | ipaddress.IPv6Network | None

    @classmethod
    def parse(cls, text: str) -> Caller:
        """Read `MR1@10.0.0.7`, `MR1@10.0.0.0/24`, `10.0.0.7` or `MR1`."""
        title, at, address = text.strip().rpartition("@")
        with suppress(ValueError):
            network = ipaddress.ip_network(address, strict=False)
            return cls(checked_title(title) if title else None, network)
        if at or re.search(r"[,*]|^[\d./]+\.[\d./]*$", address):
            raise InputError(
                f"{text!r} is no caller. Write TITLE@ADDRESS, like MR1@10.0.0.7 or "
                "MR1@10.0.0.0/24, with an IP address, and give --allow once for each."
            )
        return cls(checked_title(text), None)

    def admits(self, title: str, address: str) -> bool:
        """Whether a call with this title, from this IP address, is this caller's."""
        origin = ipaddress.ip_address(address)
        origin = getattr(origin, "ipv4_mapped", None) or origin
        from_there = self.network is None or origin in self.network
        return from_there and self.title in (None, title.strip())


def callers_for(host: str, allow: Sequence[str] | str) -> list[Caller]:
    """The allowed callers. Only on loopback may there be none, which allows all."""
    callers = [Caller.parse(each) for each in ([allow] if isinstance(allow, str) else allow)]
    with suppress(ValueError):
        if host == "localhost" or ipaddress.ip_address(host).is_loopback:
            return callers
    if not callers:
        raise InputError(
            f"Listening on {host!r} lets other machines call. Name those that may, each with "
            "--allow TITLE@ADDRESS."
        )
    return callers


@dataclass(frozen=True)
class Destination:
    """The DICOM node that structure sets are sent to."""

    title: str
    host: str
    port: int
    tls: ssl.SSLContext | None = None

    @classmethod
    def parse(cls, text: str, tls: ssl.SSLContext | None = None) -> Destination:
        """Read `TITLE@HOST:PORT`."""
        found = _DESTINATION.fullmatch(text.strip())
        if not found or not 0 < int(found["port"]) < 1 << 16:
            raise InputError(f"{text!r} is no destination. Write it like PACS@10.0.0.9:104.")
        host = found["host"].strip("[]")
        return cls(checked_title(found["title"]), host, int(found["port"]), tls)

    def __str__(self) -> str:
        return f"{self.title}@{self.host}:{self.port}"


@dataclass(frozen=True)
class Tls:
    """The PEM files for TLS, from which the contexts for both directions are made."""

    certificate: PathLike | None
    key: PathLike | None
    authority: PathLike | None

    def for_callers(self) -> ssl.SSLContext | None:
        """The server's context, if there is a certificate. An authority also checks callers'."""
        if self.certificate is None:
            return None
        context = self._loaded(_ServerContext(ssl.PROTOCOL_TLS_SERVER))
        if self.authority is not None:
            context.verify_mode = ssl.CERT_REQUIRED
        return context

    def for_destination(self) -> ssl.SSLContext:
        """The client's context, which checks the destination's certificate and name."""
        context = self._loaded(ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))
        if self.authority is None:
            context.load_default_certs()
        return context

    def _loaded(self, context: ssl.SSLContext) -> ssl.SSLContext:
        context.minimum_version = ssl.TLSVersion.TLSv1_2
        certificate, key, authority = map(_file, (self.certificate, self.key, self.authority))
        try:
            if certificate:
                context.load_cert_chain(certificate, key, password="")
        except ssl.SSLError as error:
            raise InputError(
                f"{certificate} cannot be used for TLS. Give a certificate and its own private "
                "key, in PEM and with no password."
            ) from error
        try:
            if authority:
                context.load_verify_locations(authority)
        except ssl.SSLError as error:
            raise InputError(f"{authority} holds no certificate. Give it in PEM.") from error
        return context


class _ServerContext(ssl.SSLContext):
    def wrap_socket(self, *arguments: Any, **options: Any) -> ssl.SSLSocket:
        """Leave the handshake to the connection's own thread, lest a silent one stall all."""
        options["do_handshake_on_connect"] = False
        return super().wrap_socket(*arguments, **options)


def _file(source: PathLike | None) -> Path | None:
    return None if source is None else existing(source, most_bytes=10 << 20)
