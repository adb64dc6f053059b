"""The `pcompanion` program. Results go to standard output; progress, logs and errors to standard error."""

import gc
import io
import logging
import os
import sys
from argparse import Namespace
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from confluent_kafka import KafkaException

from pcompanion.arguments import make_parser
from pcompanion.backends import Backend, backend_for
from pcompanion.core.errors import PCompanionError, UnknownItem, UsageError
from pcompanion.core.lists import Cart, ProductList, change_text, decode_list
from pcompanion.core.settings import REMEMBERED, Settings, load_settings
from pcompanion.display import list_table, models_table, status_text
from pcompanion.formats.options import checked_options
from pcompanion.logs import log_as_json, start_logging
from pcompanion.streams.state.backup import salvage_state

if TYPE_CHECKING:
    from pcompanion.ingest import Files

log = logging.getLogger(__name__)


def main(arguments: Sequence[str] | None = None) -> int:
    # NumPy's threads would spin after every small product, on cores that the stream needs.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(100_000)  # by default each batch of records sets off dozens of collections
    options = make_parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a product's name must not fail a command in a narrow locale
        sys.stdout.reconfigure(errors="backslashreplace")
    start_logging(with_times=options.command == "serve")
    complain: Callable[[str], None] = _print_error

    def fail(message: str, status: int = 1) -> int:
        complain(message)
        return status

    try:
        settings = _settings(options)
        if settings.log_format == "json":
            log_as_json()
            complain = partial(log.error, "%s")
        _run(options, settings)
        sys.stdout.flush()
    except BrokenPipeError:  # as in `pcompanion tail | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        return 0 if options.command == "tail" else fail("Interrupted. It is safe to run the command again.")
    except UsageError as error:
        return fail(str(error), status=2)
    except (PCompanionError, OSError) as error:
        return fail(str(error))
    except KafkaException as error:
        return fail(f"Kafka: {error.args[0].str()}")
    return 0


def _print_error(message: str) -> None:
    print(f"pcompanion: {message}", file=sys.stderr)


def _settings(options: Namespace) -> Settings:
    flags = {name: value for name, value in vars(options).items() if name in Settings.model_fields}
    if earlier := getattr(options, "earlier_properties", None):
        flags["kafka_properties"] = earlier + flags.get("kafka_properties", [])
    return load_settings(flags, getattr(options, "config", None))


def _run(options: Namespace, settings: Settings) -> None:
    match options.command:
        case "demo":
            from pcompanion.demo.story import demo

            demo(settings, options.serve)
        case "ingest" if options.dry_run:
            from pcompanion.preview import preview

            preview(_files(options))
        case "ingest" if not (options.catalog or options.events) and vars(options).keys() & REMEMBERED:
            with backend_for(settings).intake():  # which stores the list settings, and has the lists made anew
                pass
        case "ingest":
            from pcompanion.ingest import ingest

            ingest(backend_for(settings), _files(options), options.full_catalog)
        case "train":
            backend = backend_for(settings)
            log.info("Training, which takes from seconds to minutes.")
            print(backend.train(options.seed, options.tune))
        case "models":
            _models(backend_for(settings), options.rollback, options.json)
        case "evaluate":
            from pcompanion import evaluate

            evaluate.run(settings, _files(options), options.seed, options.json, options.html)
        case "recommend":
            _recommend(backend_for(settings), options.items, options.json)
        case "export":
            _export(backend_for(settings), options.what, options.out)
        case "serve":
            from pcompanion.serving import serve

            serve(backend_for(settings))
        case "status":
            status = backend_for(settings).status()
            print(msgspec.json.encode(status).decode() if options.json else status_text(status))
        case "backup" if options.salvage:
            salvage_state(settings, options.out)
        case "backup":
            backend_for(settings).back_up(options.out)
            log.info("Wrote the state folder %s.", options.out)
        case "tail":
            _tail(backend_for(settings))


def _files(options: Namespace) -> Files:
    from pcompanion.ingest import Files

    how = checked_options(options.format, options.column, options.encoding, options.date_order)
    return Files(options.catalog, options.events, how)


def _recommend(backend: Backend, item_ids: list[str], as_json: bool) -> None:
    length = backend.settings.list_length if "list_length" in backend.settings.model_fields_set else None
    shown = backend.rank_cart(item_ids, length) if len(item_ids) > 1 else _read_list(backend, item_ids[0], length)
    print(msgspec.json.encode(shown).decode() if as_json else list_table(shown), flush=True)
    if isinstance(shown, Cart) and shown.unknown:
        raise UnknownItem(*shown.unknown)


def _read_list(backend: Backend, item_id: str, length: int | None) -> ProductList:
    if (text := backend.find_list(item_id)) is None:
        raise UnknownItem(item_id)
    stored = decode_list(text)
    if length and len(stored.complements) < length:
        log.warning(
            "The stored lists give only %d of %d. Give --list-length to `ingest` or `serve`, which make them.",
            len(stored.complements),
            length,
        )
    return msgspec.structs.replace(stored, complements=stored.complements[:length])


def _models(backend: Backend, rollback: str | None, as_json: bool) -> None:
    from pcompanion.replies import model_records

    if rollback is not None:
        log.info("The model %s is in service.", backend.roll_back(rollback or None))
    cards = backend.cards()[::-1]
    print(msgspec.json.encode(model_records(cards)).decode() if as_json else models_table(cards))


def _export(backend: Backend, what: str, out: Path) -> None:
    from tqdm import tqdm

    from pcompanion.formats.writers import write_edges, write_lists

    if what == "lists":
        written = write_lists(tqdm(backend.lists(), "Lists", unit="list", leave=False, disable=None), out)
    else:
        written = write_edges(tqdm(backend.edges(), "Edges", unit="block", leave=False, disable=None), out)
    log.info("Wrote %s %s to %s.", f"{written:,}", what, out)


def _tail(backend: Backend) -> None:
    for product_id, text in backend.follow():
        print(change_text(product_id, text).decode(), flush=True)
