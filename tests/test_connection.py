"""Kafka's properties, and both kinds of client on a real broker with TLS and SASL."""

import asyncio
import base64
import json
import shutil
import ssl
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import trustme
from aiokafka import AIOKafkaClient
from aiokafka.errors import KafkaConnectionError
from faust.transport.drivers.aiokafka import credentials_to_aiokafka_auth
from local_kafka import LOOPBACK, free_ports
from programs import json_lines, run, running
from secure_kafka import USER, secure_kafka
from shops import TENNIS, TENNIS_SALES

from pcompanion.cli import main
from pcompanion.core.errors import PCompanionError, UsageError
from pcompanion.core.settings import Settings, load_settings
from pcompanion.streams.kafka.agents.faust_credentials import faust_credentials
from pcompanion.streams.kafka.agents.faust_driver import make_app
from pcompanion.streams.kafka.client import connection
from pcompanion.streams.kafka.client.connection import Connection
from pcompanion.streams.kafka.client.properties import properties_of
from pcompanion.streams.kafka.client.trouble import KafkaTrouble

SECRET = "Swordfish7e1c"  # made up; only its absence from the output is checked
VARIABLE = "PCOMPANION_KAFKA_PROPERTIES"


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with secure_kafka(tmp_path_factory.mktemp("secure")) as broker:
        yield broker


@pytest.fixture
def nobody():
    return f"{LOOPBACK}:{free_ports(0)[0]}"


def settings_for(address, properties):
    return Settings(kafka=address, kafka_properties={name: str(value) for name, value in properties.items()})


def tls(broker):
    return {"security.protocol": "SSL", "ssl.ca.location": broker.ca}


def mutual(broker):
    files = {"ssl.certificate.location": broker.client_certificate, "ssl.key.location": broker.client_key}
    return tls(broker) | files | {"ssl.key.password": broker.password}


def login(broker, mechanism="SCRAM-SHA-512", protocol="SASL_SSL"):
    user = {"sasl.mechanisms": mechanism, "sasl.username": USER, "sasl.password": broker.password}
    return tls(broker) | user | {"security.protocol": protocol}


def faust_connects(settings):
    async def connect():
        client = AIOKafkaClient(
            bootstrap_servers=settings.kafka, **credentials_to_aiokafka_auth(faust_credentials(settings))
        )
        try:
            await client.bootstrap()
        except KafkaConnectionError:
            return False
        finally:
            await client.close()
        return True

    return asyncio.run(connect())


def assert_both_connect(address, properties):
    Connection(settings := settings_for(address, properties))
    assert faust_connects(settings)


def assert_both_are_refused(address, properties, cause):
    with pytest.raises(PCompanionError, match=cause) as refusal:
        Connection(settings := settings_for(address, properties))
    assert not isinstance(refusal.value, KafkaTrouble)
    assert "\n" not in str(refusal.value) and SECRET not in str(refusal.value)
    assert not faust_connects(settings)


@pytest.mark.parametrize(
    "variable", ['{"client.id": "variable", "retries": 2}', "# a comment\nclient.id = variable\n\nretries=2"]
)
def test_sources_merge_key_by_key(tmp_path, monkeypatch, variable):
    (config := tmp_path / "c.toml").write_text(
        '[kafka_properties]\n"client.id" = "file"\nretries = 1\ncheck.crcs = true\nlinger.ms = 0.5\nacks = "all"'
    )
    monkeypatch.setenv(VARIABLE, variable)
    settings = load_settings({"kafka_properties": ["message.send.max.retries=3", "client.rack=a=b"]}, config)
    expected = {"client.id": "variable", "retries": "3", "check.crcs": "true", "linger.ms": "0.5", "client.rack": "a=b"}
    assert properties_of(settings) == expected


