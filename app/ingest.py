"""`ingest`: files go to an intake, and the user learns what became of every record."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from tqdm import tqdm

from pcompanion.backends import Backend
from pcompanion.core.arrays import where
from pcompanion.core.errors import PCompanionError, UsageError
from pcompanion.core.redaction import redact_emails
from pcompanion.formats.files import headings_in, reading_of
from pcompanion.formats.kinds import EVENTS, PRODUCTS, Kind
from pcompanion.formats.opening import can_be_read_twice
from pcompanion.formats.options import Options
from pcompanion.formats.recognition import check_columns
from pcompanion.streams.intake import FileIntake, deliver
from pcompanion.tally import Tally, counted


@dataclass(frozen=True)
class Files:
    catalogs: Sequence[str]
    events: Sequence[str]
    options: Options = field(default_factory=Options)

    def __iter__(self) -> Iterator[tuple[str, Kind]]:
        return iter([*((path, PRODUCTS) for path in self.catalogs), *((path, EVENTS) for path in self.events)])

    def check(self) -> None:
        """A misspelt name should not leave the job half done."""
        paths = [path for path, _ in self]
        if not paths:
            raise UsageError("Give at least one --catalog FILE or --events FILE.")
        if paths.count("-") > 1:
            raise UsageError("Standard input (-) can be read only once.")
        for path in paths:
            if path != "-" and not Path(path).exists():
                raise PCompanionError(f"Cannot read {path}: there is no such file.")
        fields = {name for _, kind in self for layout in kind.layouts for name in layout.headings}
        if unknown := [name for name, _ in self.options.columns if name not in fields]:
            usual = dict.fromkeys(name for _, kind in self for name in kind.lenient.headings)
            raise UsageError(f"--column {unknown[0]} is no field. The fields are {', '.join(usual)}.")
        if self.options.columns and all(map(can_be_read_twice, paths)):
            check_columns(
                self.options, [headings_in(path, reading_of(path, kind, self.options)) for path, kind in self]
            )

    def unused_column(self, tallies: Sequence[Tally]) -> list[str]:
        """As a failure, if there is one. Standard input shows its columns only when it is read."""
        try:
            check_columns(self.options, [tally.reading.headings for tally in tallies])
        except UsageError as error:
            return [str(error)]
        return []


@dataclass
class Loaded:
    report: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    rejects_place: str | None = None  # if there were any


def ingest(backend: Backend, files: Files, is_full_catalog: bool) -> None:
    loaded = load(backend.intake, files, is_full_catalog)
    report = loaded.report + ([f"The rejected records are in {loaded.rejects_place}."] if loaded.rejects_place else [])
    with suppress(BrokenPipeError):  # it must not hide a failure
        print(*report, sep="\n", end="\n" if report else "", flush=True)
    if loaded.failures:
        raise PCompanionError("\n".join(loaded.failures))


def load(
    open_intake: Callable[[], AbstractContextManager[FileIntake]], files: Files, is_full_catalog: bool = False
) -> Loaded:
    if is_full_catalog and not files.catalogs:
        raise UsageError("--full-catalog needs a --catalog FILE.")
    files.check()
    loaded = Loaded()
    with open_intake() as intake:
        if is_full_catalog:
            intake.catalog(exact=True)  # before anything is published, for which it would have to wait too
        feeds = [_ingest_file(path, PRODUCTS, files.options, intake) for path in files.catalogs]
        _report(feeds, intake, loaded)
        if is_full_catalog:
            _delete_the_rest(feeds, intake, loaded)
        logs = [_ingest_file(path, EVENTS, files.options, intake) for path in files.events]
        _report(logs, intake, loaded)
    loaded.failures += files.unused_column(feeds + logs)
    return loaded


def _ingest_file(path: str, kind: Kind, options: Options, intake: FileIntake) -> Tally:
    tally = Tally(path, kind, options)
    layout = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"
    with tqdm(desc=path, total=1.0, bar_format=layout, leave=False, disable=None) as bar:
        tally.reading.progress = lambda done: bar.update(done - bar.n)
        for checked in tally.read():
            tally.add_delivery(deliver(checked, intake))
            bar.set_postfix_str(f"{tally.accepted:,} records")
    return tally


def _report(tallies: list[Tally], intake: FileIntake, loaded: Loaded) -> None:
    for tally in tallies:
        if tally.accepted or not tally.refusal:
            loaded.report += tally.report()
            if tally.item_events:  # it quotes item ids, which a swapped column may have filled with addresses
                loaded.report += map(redact_emails, tally.matches(intake.catalog()))
        if failure := tally.failure():
            loaded.failures.append(failure)
        if tally.causes:
            loaded.rejects_place = intake.rejects_place


def _find_unidentified_reject(feed: Tally) -> str | None:
    """Describes a reject whose `item_id` is absent or invalid, if there is one."""
    invalid_ids = (
        f"{cause} ({origin})." for cause, origin in feed.first_places.items() if cause.startswith("item_id ")
    )
    return feed.nameless_reject or next(invalid_ids, None)


def _delete_the_rest(feeds: list[Tally], intake: FileIntake, loaded: Loaded) -> None:
    """A product whose record was rejected stays. If it cannot be told which that is, all do."""
    if doubt := next(filter(None, (feed.failure() or _find_unidentified_reject(feed) for feed in feeds)), None):
        loaded.failures.append(f"--full-catalog deleted nothing, since part of the catalog was not read: {doubt}")
        return
    catalog = intake.catalog()
    # A record of which only some fields were rejected has been applied, with its list of variants.
    refused = {item_id for feed in feeds for item_id in feed.rejected_ids if item_id not in feed.groups}
    kept = refused.union(*(feed.groups for feed in feeds), *(filter(None, feed.groups.values()) for feed in feeds))
    before = where(catalog.exists.values)
    gone = [
        record.item_id
        for record in catalog.records.values()
        if not record.deleted and record.item_id not in kept and record.group_id not in refused
    ]
    made_of_orders = catalog.matcher.uncatalogued.intersection(catalog.items.names[number] for number in before)
    if item_ids := sorted(made_of_orders.union(gone) - kept):
        intake.add_products([{"item_id": item_id, "deleted": True} for item_id in item_ids])
    deleted = int((~intake.catalog().exists.values[before]).sum())
    loaded.report.append(f"Deleted {counted(deleted, 'product')} that the catalog no longer has.")
