"""A cluster: its topics and groups, and the settings that are stored in it."""

import logging
import secrets
from collections.abc import Callable
from functools import cached_property

from confluent_kafka import KafkaException

from pcompanion.core.checks import MAX_ID_BYTES, MAX_TEXT_LENGTH
from pcompanion.core.errors import PCompanionError
from pcompanion.core.hash_key import HashKey, KeyRecord, create_key_record, load_key
from pcompanion.core.settings import REMEMBERED, Settings
from pcompanion.streams.kafka.client import topic_admin
from pcompanion.streams.kafka.client.clients import Clients
from pcompanion.streams.kafka.client.connection import CONNECT_SECONDS
from pcompanion.streams.kafka.client.topic_admin import COMPACTED, LARGEST, TRIMMED, Topic
from pcompanion.streams.kafka.client.trouble import KafkaTrouble, cause_of
from pcompanion.streams.kafka.topics.charter import FORMAT, Charter, CharterTopic, Inputs
from pcompanion.streams.kafka.topics.predecessor import find_predecessor, find_shared_key_record

log = logging.getLogger(__name__)

DAY_MS = 86_400_000
# A stock update would otherwise replace the full record before a stopped worker has read it.
LAG = "min.compaction.lag.ms"
CATALOG_LAG = {LAG: str(7 * DAY_MS)}
# Only closed segments are compacted, and only whole ones are deleted.
SHORT_SEGMENTS = {"segment.bytes": str(64 << 20)}
ENTRY_BYTES = 6 * (MAX_ID_BYTES + MAX_TEXT_LENGTH) + 200  # of a list: JSON spends at most 6 bytes on a character