def test_a_child_gets_the_same_settings_and_no_text_shows_their_secrets():
    settings = load_settings({"window_days": "9", "kafka_properties": [f"sasl.pasword={SECRET}"]})
    copy = Settings.model_validate_json(settings.for_child())
    assert copy == settings and copy.model_fields_set == {"window_days", "kafka_properties"}
    assert copy.kafka_properties["sasl.pasword"].get_secret_value() == SECRET
    assert SECRET not in f"{copy} {copy!r} {copy.model_dump()} {copy.model_dump_json()}"


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["--kafka-property", "acks=1"], "can only be all: a write counts"),
        (["--kafka-property", "topic.request.required.acks=0"], "can only be all"),
        (["--kafka-property", "group.id=mine"], "--topic-prefix"),
        (["--kafka-property", "metadata.broker.list=other.invalid:1"], "--kafka names"),
        (["--kafka-property", "error_cb=print"], "belongs to the program"),
        (["--kafka-property", "max.in.flight=9"], "<= 5"),
        (["--kafka-property", "max.poll.interval.ms=10"], "session.timeout.ms"),
        (["--kafka-property", f"sasl.password={SECRET}"], "needs security.protocol"),
        (["--kafka-property", f"sals.password={SECRET}"], 'No such configuration property: "sals.password"'),
        (["--kafka-property", f"security.protocol={SECRET * 40}"], "Invalid value"),
        (["--kafka-property", f"message.max.bytes={SECRET}"], "whole number"),
        (["--kafka-property", f"client.id=a,sasl.password={SECRET}"], "holds another property"),
        (["--kafka-property", f"sasl.password: {SECRET}=="], "not KEY=VALUE"),
        (["--kafka-property", "sasl.password", SECRET], "KEY=VALUE"),
        (["--kafka-proprety", f"sasl.password={SECRET}"], "unrecognized arguments: --kafka-proprety"),
        (["--kafka-property", "security.protocol=SSL", "--kafka-property", f"ssl.key.pem={SECRET}"], "ssl.key.pem"),
    ],
)
def test_a_wrong_property_is_a_usage_error_before_any_contact(nobody, capfd, words, complaint):
    try:
        status = main(["recommend", "racket", "--kafka", nobody, *words])
    except SystemExit as stop:
        status = stop.code
    said = capfd.readouterr().err
    assert status == 2 and complaint in said and SECRET not in said


def test_properties_count_before_the_command_too(nobody, capfd):
    assert main(["--kafka-property", "acks=1", "tail", "--kafka", nobody, "--kafka-property", "retries=5"]) == 2
    assert "acks" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("toml", "variable"),
    [
        (f"[kafka_properties]\nsasl.password = {SECRET}", ""),
        (f'[kafka_properties]\nsasl.password = ["{SECRET}"]', ""),
        (f'[kafka.properties]\nsasl.password = "{SECRET}"', ""),
        (f'sasl.password = "{SECRET}"', ""),
        ("", f'{{"sasl.password": "{SECRET}"'),
        ("", SECRET),
    ],
)
def test_malformed_settings_do_not_show_their_secrets(tmp_path, monkeypatch, toml, variable):
    (config := tmp_path / "c.toml").write_text(toml)
    monkeypatch.setenv(VARIABLE, variable)
    with pytest.raises(UsageError) as error:
        load_settings({}, config)
    assert SECRET not in f"{error.value} {error.value.__cause__}"


@pytest.mark.parametrize(
    "properties",
    [
        {"security.protocol": "SSL", "ssl.keystore.location": "client.p12"},
        {"security.protocol": "SSL", "ssl.curves.list": "X25519"},
        {"security.protocol": "SSL", "ssl.ca.pem": SECRET},
        {"security.protocol": "SASL_SSL", "sasl.mechanism": "GSSAPI"},
        {"security.protocol": "SASL_SSL", "sasl.mechanism": "OAUTHBEARER"},
        {"security.protocol": "SASL_SSL", "sasl.mechanism": "PLAIN", "sasl.password": SECRET},
    ],
)
def test_what_faust_cannot_honour_is_refused(nobody, properties):
    with pytest.raises(UsageError, match="Faust") as error:
        faust_credentials(settings_for(nobody, properties))
    assert SECRET not in str(error.value)


def test_a_hosted_services_timeouts_reach_faust(nobody, tmp_path):
    async def configured():
        given = {"session.timeout.ms": 120_000, "client.id": "shop", "connections.max.idle.ms": 180_000}
        return make_app("group", settings_for(nobody, given), tmp_path, "topic-id").conf

    conf = asyncio.run(configured())
    assert conf.broker_session_timeout == 120 <= conf.broker_request_timeout
    assert (conf.broker_client_id, conf.consumer_connections_max_idle_ms) == ("shop", 180_000)


