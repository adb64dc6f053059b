"""Where checked records go: into a state folder, or onto a cluster's input topics."""

from collections.abc import Sequence
from typing import Any, Protocol

import polars as pl

from pcompanion.core.catalog import Catalog
from pcompanion.core.products import Update
from pcompanion.core.rejects import Checked, Reject
from pcompanion.core.rules import RuleChange
from pcompanion.streams.admission import Delivery


class Intake(Protocol):
    """Each call returns once its records are durable."""

    rejects_place: str

    def add_products(self, updates: Sequence[Update]) -> None: ...

    def change_rules(self, changes: Sequence[RuleChange]) -> None: ...

    def admit_events(self, checked: Checked[pl.DataFrame]) -> Delivery:
        """Store the batch's events, sightings and rejects, and count what was skipped."""

    def add_rejects(self, rejects: Sequence[Reject]) -> None: ...


class FileIntake(Intake, Protocol):
    def catalog(self, exact: bool = False) -> Catalog:
        """With all that this intake has taken. Unless `exact`, it may lack what others have only just sent."""


def deliver(checked: Checked[Any], intake: Intake) -> Delivery:
    if isinstance(checked.records, pl.DataFrame):
        return intake.admit_events(checked)
    if checked.rejects:
        intake.add_rejects(checked.rejects)
    if checked.records:
        intake.add_products(checked.records)
    return Delivery.accept_all(len(checked.records))
