"""`ingest --dry-run`: the first records of each file as they are understood. Nothing is stored."""

from contextlib import closing

import msgspec

from pcompanion.core.errors import PCompanionError
from pcompanion.formats.event_payloads import event_payloads
from pcompanion.formats.kinds import PRODUCTS
from pcompanion.ingest import Files
from pcompanion.tally import Tally

SHOWN = 10


def preview(files: Files) -> None:
    files.check()
    tallies = [Tally(path, kind, files.options) for path, kind in files]
    for tally in tallies:
        shown: list[bytes] = []
        with closing(tally.read()) as batches:
            for checked in batches:
                first, is_catalog = checked.records[:SHOWN], tally.reading.kind is PRODUCTS
                if shown := list(map(msgspec.json.encode, first)) if is_catalog else event_payloads(first):
                    break
        if shown or not tally.refusal:
            print(*tally.report(), *(f"  {record.decode()}" for record in shown), sep="\n")
    print("This was a dry run, and the counts may be of each file's start alone. Nothing was stored or deleted.")
    if failures := [*filter(None, map(Tally.failure, tallies)), *files.unused_column(tallies)]:
        raise PCompanionError("\n".join(failures))
