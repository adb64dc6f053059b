"""Failures that a user can mend. The command line prints their message, without a traceback."""

from pathlib import Path


class PCompanionError(Exception):
    """The command failed, and the message says why and where."""


class UsageError(PCompanionError):
    """The command was asked for wrongly."""


class NotFound(PCompanionError):
    """What was asked for is not there."""


class UnknownItem(NotFound):
    def __init__(self, *item_ids: str) -> None:
        named = ", ".join(repr(item_id[:200]) for item_id in item_ids)
        super().__init__(f"Not in the catalog: {named}. Letter case and leading zeros matter in an id.")


class DamageError(PCompanionError):
    """Stored data failed a check. Retrying does not help, and no older data may be served in its place."""


class DamagedStateError(DamageError):
    def __init__(self, state_directory: Path, cause: str) -> None:
        self.cause = cause.rstrip(".")
        super().__init__(
            f"The state in {state_directory} is damaged: {self.cause}. Nothing was deleted. To recover, move the "
            f"directory aside and restore a backup (`pcompanion backup {state_directory} --state BACKUP`), or copy "
            f"the commits that precede the damage (`pcompanion backup NEW --salvage --state {state_directory}`). "
            "Then ingest the later records again, or all records into an empty directory. "
            "A Kafka worker only needs a restart: it rebuilds its state from the topics."
        )


class DamagedModelError(DamageError):
    def __init__(self, model_name: str, cause: str) -> None:
        self.model_name = model_name
        self.cause = cause.rstrip(".")
        super().__init__(
            f"The model {model_name} is damaged: {self.cause}. To recover, run `pcompanion models --rollback "
            "NAME` with your --state or --kafka, where NAME is another model that `pcompanion models` lists, or "
            "`untrained`. Then run `pcompanion train`."
        )
