"""The slow, per-record side of a cluster, on Faust: the catalog agent and the fine-tuning timer."""

import asyncio
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from pcompanion.streams.kafka.agents.catalog_agent import CatalogAgent
from pcompanion.streams.kafka.agents.faust_driver import make_app
from pcompanion.streams.kafka.client.group_offsets import GroupOffsets
from pcompanion.streams.kafka.client.trouble import KafkaTrouble
from pcompanion.streams.kafka.topics.cluster import Cluster
from pcompanion.streams.training.fine_tuner import tick_seconds

GATHER_SECONDS, IDLE_SECONDS = 0.01, 0.5
MOST_AT_ONCE, LEADERLESS_SECONDS = 5000, 30


def run_faust(cluster: Cluster, folder: Path, tick: Callable[[], None], stop: threading.Event) -> None:
    asyncio.run(_run(cluster, folder, tick, stop))


async def _run(cluster: Cluster, folder: Path, tick: Callable[[], None], stop: threading.Event) -> None:
    group_offsets = GroupOffsets(cluster.clients, cluster.catalog)
    with closing(cluster.clients.consumer(cluster.catalog_agents)) as consumer:
        group_offsets.reset_stale_offsets(consumer)
    agent = CatalogAgent(cluster)
    app = make_app(cluster.catalog_agents, cluster.settings, folder, group_offsets.topic_id)
    has_records = asyncio.Event()

    @app.agent(app.topic(cluster.catalog, allow_empty=True))
    async def catalog(stream: Any) -> None:
        try:
            async for event in stream.noack().events():
                agent.take(event)
                has_records.set()
                if agent.updates >= MOST_AT_ONCE:
                    agent.commit()
        except Exception as error:  # Faust would restart the agent and skip the record
            await app.crash(error)

    @app.timer(tick_seconds(cluster.settings), on_leader=True)
    async def fine_tune() -> None:
        tick()

    try:
        await app.start()
        led_at = time.monotonic()
        while not stop.is_set() and not app.should_stop and not app.crash_reason:
            with suppress(TimeoutError):
                await asyncio.wait_for(has_records.wait(), IDLE_SECONDS)
                await asyncio.sleep(GATHER_SECONDS)
                has_records.clear()
                if not app.crash_reason:
                    agent.commit()
            if not has_records.is_set():
                agent.check_for_stall()
            # It is the group's only lasting member, so it leads unless it has lost the topic for that too.
            led_at = time.monotonic() if app.is_leader() else led_at
            if time.monotonic() > led_at + cluster.clients.session_seconds + LEADERLESS_SECONDS:
                raise KafkaTrouble("Faust has elected no leader.")
    finally:
        await app.stop()
    if app.crash_reason:
        raise app.crash_reason
