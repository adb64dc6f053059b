"""What a cluster inherits from others that read the same input topics."""

import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import msgspec

from pcompanion.core.hash_key import KeyRecord
from pcompanion.streams.kafka.client.clients import Clients
from pcompanion.streams.kafka.client.topic_admin import list_topic_names
from pcompanion.streams.kafka.client.trouble import TROUBLES, cause_of
from pcompanion.streams.kafka.topics.charter import FORMAT, OLDEST_FORMAT, SUFFIX, CharterTopic

log = logging.getLogger(__name__)

INSTEAD = "Publish the whole catalog, the orders and the rules again."
QUERY_THREADS = 8


def find_predecessor(clients: Clients, heir: str, catalog: str) -> str:
    """Of the clusters that read this topic, the prefix of the one whose workers ran last. Empty if there is none."""

    def read_last_run_time(prefix: str, charters: CharterTopic) -> int | None:
        if not ((inputs := charters.inputs()) and inputs.catalog == catalog and (charter := charters.charter())):
            return None
        if not OLDEST_FORMAT <= charter.format <= FORMAT:
            log.warning("Nothing is inherited from the cluster %s, of another format. %s", prefix, INSTEAD)
            return None
        report = clients.last_message(f"{prefix}.internal.counted", 0)
        return 0 if report is None else report.timestamp()[1]

    ran_at = _query_other_clusters(clients, heir, read_last_run_time)
    return max(ran_at, key=ran_at.__getitem__, default="")


def find_shared_key_record(clients: Clients, heir: str, clicks: str) -> KeyRecord | None:
    """Return the hash key of another cluster that reads the topic `clicks`, which holds that key's pseudonyms."""

    def read_key_record(_: str, charters: CharterTopic) -> KeyRecord | None:
        return charters.get_key_record() if (inputs := charters.inputs()) and inputs.clicks == clicks else None

    records = _query_other_clusters(clients, heir, read_key_record)
    return records[min(records)] if records else None


def _query_other_clusters[Result](
    clients: Clients, heir: str, query: Callable[[str, CharterTopic], Result | None]
) -> dict[str, Result]:
    """Return the results of `query` other than None, by prefix, for every readable cluster but `heir`."""

    def run_query(prefix: str) -> Result | None:
        try:
            return query(prefix, CharterTopic(clients, prefix))
        except (*TROUBLES, msgspec.DecodeError) as trouble:  # another team's, perhaps, which must not stop this one
            log.warning("Nothing is inherited from the cluster %s: %s", prefix, cause_of(trouble))
            return None

    topics = list_topic_names(clients)
    prefixes = list({name.removesuffix(SUFFIX) for name in topics if name.endswith(SUFFIX)} - {heir})
    with ThreadPoolExecutor(QUERY_THREADS) as executor:
        results = zip(prefixes, executor.map(run_query, prefixes), strict=True)
        return {prefix: result for prefix, result in results if result is not None}
