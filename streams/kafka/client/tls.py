"""librdkafka's TLS properties, as a context of Python's `ssl`."""

import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile

from pcompanion.streams.kafka.client.properties import Properties


def broker_context(properties: Properties) -> ssl.SSLContext:
    context = trusting(properties, "ssl")
    if properties.get("ssl.endpoint.identification.algorithm", "https").lower() == "none":
        context.check_hostname = False
    if properties.get("enable.ssl.certificate.verification", "true").lower() in ("false", "f", "0"):
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if ciphers := properties.get("ssl.cipher.suites"):
        context.set_ciphers(ciphers)
    if revoked := properties.get("ssl.crl.location"):
        context.load_verify_locations(revoked)
        context.verify_flags |= ssl.VERIFY_CRL_CHECK_LEAF
    with _as_file(properties, "ssl.certificate") as certificate, _as_file(properties, "ssl.key") as key:
        if certificate:
            # Without a password, OpenSSL would ask for one on the terminal.
            context.load_cert_chain(certificate, key, properties.get("ssl.key.password", ""))
    return context


def trusting(properties: Properties, prefix: str) -> ssl.SSLContext:
    """Verifies certificates and host names, by the authorities in PREFIX.ca.*, or else by the system's."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    location, text = properties.get(f"{prefix}.ca.location"), properties.get(f"{prefix}.ca.pem")
    if text:
        context.load_verify_locations(cadata=text.encode("ascii", "ignore").decode())  # comments may be in any script
    if location and location != "probe":
        context.load_verify_locations(*((None, location) if Path(location).is_dir() else (location,)))
    elif not text:
        context.load_default_certs()
    return context


@contextmanager
def _as_file(properties: Properties, prefix: str) -> Iterator[str | None]:
    """`ssl` reads keys only from files. One that has no name cannot be left behind."""
    if not (text := properties.get(f"{prefix}.pem")):
        yield properties.get(f"{prefix}.location")
        return
    with TemporaryFile() as file:
        file.write(text.encode())
        file.seek(0)
        yield f"/dev/fd/{file.fileno()}"
