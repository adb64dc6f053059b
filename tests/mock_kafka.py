"""librdkafka's mock of a broker, on loopback. Unlike a real one, it fails on demand."""

import ctypes
from contextlib import contextmanager

from confluent_kafka import cimpl

PRODUCE = 0  # Kafka's number for that request

# A library's handle also finds the functions of those that it links to.
_library = ctypes.CDLL(cimpl.__file__)
_library.rd_kafka_new.restype = _library.rd_kafka_mock_cluster_new.restype = ctypes.c_void_p
_library.rd_kafka_mock_cluster_bootstraps.restype = ctypes.c_char_p


class MockBroker:
    def __init__(self, cluster):
        self._cluster, self.address = cluster, _library.rd_kafka_mock_cluster_bootstraps(cluster).decode()

    def create(self, topic):
        _library.rd_kafka_mock_topic_create(self._cluster, topic.encode(), 1, 1)

    def refuse_next(self, request, code):
        _library.rd_kafka_mock_push_request_errors_array(
            self._cluster, ctypes.c_int16(request), ctypes.c_size_t(1), (ctypes.c_int * 1)(code)
        )

    def go_down(self):
        _library.rd_kafka_mock_broker_set_down(self._cluster, 1)


@contextmanager
def mock_kafka():
    host = ctypes.c_void_p(_library.rd_kafka_new(0, None, ctypes.create_string_buffer(512), ctypes.c_size_t(512)))
    cluster = ctypes.c_void_p(_library.rd_kafka_mock_cluster_new(host, 1))
    try:
        yield MockBroker(cluster)
    finally:
        _library.rd_kafka_mock_cluster_destroy(cluster)
        _library.rd_kafka_destroy(host)