class Cluster:
    def __init__(
        self,
        settings: Settings,
        create: bool,
        is_worker: bool = False,
        preflight: Callable[[Cluster], None] = lambda _: None,
    ) -> None:
        """With `create`, every check, and then `preflight`, runs before the first write to Kafka."""
        self.clients, self.prefix = Clients(settings), settings.topic_prefix
        self.lists, self.rejects = f"{self.prefix}.recommendations", f"{self.prefix}.rejects"
        self.events, self.edges, self.products, self.models, self.counted, self.listed = (
            f"{self.prefix}.internal.{name}" for name in ("events", "edges", "products", "models", "counted", "listed")
        )
        self.input_counts = f"{self.prefix}.internal.input-counts"
        self.rules = f"{self.prefix}.internal.rules"
        self.parsers, self.catalog_agents, self.workers = (
            f"{self.prefix}.{name}" for name in ("parse", "merge", "work")
        )
        self._description = f"The cluster {self.prefix} at {settings.kafka}"
        self._largest = 2 * self.clients.message_bytes  # librdkafka gathers small messages into batches up to this
        self._requested_settings = settings
        self._is_worker = is_worker
        # Listed before the charter is read: a topic that a concurrent start creates follows that start's charter.
        existing_topics = topic_admin.list_topic_names(self.clients)
        self.charters = CharterTopic(self.clients, self.prefix)
        charter = self.charters.charter()
        if charter is None and not create:
            raise PCompanionError(
                f"{settings.kafka} has no pcompanion topics with the prefix {self.prefix}. "
                "Run `pcompanion serve` or `pcompanion ingest` on it first."
            )
        charter = charter or self._propose_charter()
        self._check_format(charter, may_migrate=create)
        self._adopt_charter(charter)
        if create:
            self._validate_topics(existing_topics)
            preflight(self)
            key_record = self.charters.get_key_record() or self._propose_key_record()
            self._load_hash_key(key_record)
            self._write_cluster(charter, key_record)
        elif absent := topic_admin.missing(
            self.clients, [self.clicks, self.catalog, self.rejects, self.counted, self.listed, *self.followed]
        ):
            raise PCompanionError(
                f"{self._description} lacks the topic {absent[0]}. A worker makes it when it starts: "
                f"{self.how_to_serve}"
            )

    @cached_property
    def hash_key(self) -> HashKey:
        """Only writers need it, so a command that reads works without the key file."""
        return self._load_hash_key(self.get_key_record())

    @property
    def inputs(self) -> Inputs:
        return Inputs(self.clicks, self.catalog)

    @property
    def followed(self) -> list[str]:
        return [self.lists, self.events, self.edges, self.products, self.rules, self.models]

    @property
    def topic_names(self) -> list[str]:
        return [topic.name for topic in self._list_shared_topics() + self._list_internal_topics()]

    @property
    def list_bytes(self) -> int:
        return max(self._largest, (self.settings.list_length + 1) * ENTRY_BYTES)

    @property
    def how_to_serve(self) -> str:
        return f"pcompanion serve --kafka {self.clients.servers} --topic-prefix {self.prefix} --state DIR"

    def get_key_record(self) -> KeyRecord:
        if record := self.charters.get_key_record():
            return record
        return self.charters.agree_on_key_record(self._propose_key_record())

    def members(self) -> int:
        """How many workers are running, those that are still starting included."""
        admin = self.clients.admin
        described = admin.describe_consumer_groups([self.parsers], request_timeout=CONNECT_SECONDS)
        return len(described[self.parsers].result().members)

    def _load_hash_key(self, record: KeyRecord) -> HashKey:
        return load_key(record, self.settings.hash_key_file, self._description)

    def _propose_key_record(self) -> KeyRecord:
        """Clusters on one clicks topic need one key, since each reads the pseudonyms that the others publish."""
        may_share = self.clicks != self._default_inputs.clicks or self.charters.get_data_format() < FORMAT
        shared = find_shared_key_record(self.clients, self.prefix, self.clicks) if may_share else None
        return shared or create_key_record(self.settings.hash_key_file)

    @property
    def _default_inputs(self) -> Inputs:
        return Inputs(f"{self.prefix}.clicks", f"{self.prefix}.catalog")

    @property
    def _requested_list_settings(self) -> dict[str, int | float]:
        settings = self._requested_settings
        return settings.model_dump(include=settings.model_fields_set & set(REMEMBERED))

    def _resolve_inputs(self, fallback: Inputs) -> Inputs:
        settings = self._requested_settings
        return Inputs(settings.clicks_topic or fallback.clicks, settings.catalog_topic or fallback.catalog)

    def _propose_charter(self) -> Charter:
        inputs = self._resolve_inputs(self._default_inputs)
        may_inherit = inputs.catalog != self._default_inputs.catalog
        predecessor = find_predecessor(self.clients, self.prefix, inputs.catalog) if may_inherit else ""
        return Charter(FORMAT, secrets.token_hex(8), self._requested_settings.to_store(), inputs, predecessor)

    def _check_format(self, charter: Charter, may_migrate: bool) -> None:
        """Raises unless the topics have the current format, or this process can migrate them. It writes nothing."""
        if charter.format == self.charters.get_data_format() == FORMAT:
            return
        _plan_migration(charter.format, self._description)  # raises for a format that no release up to this one wrote
        if not may_migrate:
            raise PCompanionError(
                f"{self._description} has topic format {self.charters.get_data_format()}, of an earlier release. Stop "
                f"its workers, and start one of this release, which migrates it: {self.how_to_serve}"
            )
        if charter.format < FORMAT and self.members():
            raise KafkaTrouble(
                f"{self._description} has workers of an earlier release. Stop them all, so that its topics can be "
                f"migrated from format {charter.format} to {FORMAT}."
            )

    def _migrate_topics(self) -> None:
        if (data_format := self.charters.get_data_format()) == FORMAT:
            return
        log.info("Migrating the internal topics from format %d to %d.", data_format, FORMAT)
        for migrate, next_format in _plan_migration(data_format, self._description):
            migrate(self)
            self.charters.set_data_format(next_format)

    def _adopt_charter(self, charter: Charter) -> None:
        """Raises if a requested setting conflicts with a stored one. It writes nothing."""
        self.id = charter.id
        self._adopt_inputs()
        self.settings = self._requested_settings.with_stored(charter.settings, self._description)
        self._adopt_list_settings(self._requested_list_settings)

    def _adopt_inputs(self) -> None:
        stored = self.charters.inputs()
        requested = self._resolve_inputs(stored or self._default_inputs)
        may_replace = self._is_worker and self._requested_settings.previous_inputs == str(stored)
        if stored and requested != stored and not may_replace:
            raise PCompanionError(
                f"{self._description} reads {stored.clicks} and {stored.catalog}, not {requested.clicks} and "
                f"{requested.catalog}. If this is another shop, give it its own --topic-prefix. If it is the same "
                "shop, leave out --clicks-topic and --catalog-topic, or move the cluster to the new topics by giving "
                f"`serve` --previous-inputs {stored}"
            )
        self.clicks = requested.clicks
        self.catalog = requested.catalog

    def _validate_topics(self, existing_topics: set[str]) -> None:
        """Raises where `_prepare_topics` would. It writes nothing."""
        internal_topics = self._list_internal_topics()
        topic_admin.check(self.clients, [topic for topic in internal_topics if topic.name in existing_topics])
        if self.lists in existing_topics:
            self._check_list_partitions()
            topic_admin.mend(self.clients, self._lists_topic, validate_only=True)
        topic_admin.create(self.clients, self._list_shared_topics() + internal_topics, validate_only=True)

    def _write_cluster(self, proposal: Charter, key_record: KeyRecord) -> None:
        self._adopt_charter(self.charters.found(proposal))  # a concurrent start may have written first
        self.charters.raise_format()  # before the key is written, since it reorders concurrent writes
        self.hash_key = self._load_hash_key(self.charters.agree_on_key_record(key_record))
        if (stored_inputs := self.charters.inputs()) != self.inputs:
            self.charters.replace_inputs(stored_inputs, self.inputs)
            self._adopt_inputs()
        self._prepare_topics()
        self._migrate_topics()
        self.charters.set_list_settings(self._requested_list_settings)  # once the topic is known to take such lists
        self._adopt_list_settings({})  # another may have set them at the same moment

    def _adopt_list_settings(self, given: dict[str, int | float]) -> None:
        self.list_settings = self.charters.list_settings()
        self.settings = self.settings.model_copy(update=self.list_settings.values | given)

    def _check_list_partitions(self) -> None:
        """With more, a product's old list would stay in one partition while its new ones go to another."""
        [shape] = topic_admin.shapes(self.clients, [self.lists])
        if (first := int(self.charters.get_first_value(shape.id.encode()) or shape.partitions)) != shape.partitions:
            raise PCompanionError(
                f"The topic {self.lists} has grown from {first} to {shape.partitions} partitions, so its keys have "
                "moved. Delete it, and make it anew with as many as you want: the workers write every list again."
            )

    def _delay_catalog_compaction(self) -> None:
        """The topic may be another team's. So a lag that they chose stands, and a failure stops nothing."""
        try:
            [config] = topic_admin.configs(self.clients, [self.catalog])
            if "compact" in config["cleanup.policy"] and config.get(LAG) == "0":
                topic_admin.mend(self.clients, Topic(self.catalog, self.settings.partitions, CATALOG_LAG))
        except KafkaException as error:
            log.warning(
                "Cannot make sure that %s has a %s: %s\nIf it is compacted without one, a partial update can replace a "
                "product's other fields before a worker has read them. Send whole products, or have its owner run: %s",
                self.catalog,
                LAG,
                cause_of(error),
                topic_admin.mending_command(self.clients, self.catalog, CATALOG_LAG),
            )

    @property
    def _lists_topic(self) -> Topic:
        return Topic(self.lists, self.settings.partitions, COMPACTED | {LARGEST: str(self.list_bytes)}, SHORT_SEGMENTS)

    def _list_shared_topics(self) -> list[Topic]:
        partitions = self.settings.partitions
        return [
            self._lists_topic,
            # A producer may stamp a backfill with its events' own times, and retention would delete it unread.
            Topic(self.clicks, partitions, likes={"message.timestamp.type": "LogAppendTime"}),
            Topic(self.catalog, partitions, likes=COMPACTED | CATALOG_LAG),
            Topic(self.rejects, partitions, likes={LARGEST: str(self._largest), "retention.ms": str(14 * DAY_MS)}),
            # Faust would create the topic by which it elects its leader with one replica, whatever the default.
            Topic(f"{self.catalog_agents}-__assignor-__leader", 1),
        ]

    def _list_internal_topics(self) -> list[Topic]:
        partitions = self.settings.partitions
        size_limit = {LARGEST: str(self._largest)}
        return [
            self.charters.topic,
            Topic(self.events, partitions, TRIMMED | size_limit, SHORT_SEGMENTS),
            Topic(self.edges, partitions, TRIMMED | size_limit, SHORT_SEGMENTS),
            Topic(self.models, 1, TRIMMED | size_limit, SHORT_SEGMENTS),
            Topic(self.products, partitions, COMPACTED | size_limit, SHORT_SEGMENTS),
            Topic(self.rules, 1, COMPACTED | size_limit, SHORT_SEGMENTS),
            *(Topic(name, partitions, COMPACTED, SHORT_SEGMENTS) for name in (self.counted, self.listed)),
            Topic(self.input_counts, 1, COMPACTED, {"segment.bytes": str(1 << 20)}),  # `status` reads all of it
        ]

    def _prepare_topics(self) -> None:
        topic_admin.create(self.clients, self._list_shared_topics() + self._list_internal_topics())
        topic_admin.check(self.clients, self._list_internal_topics())
        topic_admin.mend(self.clients, self._lists_topic)
        [shape] = topic_admin.shapes(self.clients, [self.lists])
        self.charters.agreed(shape.id.encode(), b"%d" % shape.partitions)  # for `_check_list_partitions`
        self._delay_catalog_compaction()


def _plan_migration(stored_format: int, subject: str) -> list[tuple[Callable[[Cluster], None], int]]:
    from pcompanion.streams.kafka.topics.migration import TOPIC_FORMAT  # loads Polars and Numba, which readers need not

    return TOPIC_FORMAT.plan_migration(stored_format, subject)
