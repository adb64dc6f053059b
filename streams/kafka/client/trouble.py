"""What sets a failure that may pass apart from one that somebody must mend."""

from aiokafka.errors import KafkaError as FaustsKafkaError
from confluent_kafka import KafkaError, KafkaException

from pcompanion.core.errors import PCompanionError

NO_ANSWER = (KafkaError._TIMED_OUT, KafkaError._TRANSPORT, KafkaError._ALL_BROKERS_DOWN)


class KafkaTrouble(PCompanionError):
    """A failure that may pass, such as a broker that is down."""


def cause_of(trouble: BaseException) -> str:
    if not isinstance(trouble, KafkaException):
        return str(trouble)
    error = trouble.args[0]
    if error.code() == KafkaError._FENCED:
        return "Another worker has taken it over, or its transaction took too long."
    return f"Kafka does not answer: {error.str()}" if error.code() in NO_ANSWER else error.str()


TROUBLES = (KafkaTrouble, KafkaException, FaustsKafkaError)
