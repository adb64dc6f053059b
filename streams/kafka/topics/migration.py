"""The steps that bring a released cluster's internal topics to the current format. `Cluster` runs them.

A step may be interrupted at any point, or run in two processes at once. No worker of the earlier release is running.
"""

from collections.abc import Callable

from msgspec.structs import replace

from pcompanion.core.errors import PCompanionError
from pcompanion.core.events import list_sold_item_ids, rehash_events
from pcompanion.core.migrations import StoredFormat
from pcompanion.streams.kafka.client.clients import place_of
from pcompanion.streams.kafka.client.senders import Sender
from pcompanion.streams.kafka.topics.blocks import event_blocks, events_in, has_keyed_hashes
from pcompanion.streams.kafka.topics.charter import FORMAT
from pcompanion.streams.kafka.topics.cluster import Cluster
from pcompanion.streams.kafka.topics.product_log import FirstSalePublisher
from pcompanion.streams.kafka.topics.reports import Counted, Reporter, last_report


def migrate_from_5(cluster: Cluster) -> None:
    """Append every event again under keyed hashes, and delete the original. A repeated event changes no count.

    Sessions thereby change their partitions. The edges stay: each partition's next owner replays its events and
    writes the difference, as after any takeover.
    """
    clients = cluster.clients
    sender = Sender(clients.producer())
    first_sales = FirstSalePublisher(cluster, sender)
    for messages in clients.read(cluster.events, {}, clients.ends(cluster.events)):
        if not (originals := [message for message in messages if not has_keyed_hashes(message)]):
            continue
        events = rehash_events(events_in(originals), cluster.hash_key)
        first_sales.publish_sales(list_sold_item_ids(events))
        for partition, block in event_blocks(events, cluster.settings.partitions, clients.message_bytes):
            block.send(cluster.events, partition, sender)
        sender.flush()
        for partition, last_offset in dict(map(place_of, originals)).items():
            if not clients.trim(cluster.events, partition, last_offset + 1):
                raise PCompanionError(f"The migration needs the right to delete records of {cluster.events}.")
    # An owner writes its difference once it has come as far as the last report, which must now be the end of the copy.
    for partition, end in clients.ends(cluster.events).items():
        report = replace(last_report(clients, cluster.counted, partition, Counted), events=end, rebuilt=0)
        Reporter(cluster.counted, partition).send(report, sender)
    sender.flush()


TOPIC_FORMAT: StoredFormat[Callable[[Cluster], None]] = StoredFormat("topic", FORMAT, {5: migrate_from_5})