def test_properties_win_over_ours_and_suit_transactions(broker):
    timeouts = {"delivery.timeout.ms": 120_000, "socket.timeout.ms": 120_000}
    clients = Connection(settings_for(broker.addresses["PLAINTEXT"], timeouts | {"message.max.bytes": 10_000}))
    assert clients.message_bytes == 5000
    producer = clients.producer(transactional_id="t", transaction_timeout_ms=10_000, message_max_bytes=100_000)
    producer.init_transactions(60)
    producer.begin_transaction()
    with pytest.raises(Exception, match="MSG_SIZE_TOO_LARGE"):
        producer.produce("large", bytes(20_000))
    producer.abort_transaction()


@pytest.mark.parametrize("protocol", ["SASL_SSL", "SASL_PLAINTEXT"])
@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"])
def test_passwords(broker, protocol, mechanism):
    address, properties = broker.addresses[protocol], login(broker, mechanism, protocol)
    assert_both_connect(address, properties)
    assert_both_are_refused(address, properties | {"sasl.password": SECRET}, "refused the login")


def test_client_certificates_from_files_or_text(broker):
    address, files = broker.addresses["MUTUAL"], mutual(broker)
    assert_both_connect(address, files)
    texts = {name.replace("location", "pem"): v.read_text() if "location" in name else v for name, v in files.items()}
    assert_both_connect(address, texts)
    assert_both_are_refused(address, tls(broker), "wants a client certificate")


def test_authorities_in_a_folder(broker, tmp_path):
    shutil.copy(broker.ca, tmp_path)
    subprocess.run(["openssl", "rehash", tmp_path], check=True)
    assert_both_connect(broker.addresses["MUTUAL"], mutual(broker) | {"ssl.ca.location": tmp_path})


def test_an_unknown_authority_is_refused_unless_asked(broker, tmp_path):
    trustme.CA().cert_pem.write_to_path(tmp_path / "other.pem")
    address, properties = broker.addresses["SASL_SSL"], login(broker) | {"ssl.ca.location": tmp_path / "other.pem"}
    assert_both_are_refused(address, properties, "certificate that is not trusted: ")
    assert_both_connect(address, properties | {"enable.ssl.certificate.verification": "false"})


def test_another_hosts_certificate_is_refused_unless_asked(broker):
    assert_both_are_refused(broker.addresses["MISNAMED"], tls(broker), "is for another host name: ")
    assert_both_connect(broker.addresses["MISNAMED"], tls(broker) | {"ssl.endpoint.identification.algorithm": "none"})


def test_plain_text_on_a_tls_port(broker):
    assert_both_are_refused(broker.addresses["SASL_SSL"], {}, "expects TLS")


def test_silence_names_its_cause_and_may_be_retried(broker, nobody, monkeypatch):
    monkeypatch.setattr(connection, "CONNECT_SECONDS", 2)
    for address, properties, cause in [
        (nobody, {}, "Connection refused$"),
        (broker.addresses["PLAINTEXT"], tls(broker), "PLAINTEXT broker listener"),
        (broker.addresses["SASL_PLAINTEXT"], {}, "wants a login"),
    ]:
        with pytest.raises(KafkaTrouble, match=f"^No Kafka broker answers at {address}: .*{cause}"):
            Connection(settings_for(address, properties))


class TokenEndpoint(BaseHTTPRequestHandler):
    def do_POST(self):
        form = self.rfile.read(int(self.headers["Content-Length"]))
        is_known = base64.b64decode(self.headers["Authorization"].split()[1]) == f"{USER}:{SECRET}".encode()
        parts = {"alg": "none"}, {"sub": USER, "exp": int(time.time()) + 3600}
        token = "".join(
            base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") + "." for part in parts
        )
        body = json.dumps({"access_token": token, "expires_in": 3600} if is_known else {"error": "invalid_client"})
        self.send_response(200 if is_known and form == b"grant_type=client_credentials&scope=kafka" else 401)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())


