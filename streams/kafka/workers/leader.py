"""What one worker does for all, the one with partition 0: it runs Faust, and with it the fine-tunes."""

import logging
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from pcompanion.model.weights import Model
from pcompanion.streams.kafka.agents.faust_app import run_faust
from pcompanion.streams.kafka.topics.cluster import Cluster
from pcompanion.streams.kafka.topics.model_log import publish_model
from pcompanion.streams.kafka.workers import fine_tune_job
from pcompanion.streams.kafka.workers.duties import Duties
from pcompanion.streams.pipeline import Pipeline
from pcompanion.streams.training.fine_tuner import FineTuner

log = logging.getLogger(__name__)


class Leader:
    def __init__(self, cluster: Cluster, pipeline: Pipeline) -> None:
        self._cluster, self._duties = cluster, Duties(cluster.clients.reconnect)
        self._publisher = ThreadPoolExecutor(1)  # publishing can take seconds, and the stream must not wait
        self._fine_tuner = FineTuner(
            pipeline, lambda model: self._publisher.submit(self._publish, model), fine_tune_job
        )
        self._faust = partial(run_faust, cluster, pipeline.store.folder / "faust", self._fine_tuner.tick)

    def follow(self, leads: bool) -> None:
        self._duties.want({"Merging the catalog": self._faust} if leads else {})
        if leads:
            self._fine_tuner.poll()
        else:
            self._fine_tuner.close()

    def close(self) -> None:
        self._fine_tuner.close()
        self._duties.close()
        self._publisher.shutdown()

    def _publish(self, model: Model) -> None:
        try:
            if not publish_model(self._cluster, model, only_after_parent=True):
                log.info("The model %s is dropped: the one that it beat has been replaced.", model.card.name)
        except Exception as error:  # nobody reads this thread's result
            log.error("Publishing the model %s failed: %s", model.card.name, error)
            self._fine_tuner.try_again()
