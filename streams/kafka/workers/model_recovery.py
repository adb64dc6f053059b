"""Refills a models topic that was deleted, from a worker's state directory."""

import logging

from pcompanion.streams.kafka.topics.cluster import Cluster
from pcompanion.streams.kafka.topics.model_log import kept_models, publish_model
from pcompanion.streams.state.store import Store
from pcompanion.streams.state.stored_models import stored_cards, stored_model

log = logging.getLogger(__name__)


def republish_lost_model(cluster: Cluster, store: Store) -> None:
    """Otherwise this worker would rank with its stored model, and a new worker with none."""
    if stored_cards(store) and not kept_models(cluster):
        model = stored_model(store)
        log.warning("The topic %s is empty. Publishing the model %s again.", cluster.models, model.card.name)
        publish_model(cluster, model, only_after_parent=False)
