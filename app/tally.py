"""What became of one file's records, and the words for it."""

from collections import Counter
from collections.abc import Generator, Iterable
from itertools import islice
from typing import Any

import polars as pl

from pcompanion.core.catalog import Catalog
from pcompanion.core.checks import NOT_UTF8
from pcompanion.core.days import UNDATED_DAY
from pcompanion.core.errors import PCompanionError
from pcompanion.core.events import MICROSECONDS_A_DAY
from pcompanion.core.rejects import Checked, FieldReject, Reject
from pcompanion.formats.files import read_file, reading_of
from pcompanion.formats.kinds import PRODUCTS, Kind
from pcompanion.formats.options import Options
from pcompanion.streams.admission import Delivery, Outcome

EXAMPLES = 3
MOST_ITEMS = 1_000_000  # whose events are counted, so that made-up ids cannot fill the memory
GUESSED = {"order-lines", "product-table"}  # formats whose columns the user should see


class Tally:
    def __init__(self, path: str, kind: Kind, options: Options) -> None:
        self._path, self.reading = path, reading_of(path, kind, options)
        self.accepted = self.skipped = self.undated = self.whole_refunds = 0
        self.expired_count = 0  # these two are among `accepted`
        self.unknown_item_count = 0
        self.refusal: str | None = None  # why the file could not be read, or not to its end
        self.formats: set[str] = set()
        self.left_out, self.causes = Counter[str](), Counter[str]()
        self.first_places: dict[str, str] = {}
        self.item_events: list[pl.DataFrame] = []  # item_id and count, in parts
        self.groups: dict[str, str | None] = {}  # of each item of a catalog
        self.deleted: set[str] = set()
        self.rejected_ids: set[str] = set()
        self.nameless_reject: str | None = None

    def read(self) -> Generator[Checked[Any]]:
        """A file that cannot be read should not keep the others out."""
        try:
            for checked in read_file(self._path, self.reading):
                self._add(checked)
                yield checked
        except PCompanionError as error:
            self.refusal = str(error)

    def add_delivery(self, delivery: Delivery) -> None:
        """Take the result of delivering the batch that `read` yielded last."""
        self.accepted -= delivery.count_records(Outcome.OVER_LIMIT)
        self.expired_count += delivery.count_records(Outcome.EXPIRED)
        self.unknown_item_count += delivery.count_records(Outcome.UNKNOWN_ITEM)
        self._add_rejects(delivery.rejects)

    def report(self) -> list[str]:
        live = {item_id: group_id for item_id, group_id in self.groups.items() if item_id not in self.deleted}
        variants, products = sum(map(bool, live.values())), len({group_id or one for one, group_id in live.items()})
        record_count = products if self.reading.kind is PRODUCTS else self.accepted - self.expired_count
        counts = [counted(record_count, self.reading.kind.noun)]
        counts += [f"{self.whole_refunds:,} of them refunds of whole orders"] if self.whole_refunds else []
        counts += [counted(variants, "variant")] if variants else []
        counts += [f"{len(self.deleted):,} deleted"] if self.deleted else []
        counts += [f"{self.expired_count:,} expired (outside the window)"] if self.expired_count else []
        counts += [f"{self.skipped:,} of other kinds skipped"] if self.skipped else []
        counts += [f"{self.causes.total():,} rejected"] if self.causes else []
        formats = f" (format: {', '.join(sorted(self.formats))})" if self.formats else ""
        lines = [f"{self.reading.file}: {', '.join(counts)}{formats}"]
        if self.formats & GUESSED:
            lines.append("  columns: " + ", ".join(f"{name}={one}" for name, one in self.reading.headings.items()))
        if self.reading.unread_sheets:
            lines.append(f"  sheets with other columns, not read: {_quoted(self.reading.unread_sheets)}")
        if self.undated:
            lines.append(
                f"  {counted(self.undated, 'event')} without a time, dated 1 January 1970. "
                "They count as the window's oldest day, and are the first to expire."
            )
        if self.unknown_item_count:
            lines.append(f"  {counted(self.unknown_item_count, 'event')} for unknown items, accepted all the same")
        if self.left_out:
            names = ", ".join(f"{name} ({count:,})" for name, count in self.left_out.most_common(2 * EXAMPLES))
            lines.append(f"  left out {counted(self.left_out.total(), 'line')}: {names}")
        return lines + [
            f"  {n:>7,}  {cause} (first: {self.first_places[cause]})" for cause, n in self.causes.most_common()
        ]

    def matches(self, catalog: Catalog) -> list[str]:
        """Whether the events' items are the catalog's. A deleted product is one, too."""
        given = (
            item_id
            for item_id, record in catalog.records.items()
            if record.is_described or not catalog.matcher.sightings
        )
        if not (examples := list(islice(given, EXAMPLES))):
            made = int(catalog.exists.values.sum())
            return [f"  no catalog was given, so the events' own names make one, of {counted(made, 'product')}"] * bool(
                made
            )
        by_item = self._events_by_item()
        lacking = Counter({item_id: n for item_id, n in by_item.iter_rows() if not catalog.has(item_id)})
        total, missed = int(by_item["count"].sum()), lacking.total()
        found = f"  {total - missed:,} of {total:,} ({1 - missed / total:.0%}) name a product of the catalog"
        if 2 * missed <= total:
            return [found] * bool(missed or self.formats != {"events"})
        strangers = (item_id for item_id, _ in sorted(lacking.items(), key=lambda one: (-one[1], one[0]))[:EXAMPLES])
        return [
            found,
            f"  Warning: most events name items that the catalog lacks. The events have {_quoted(strangers)}; "
            f"the catalog has {_quoted(examples)}. Check that both use the same ids.",
        ]

    def failure(self) -> str | None:
        if self.reading.headings and sum(n for cause, n in self.causes.items() if cause.endswith(NOT_UTF8)) > 1:
            return f"{self.reading.file} {NOT_UTF8}. Only part of it was read."
        if self.refusal or self.accepted:
            return self.refusal
        if self.causes:
            cause = self.causes.most_common(1)[0][0]
            why = f"{cause} ({self.first_places[cause]})"
        elif self.skipped or self.left_out:
            why = (
                "its records are of other kinds"
                if self.reading.kind is PRODUCTS
                else "no event is a view, cart, purchase or refund of a product"
            )
        else:
            why = "it holds no records"
        return f"{self.reading.file} has no usable {self.reading.kind.noun}: {why}."

    def _add(self, checked: Checked[Any]) -> None:
        self.accepted += checked.accepted_count
        self.skipped += checked.skipped
        self.formats |= checked.formats
        self.left_out += checked.left_out
        self._add_rejects(checked.rejects)
        if self.reading.kind is PRODUCTS:
            self._add_products(checked)
        else:
            self._add_events(checked.records[: checked.accepted_count])

    def _add_rejects(self, rejects: list[Reject]) -> None:
        for reject in rejects:
            self.causes[reject.cause] += 1
            self.first_places.setdefault(reject.cause, reject.origin)

    def _add_events(self, events: pl.DataFrame) -> None:
        self.undated += int((events["timestamp"].dt.epoch("us") == UNDATED_DAY * MICROSECONDS_A_DAY).sum())
        self.whole_refunds += events["item_id"].null_count()
        if len(item_ids := events["item_id"].drop_nulls()) and (
            not self.item_events or len(self.item_events[0]) < MOST_ITEMS
        ):
            self.item_events.append(item_ids.value_counts().with_columns(pl.col("count").cast(pl.Int64)))
            if sum(map(len, self.item_events)) > 2 * MOST_ITEMS:
                self.item_events = [self._events_by_item()]

    def _events_by_item(self) -> pl.DataFrame:
        return pl.concat(self.item_events).group_by("item_id").sum()

    def _add_products(self, checked: Checked[Any]) -> None:
        for update in checked.records:
            self.groups[update["item_id"]] = update.get("group_id", self.groups.get(update["item_id"]))
            (self.deleted.add if update.get("deleted") else self.deleted.discard)(update["item_id"])
        for reject in checked.rejects:
            if isinstance(reject, FieldReject):  # its record is among the updates or the other rejects
                continue
            if (item_id := str(reject.record.get("item_id", "…"))).endswith("…"):  # or cut short
                self.nameless_reject = self.nameless_reject or f"{reject.cause} ({reject.origin})."
            else:
                self.rejected_ids.add(item_id)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _quoted(names: Iterable[str]) -> str:
    return ", ".join(repr(name[:80]) for name in names)
