"""`glandfit listen`"""

import logging
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

import glandfit
from glandfit.cli import common


def _amount(flag: str, name: str, default: float, unit: str, words: str) -> Callable[[Any], Any]:
    return click.option(
        flag, name, type=common.NUMBER, default=default, show_default=True, metavar=unit, help=words
    )


def _pem(flag: str, words: str) -> Callable[[Any], Any]:
    return click.option(flag, type=common.PATH, metavar="PEM", help=words)


@click.command()
@common.output_option
@click.option(
    "--send-to",
    metavar="TITLE@HOST:PORT",
    help="Where structure sets go.  [default: they are only saved]",
)
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", type=int, default=11112, show_default=True, help="0 takes a free one.")
@click.option("--title", default="GLANDFIT", show_default=True, help="This service's AE title.")
@click.option(
    "--allow",
    multiple=True,
    metavar="TITLE@ADDRESS",
    help="A caller that may connect, such as MR1@10.0.0.7. May be repeated. Needed on any --host "
    "but loopback.",
)
@_amount("--quiet", "quiet_s", 30, "SECONDS", "The silence after which a study is complete.")
@_amount("--patience", "patience_s", 600, "SECONDS", "The same, if images may be missing.")
@_amount("--spool-limit", "spool_gb", 20, "GB", "The most that received images may take.")
@_amount("--keep", "keep_days", 7, "DAYS", "How long received images are kept.")
@_pem("--tls-cert", "This service's certificate. With it, callers must use TLS.")
@_pem("--tls-key", "Its private key, unless that is in the same file.")
@_pem(
    "--tls-ca", "The authority that must have signed the callers' and destination's certificates."
)
@click.option("--send-tls", is_flag=True, help="Use TLS to the destination.")
@common.segment_options
def listen(output: Path, **options: Any) -> None:
    """Receive studies over DICOM, and send structure sets back.

    Runs until it is stopped, and logs to standard error. Each study gets a folder in DIR with the
    files of `segment` and status.json. Started again, it takes up what was left.
    """
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    log = logging.getLogger("glandfit.listener")
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with suppress(KeyboardInterrupt), glandfit.listen(output, **options):
            while True:
                time.sleep(3600)
    finally:
        signal.signal(signal.SIGTERM, before)
        log.removeHandler(handler)
