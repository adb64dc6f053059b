"""What must hold once a cluster is quiet, whatever it has been through."""

import json
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from fleet import Broken, Fleet, LiveTopic, until
from reference import Edges, expected_counts
from traffic import Traffic

from pcompanion.core.settings import Settings
from pcompanion.model.weights import Model
from pcompanion.streams.state.store import reading, writing
from pcompanion.streams.state.stored_models import store_model, stored_model

WINDOW_DAYS = 10


def check_edges(fleet: Fleet, traffic: Traffic) -> int:
    """The cluster's edges, and every worker's own, against an independent count. Returns how many there are."""
    expected = expected_counts(traffic.events, WINDOW_DAYS, groups=traffic.groups)
    _same("edges of the cluster", _edges(fleet, "--kafka", fleet.broker.address), expected)
    for name in fleet.workers:
        with suppress(Broken):  # a worker that holds no partition is waited for by nobody
            until(name, lambda: _edges(fleet, "--state", fleet.folder / name) == expected)  # noqa: B023
            continue
        _same(f"edges of {name}", _edges(fleet, "--state", fleet.folder / name), expected)
    return len(expected)


def check_lists(fleet: Fleet, traffic: Traffic) -> int:
    """The live topic's last lists against an undisturbed embedded run under the same model. Returns how many."""
    for _ in range(5):  # a last fine-tune may still swap the model
        exported = _lists(fleet, "--kafka", fleet.broker.address)
        with reading(Settings(state=fleet.folder / next(iter(fleet.workers)))) as store:
            model = stored_model(store)
        if {one["model"] for one in exported.values()} == {model.card.name}:
            break
    else:
        raise Broken("The lists do not all come from the model in service.")
    with closing(LiveTopic(fleet.broker.address)) as live:
        until("a plain consumer to read the lists", lambda: _entries(live.lists()) == _entries(exported))
    _same("lists", _entries(exported), _entries(undisturbed_lists(fleet, traffic, model)))
    return len(exported)


def ingest_undisturbed(fleet: Fleet, traffic: Traffic, state: Path) -> None:
    for name, records in (("catalog", traffic.updates), ("events", traffic.events)):
        (fleet.folder / f"{name}.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    files = ["--catalog", fleet.folder / "catalog.jsonl", "--events", fleet.folder / "events.jsonl"]
    fleet.run("ingest", "--state", state, "--window-days", WINDOW_DAYS, *files)


def undisturbed_lists(fleet: Fleet, traffic: Traffic, model: Model) -> dict[str, Any]:
    with TemporaryDirectory(dir=fleet.folder) as state:
        if model.companion:
            with writing(Settings(state=Path(state), window_days=WINDOW_DAYS)) as store:
                store_model(store, model)
        ingest_undisturbed(fleet, traffic, Path(state))
        return _lists(fleet, "--state", state)


def _exported(fleet: Fleet, what: str, *place: object) -> list[Any]:
    fleet.run("export", what, path := fleet.folder / "export.jsonl", *place)
    return list(map(json.loads, path.read_text().splitlines()))


def _edges(fleet: Fleet, *place: object) -> Edges:
    return {(e["source"], e["target"], e["relation"]): e["count"] for e in _exported(fleet, "edges", *place)}


def _lists(fleet: Fleet, *place: object) -> dict[str, Any]:
    return {one["item_id"]: one for one in _exported(fleet, "lists", *place)}


def _entries(lists: dict[str, Any]) -> dict[str, list[str]]:
    return {item: [entry["item_id"] for entry in one["complements"]] for item, one in lists.items()}


def _same(what: str, found: dict[Any, Any], expected: dict[Any, Any]) -> None:
    if wrong := [key for key in found.keys() | expected.keys() if found.get(key) != expected.get(key)]:
        examples = "; ".join(f"{key} is {found.get(key)}, not {expected.get(key)}" for key in wrong[:3])
        raise Broken(f"{len(wrong):,} of {len(expected):,} {what} differ: {examples}")