@pytest.fixture
def oauth(tmp_path):
    """The properties for a token endpoint on HTTPS."""
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(LOOPBACK).configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "https.pem")
    with ThreadingHTTPServer((LOOPBACK, 0), TokenEndpoint) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever).start()
        yield {
            "security.protocol": "SASL_SSL",
            "sasl.mechanism": "OAUTHBEARER",
            "sasl.oauthbearer.method": "oidc",
            "sasl.oauthbearer.client.id": USER,
            "sasl.oauthbearer.client.secret": SECRET,
            "sasl.oauthbearer.scope": "kafka",
            "sasl.oauthbearer.extensions": "logicalCluster=one",
            "sasl.oauthbearer.token.endpoint.url": f"https://{LOOPBACK}:{server.server_port}/token",
            "https.ca.location": tmp_path / "https.pem",
        }
        server.shutdown()


def test_oauth(broker, oauth, caplog):
    caplog.set_level("DEBUG", "librdkafka.verbose")
    address, properties = broker.addresses["SASL_SSL"], tls(broker) | oauth
    assert_both_connect(address, properties | {"debug": "all"})
    assert "OAUTHBEARER" in caplog.text and SECRET not in caplog.text and "eyJ" not in caplog.text  # starts a token
    assert_both_are_refused(address, properties | {"sasl.oauthbearer.client.secret": "wrong"}, "refused the login")


@pytest.mark.parametrize("listener", ["MUTUAL", "SASL_SSL"])
def test_a_worker_reads_the_catalog_with_a_certificate_or_a_token(broker, oauth, listener, tmp_path, monkeypatch):
    properties = mutual(broker) if listener == "MUTUAL" else tls(broker) | oauth
    monkeypatch.setenv(VARIABLE, json.dumps(properties, default=str))
    flags = "--kafka", broker.addresses[listener], "--topic-prefix", listener.lower()
    with running(tmp_path / "log", "serve", "--state", tmp_path / "worker", *flags):
        run("ingest", "--catalog", json_lines(tmp_path / "p.jsonl", TENNIS), *flags)
        assert json.loads(run("recommend", "tea", "--json", *flags).stdout)["item_id"] == "tea"


def test_a_shop_runs_on_sasl_ssl_and_no_secret_gets_out(broker, tmp_path, monkeypatch):
    key = broker.client_key.read_text()
    (config := tmp_path / "c.toml").write_text(f"""
        kafka = "{broker.addresses["SASL_SSL"]}"
        [kafka_properties]
        security.protocol = "SASL_SSL"
        sasl.mechanisms = "SCRAM-SHA-512"
        sasl.username = "{USER}"
        ssl.ca.location = '{broker.ca}'
        ssl.certificate.location = '{broker.client_certificate}'
        ssl.key.pem = '''{key}'''
        session.timeout.ms = 45000
        delivery.timeout.ms = 120000
        acks = "all"
    """)
    monkeypatch.setenv(VARIABLE, f"sasl.password={broker.password}\nssl.key.password={broker.password}")
    flags = "--config", config, "--kafka-property", "debug=all"
    catalog, events = json_lines(tmp_path / "p.jsonl", TENNIS), json_lines(tmp_path / "e.jsonl", TENNIS_SALES)
    with running(tmp_path / "log", "serve", "--state", tmp_path / "worker", *flags) as worker:
        worker.says(r"Reading pcompanion\.")
        ingested = run("ingest", "--catalog", catalog, "--events", events, *flags)
        recommended = run("recommend", "racket-a", "--json", *flags)
        assert worker.stop() == 0
    # The product came through Faust, and the reason through the parser.
    assert json.loads(recommended.stdout)["complements"][0]["reason"] == "bought_together"
    refused = run("recommend", "racket-a", *flags, "--kafka-property", f"sasl.password={SECRET}", status=1)
    assert "refused the login" in refused.stderr.splitlines()[-1]

    outputs = [done.stdout + done.stderr for done in (ingested, recommended, refused)] + [worker.log.read_text()]
    assert all("sasl.password = [redacted]" in output for output in outputs)
    files = [*(tmp_path / "worker").rglob("*"), *broker.ca.parent.glob("topics/pcompanion.*/*.log")]
    for text in outputs + [file.read_text("latin-1") for file in files if file.is_file()]:
        assert not any(secret in text for secret in (broker.password, SECRET, key.splitlines()[1]))
