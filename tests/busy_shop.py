"""A shop whose ingest has many commits, expiries and a compaction, and checks of its state by the command line."""

import io
import random
from contextlib import redirect_stderr, redirect_stdout

import polars as pl
from programs import json_lines, read_json_lines
from reference import expected_counts
from shops import DAY, NOON, edge_counts, event

from pcompanion.cli import main
from pcompanion.core.errors import PCompanionError
from pcompanion.core.settings import Settings
from pcompanion.streams.state.store import reading

WINDOW, DAYS, PRODUCTS, SESSIONS_A_DAY = 3, 8, 300, 150
GROUPS = {"p1": "p0", "p2": "p0"}


def command(*arguments, status=0):
    """Runs a command line in this process, which saves its start. Returns all that it printed."""
    with redirect_stdout(io.StringIO()) as printed, redirect_stderr(printed):
        found = main(list(map(str, arguments)))
    assert found == status, printed.getvalue()
    return printed.getvalue()


def holds_state(folder):
    try:
        with reading(Settings(state=folder)):
            return True
    except PCompanionError as error:
        assert "There is no state" in str(error)
        return False


def exported_edges(state):
    command("export", "edges", out := state.with_name("edges.parquet"), "--state", state)
    return edge_counts([pl.read_parquet(out)])


def exported_lists(state):
    """Without scores, which date from a list's last change."""
    command("export", "lists", out := state.with_name("lists.jsonl"), "--state", state)
    return {
        one["item_id"]: [(entry["item_id"], entry["reason"]) for entry in one["complements"]]
        for one in read_json_lines(out)
    }


def sales(day):
    chance, events = random.Random(day), []
    for number in range(SESSIONS_A_DAY):
        for second in range(6):
            item, kind = f"p{int(PRODUCTS * chance.random() ** 2)}", chance.choice(["view", "purchase"])
            events.append(event(kind, item, f"{day} {number}", NOON + day * DAY + second, order_id=f"{day} {number}"))
    return [*events, event("refund", None, None, NOON + day * DAY, order_id=f"{day - 1} 0")]


class BusyShop:
    def __init__(self, folder):
        self.days = [sales(day) for day in range(DAYS)]
        self.catalog = [
            {"item_id": f"p{n}", "title": f"w{n % 17} w{n % 23}", "type": f"t{n % 9}", "group_id": GROUPS.get(f"p{n}")}
            for n in range(PRODUCTS)
        ]
        files = [json_lines(folder / f"day-{day}.jsonl", events) for day, events in enumerate(self.days)]
        catalog = json_lines(folder / "catalog.jsonl", self.catalog)
        self.ingest = ["ingest", "--window-days", WINDOW, "--catalog", catalog, "--events", *files, "--state"]
        # A day's events are one commit, so a state can only hold the counts of so many days.
        self.edges_by_days = [{}] + [
            expected_counts([one for day in self.days[:days] for one in day], WINDOW, groups=GROUPS)
            for days in range(1, DAYS + 1)
        ]
        self.undisturbed = folder / "undisturbed"
        command(*self.ingest, self.undisturbed)
        self.lists = exported_lists(self.undisturbed)

    def days_in(self, state):
        edges = exported_edges(state)
        assert edges in self.edges_by_days
        return self.edges_by_days.index(edges)

    def assert_ingest_mends(self, state):
        command(*self.ingest, state)
        assert self.days_in(state) == DAYS
        assert exported_lists(state) == self.lists
