"""A local broker with TLS and SASL listeners. Its certificates and passwords are made when it starts."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import trustme
from confluent_kafka.admin import AdminClient, ScramCredentialInfo, ScramMechanism, UserScramCredentialUpsertion
from cryptography.hazmat.primitives import serialization
from local_kafka import LOOPBACK, free_ports, local_kafka

USER = "shop"
# Each listener's protocol. MUTUAL asks for a client's certificate, and MISNAMED shows one for another host.
LISTENERS = {"SASL_SSL": "SASL_SSL", "SASL_PLAINTEXT": "SASL_PLAINTEXT", "MUTUAL": "SSL", "MISNAMED": "SSL"}
SCRAM = ScramMechanism.SCRAM_SHA_256, ScramMechanism.SCRAM_SHA_512
LOGINS = "org.apache.kafka.common.security"


@dataclass(frozen=True)
class SecureBroker:
    addresses: dict[str, str]  # by listener, PLAINTEXT too
    ca: Path
    client_certificate: Path
    client_key: Path
    password: str  # of USER, and of the client's key


@contextmanager
def secure_kafka(folder: Path) -> Iterator[SecureBroker]:
    port, *ports = free_ports(0, *(0 for _ in LISTENERS))
    addresses = {name: f"{LOOPBACK}:{at}" for name, at in zip(LISTENERS, ports, strict=True)}
    password = secrets.token_urlsafe()
    _write_certificates(folder, password)
    protocols = LISTENERS | {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT"}
    settings = {
        "listeners": ",".join(f"{name}://{address}" for name, address in addresses.items()),
        "listener.security.protocol.map": ",".join(f"{name}:{protocol}" for name, protocol in protocols.items()),
    }
    with local_kafka(folder, port, settings | _tls_settings(folder) | _sasl_settings(password)) as broker:
        admin = AdminClient({"bootstrap.servers": broker.address})
        for mechanism in SCRAM:  # a request may name a user only once
            user = UserScramCredentialUpsertion(USER, ScramCredentialInfo(mechanism, 4096), password.encode())
            admin.alter_user_scram_credentials([user])[USER].result()
        del admin
        addresses["PLAINTEXT"] = broker.address
        yield SecureBroker(addresses, folder / "ca.pem", folder / "client.pem", folder / "client.key", password)


def _write_certificates(folder: Path, password: str) -> None:
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    for name, host in (("broker", LOOPBACK), ("misnamed", "elsewhere.invalid")):
        issued = authority.issue_cert(host)
        (folder / f"{name}.pem").write_bytes(_key(issued, serialization.NoEncryption()))
        issued.cert_chain_pems[0].write_to_path(folder / f"{name}.pem", append=True)
    client = authority.issue_cert("client.invalid")
    client.cert_chain_pems[0].write_to_path(folder / "client.pem")
    (folder / "client.key").write_bytes(_key(client, serialization.BestAvailableEncryption(password.encode())))


def _key(issued: trustme.LeafCert, encryption: serialization.KeySerializationEncryption) -> bytes:
    """As PKCS #8, the only form that Kafka reads."""
    key = serialization.load_pem_private_key(issued.private_key_pem.bytes(), None)
    return key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, encryption)


def _tls_settings(folder: Path) -> dict[str, str]:
    return {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": (folder / "broker.pem").as_posix(),
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": (folder / "ca.pem").as_posix(),
        "listener.name.mutual.ssl.client.auth": "required",
        "listener.name.misnamed.ssl.keystore.location": (folder / "misnamed.pem").as_posix(),
    }


def _sasl_settings(password: str) -> dict[str, str]:
    logins = {
        "PLAIN": f'{LOGINS}.plain.PlainLoginModule required user_{USER}="{password}";',
        "SCRAM-SHA-256": f"{LOGINS}.scram.ScramLoginModule required;",
        "SCRAM-SHA-512": f"{LOGINS}.scram.ScramLoginModule required;",
        # Takes any unsigned token that has not expired.
        "OAUTHBEARER": f'{LOGINS}.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";',
    }
    return {"sasl.enabled.mechanisms": ",".join(logins)} | {
        f"listener.name.{listener}.{mechanism.lower()}.sasl.jaas.config": login
        for listener in ("sasl_ssl", "sasl_plaintext")
        for mechanism, login in logins.items()
    }
