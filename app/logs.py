"""Logs go to standard error."""

import json
import logging
import re
from datetime import UTC, datetime

QUIET_SECONDS = 10
KAFKA_CLIENTS = ("aiokafka", "faust", "mode", "librdkafka", "pcompanion.streams.kafka.agents.faust_driver")
# A worker says itself that the brokers are away or that it was fenced. Faust's timers run late under any load.
SAID_BETTER = re.compile(
    r"Connection refused|Connect call failed|NodeNotReady|KafkaConnectionError|coordinator dead"
    r"|Unable to update metadata|with an old epoch|^Timer "
)
# With `debug`, librdkafka lists its properties, and hides only those that its version knows for secrets.
SECRET_PROPERTY = re.compile(r"(?s)(\.(?:password|passphrase|secret|pem|config|url) = ).*")


class _Sparing(logging.Filter):
    """While a broker is down, Kafka's clients repeat themselves a hundred times a second."""

    def __init__(self) -> None:
        super().__init__()
        self._last_heard: dict[str, float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        source = "librdkafka" if record.name == "librdkafka" else "faust"
        if not record.name.startswith(KAFKA_CLIENTS) or record.name == "librdkafka.verbose":
            return True
        if SAID_BETTER.search(record.getMessage()):
            return False
        if record.created < self._last_heard.get(source, 0) + QUIET_SECONDS:
            return False
        self._last_heard[source] = record.created
        return True


class _Discreet(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = super().format(record)
        return SECRET_PROPERTY.sub(r"\1[redacted]", line) if record.name.startswith("librdkafka") else line


class _Json(_Discreet):
    """`event` is the message without its values, so that like lines can be counted."""

    def format(self, record: logging.LogRecord) -> str:
        moment = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        line = {
            "time": moment,
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": super().format(record),
        }
        return json.dumps(line | ({"event": record.msg} if record.name.startswith("pcompanion") else {}), default=str)


def log_as_json() -> None:
    logging.captureWarnings(True)
    for handler in logging.root.handlers:
        handler.setFormatter(_Json())


def start_logging(with_times: bool) -> None:
    handler = logging.StreamHandler()
    handler.addFilter(_Sparing())
    handler.setFormatter(_Discreet("%(asctime)s %(message)s" if with_times else "%(message)s"))
    logging.basicConfig(handlers=[handler])
    logging.getLogger("pcompanion").setLevel(logging.INFO)
    logging.getLogger("librdkafka.verbose").setLevel(logging.DEBUG)  # used only when its lines were asked for
