"""Results for people to read in a terminal."""

from collections.abc import Sequence

from pcompanion.core.lists import Cart, ProductList
from pcompanion.model.card import UNTRAINED, Card
from pcompanion.streams.status import Status


def list_table(shown: ProductList | Cart) -> str:
    subject = shown.item_id if isinstance(shown, ProductList) else " + ".join(shown.item_ids)
    rows = [
        (_plain(entry.item_id), _plain(entry.type), f"{entry.score:.3g}", entry.reason) for entry in shown.complements
    ]
    lines = [f"{rank:>3}  {line}" for rank, line in enumerate(aligned(rows), 1)]
    heading = f"{_plain(subject)}  (model {shown.model}, as of {shown.as_of})"
    return "\n".join(
        [heading, *(lines or ["     All other products are out of stock, of a covered type, or blocked."])]
    )


def _plain(text: str) -> str:
    """Control characters in an id would be commands to the terminal."""
    return text if text.isprintable() else ascii(text)


def status_text(status: Status) -> str:
    def known(value: int | None) -> str:
        return "not known yet" if value is None else f"{value:,}"

    facts = [
        ("place", status.place),
        (
            "running",
            f"{status.running} worker(s)" if status.partitions else "a writer" if status.running else "nothing",
        ),
        ("clock", f"{status.clock or 'no events yet'}, with a window of {status.window_days:,} days"),
        ("model", status.model or "not known yet"),
        ("products", known(status.products) + (f", {status.in_stock:,} in stock" if status.in_stock else "")),
        ("pairs", known(status.pairs)),
        ("on disk", _megabytes(status.state_bytes)),
    ]
    lags = [
        (
            lag.stage,
            f"{lag.waiting:,} {lag.unit}" if lag.waiting else "nothing",
            f"{lag.seconds} s" if lag.seconds else "",
        )
        for lag in status.lags
    ]
    partitions = [
        (str(one.partition), _plain(one.worker or "-"), one.state, _megabytes(one.worker_bytes))
        for one in status.partitions
    ]
    rejects = [(f"{count:,}", _plain(cause)) for cause, count in status.rejects.items()] or [("0", "-")]
    refusals = [(f"{count:,}", str(code)) for code, count in status.refused_requests.items()] or [("0", "-")]
    events = [
        (f"{status.skipped:,}", "skipped: of other kinds"),
        (f"{status.expired:,}", "expired: outside the window"),
        (f"{status.unknown_items:,}", "accepted, for unknown items"),
    ]
    tables: list[Sequence[tuple[str, ...]]] = [
        facts,
        [("stage", "waiting", "for" if any(lag.seconds for lag in status.lags) else ""), *lags],
        [("partition", "worker", "state", "worker's disk"), *partitions],
        [("events", "outcome"), *events],
        [("refused requests", "HTTP status"), *refusals],
        [("rejects", "cause"), *rejects],
    ]
    return "\n\n".join("\n".join(aligned(rows)) for rows in tables if len(rows) > 1)


def models_table(cards: Sequence[Card]) -> str:
    """The first is in service."""
    heading = ("", "model", "made as", "baskets", "held out", "score", "parent's", "parent")
    rows = [
        (
            "*" if card is cards[0] else "",
            card.name,
            "counts" if card.name == UNTRAINED else card.kind,
            f"{card.baskets:,}",
            f"{card.verdict.baskets:,}",
            f"{card.verdict.score:.5f}",
            f"{card.verdict.parent_score:.5f}",
            card.parent or "",
        )
        for card in cards
    ]
    return "\n".join(aligned([heading, *rows])) if rows else "No model has been trained. Lists come from the counts."


def _megabytes(size: int) -> str:
    return f"{size / 1e6:,.1f} MB"


def aligned(rows: Sequence[tuple[str, ...]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths, strict=False)).rstrip() for row in rows]
