"""Waits for a broker's first answer, and says why if none comes."""

import re
import socket
import ssl
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient

from pcompanion.core.errors import PCompanionError
from pcompanion.streams.kafka.client.properties import Properties, hosts_and_ports, protocol
from pcompanion.streams.kafka.client.tls import broker_context
from pcompanion.streams.kafka.client.trouble import KafkaTrouble

TRY_SECONDS, HANDSHAKE_SECONDS = 1, 2
REFUSED_LOGIN = re.compile(
    r"SASL authentication error: (?!.*Local:)"  # a local one is a connection that broke meanwhile
    r"|mechanism handshake failed: Broker:"
    r"|OAUTHBEARER token: .*(invalid_(client|scope|grant)|unauthorized_client|access_denied|\b40[13]\b)"
)
REFUSED_CERTIFICATE = re.compile(r"alert (bad certificate|certificate \w+|unknown ca)")


def make_contact(config: dict[str, Any], seconds: float) -> None:
    """Raises KafkaTrouble if trying later may help, and PCompanionError, without waiting, if it cannot."""
    servers, errors = config["bootstrap.servers"], list[KafkaError]()
    listening: dict[str, Any] = {**config, "error_cb": errors.append}
    admin, deadline, wait = AdminClient(listening), time.monotonic() + seconds, TRY_SECONDS
    while True:
        with suppress(KafkaException):
            admin.list_topics(timeout=max(0.1, min(wait, deadline - time.monotonic())))
            admin.poll(0)  # logs and errors are delivered only by polling
            return
        admin.poll(0)
        causes = [_cause(error) for error in errors if error.code() != KafkaError._ALL_BROKERS_DOWN]
        if refusal := _refusal(config, causes):
            raise PCompanionError(f"Kafka at {servers} {refusal}")
        # A broker that accepts the connection and hangs up leaves errors, but no cause.
        has_hung_up = bool(errors) and not causes
        if has_hung_up and not protocol(config).endswith("SSL") and _speaks_tls(servers):
            raise PCompanionError(f"Kafka at {servers} expects TLS. Set security.protocol to SSL or SASL_SSL.")
        if time.monotonic() >= deadline:
            raise KafkaTrouble(f"No Kafka broker answers at {servers}: {_silence(config, causes, has_hung_up)}")
        wait *= 2  # a large cluster's answer takes a while


def _cause(error: KafkaError) -> str:
    """One line, without the broker's name and the timing."""
    return re.sub(r"^\S+/(bootstrap|\d+): | \(after \d+ms.*", "", " ".join(error.str().split()))


def _refusal(properties: Properties, causes: list[str]) -> str | None:
    for cause in causes:
        if REFUSED_LOGIN.search(cause):
            return f"refused the login: {cause}"
        if REFUSED_CERTIFICATE.search(cause):
            return f"wants a client certificate that it trusts (ssl.certificate.location, ssl.key.location): {cause}"
        if "certificate verify failed" in cause:
            return f"has a certificate that {_certificate_fault(properties)}"
    return None


def _silence(properties: Properties, causes: list[str], has_hung_up: bool) -> str:
    if causes:
        return max(causes, key=len)  # the same failure comes with and without librdkafka's hint
    if has_hung_up:
        return f"it hangs up on {protocol(properties)}. If it wants a login, set security.protocol and sasl.*."
    return "timed out."


def _certificate_fault(properties: Properties) -> str:
    """librdkafka has one message for an unknown authority, a wrong host name and an expired certificate."""
    for error in _handshakes(properties["bootstrap.servers"], broker_context(properties)):
        if isinstance(error, ssl.SSLCertVerificationError):
            if "mismatch" in error.verify_message:
                return f"is for another host name: {error.verify_message}"
            return f"is not trusted: {error.verify_message}. The property ssl.ca.location names the authority."
    return "is not trusted, or is for another host name. The property ssl.ca.location names the authority."


def _speaks_tls(servers: str) -> bool:
    trusting_nobody = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    return any(isinstance(error, ssl.SSLCertVerificationError) for error in _handshakes(servers, trusting_nobody))


def _handshakes(servers: str, context: ssl.SSLContext) -> Iterator[Exception]:
    """How a TLS handshake with each server fails. No login is sent."""
    for server in hosts_and_ports(servers):
        try:
            place = urlsplit(f"//{server}")
            with socket.create_connection((place.hostname, place.port or 9092), HANDSHAKE_SECONDS) as plain:
                context.wrap_socket(plain, server_hostname=place.hostname).close()
        except (OSError, ValueError) as error:
            yield error
