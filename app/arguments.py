"""The command line's grammar and help. Settings' flags come from their one definition."""

import argparse
import re
from functools import partial
from importlib.metadata import version
from pathlib import Path
from textwrap import dedent, indent
from typing import Any, NoReturn

from pcompanion.core.settings import KEYS, REMEMBERED, STORED, Settings, flag
from pcompanion.formats.options import CATALOG_FORMATS, EVENT_FORMATS

COMMANDS = {
    "demo": (
        "generate a small shop, stream it, train, add a new product and show the lists",
        """
        pcompanion demo --serve
        pcompanion demo --state shop    # keeps the shop, to try the other commands on
        """,
    ),
    "ingest": (
        "apply files of products and events and bring every list up to date; with --kafka, publish them",
        """
        pcompanion ingest --state shop --catalog products_export.csv --events orders_export.csv
        pcompanion ingest --events orders.xlsx --column item_id=Artikel --dry-run
        cat clicks.jsonl | pcompanion ingest --kafka localhost:9092 --events -
        """,
    ),
    "train": (
        "train on what is stored, and put the result in service if it wins on held-out purchases",
        """
        pcompanion train --state shop --seed 7
        pcompanion train --state shop --tune 30 --device cuda
        """,
    ),
    "models": (
        "list the kept models with their figures, or put an earlier one back in service",
        """
        pcompanion models --state shop
        pcompanion models --rollback --kafka localhost:9092
        """,
    ),
    "evaluate": (
        "split a shop's files by time, and compare the product with its parts and with baselines",
        "pcompanion evaluate --catalog products.csv --events orders.csv --html report.html",
    ),
    "recommend": (
        "print one item's list, or a cart's",
        """
        pcompanion recommend racket-1 --state shop
        pcompanion recommend racket-1 balls-7 --json --kafka localhost:9092
        """,
    ),
    "export": (
        "write all lists or all counts to a .jsonl, .csv or .parquet file",
        """
        pcompanion export lists lists.jsonl --state shop
        pcompanion export edges edges.parquet --kafka localhost:9092
        """,
    ),
    "serve": (
        "run the pipeline, periodic fine-tuning and HTTP until stopped; with --kafka, as a worker",
        """
        pcompanion serve --state shop --port 8080
        pcompanion serve --kafka localhost:9092 --state worker
        """,
    ),
    "status": (
        "print each stage's lag, the clock, sizes, the model in service, and rejects by cause",
        """
        pcompanion status --state shop
        pcompanion status --kafka localhost:9092 --json
        """,
    ),
    "backup": (
        "copy the state, even while it is being written, into a new state folder",
        """
        pcompanion backup shop-monday --state shop
        pcompanion backup shop-monday --kafka localhost:9092
        """,
    ),
    "tail": (
        "print lists as they change, one JSON object a line",
        """
        pcompanion tail --state shop
        pcompanion tail --kafka localhost:9092
        """,
    ),
}
FIRST_STEPS = """
    pcompanion demo
    pcompanion ingest --state shop --catalog products.csv --events clicks.csv
    pcompanion train --state shop
    pcompanion recommend racket-1 --state shop
"""
TRIALS = 15
PLACEHOLDERS = {
    "previous_inputs": "CLICKS,CATALOG",
    "state": "DIR",
    "hash_key_file": "FILE",
    "kafka": "HOST:PORT",
    "kafka_properties": "KEY=VALUE",
} | dict.fromkeys(KEYS, "KEY")
PLACES = {"config", "state", "kafka", "kafka_properties", "topic_prefix", "clicks_topic", "catalog_topic"}
SETTINGS_IN_HELP = {
    "demo": {"state", "port"},
    "ingest": {*PLACES, *STORED, *REMEMBERED, "hash_key_file", "max_unknown_items"},
    "train": {*PLACES, *REMEMBERED, "device"},
    "evaluate": {
        "config",
        "window_days",
        "max_viewed",
        "max_bought",
        "max_unknown_items",
        "list_types",
        "type_threshold",
        "new_share",
        "device",
    },
    "serve": {*PLACES, *Settings.model_fields},
}


class _DiscreetParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """argparse repeats what it does not understand, which after a misspelt flag may be a password."""
        super().error(re.sub(r"(?s)(\b[a-z]+\.[\w.-]+\s*=|\b(?:sasl|ssl)\.[\w.-]+).*", r"\1…", message))


def make_parser() -> argparse.ArgumentParser:
    parser = _DiscreetParser(
        prog="pcompanion",
        description="Tells a shop what goes with each product, and keeps the answer fresh.",
        epilog=_examples(FIRST_STEPS),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"pcompanion {version('pcompanion')}")
    _add_settings(parser, {"state", "kafka"}, "earlier_properties")  # they may also come before the command
    choices = parser.add_subparsers(dest="command", required=True, title="commands", metavar="COMMAND")
    commands = {
        name: choices.add_parser(
            name,
            help=summary,
            description=f"{summary[0].upper()}{summary[1:]}.",
            epilog=_examples(examples),
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        for name, (summary, examples) in COMMANDS.items()
    }
    _add_files(commands["ingest"])
    _add_files(commands["evaluate"])
    commands["ingest"].add_argument(
        "--full-catalog", action="store_true", help="delete every product that the --catalog files lack"
    )
    commands["ingest"].add_argument(
        "--dry-run", action="store_true", help="show the first records as they are understood, and store nothing"
    )
    for command in (commands["train"], commands["evaluate"]):
        seeds = partial(_whole_number, 0, 2**63 - 1)
        command.add_argument("--seed", type=seeds, default=0, metavar="N", help="seed of the training (default: 0)")
    commands["train"].add_argument(
        "--tune",
        type=partial(_whole_number, 1, 1000),
        nargs="?",
        const=TRIALS,
        default=0,
        metavar="TRIALS",
        help=f"first search for better settings of the model, in {TRIALS} trials unless said",
    )
    commands["models"].add_argument(
        "--rollback", nargs="?", const="", metavar="MODEL", help="by default, to the parent of the model in service"
    )
    commands["demo"].add_argument("--serve", action="store_true", help="then open the console, with live traffic")
    commands["evaluate"].add_argument("--html", type=Path, metavar="FILE", help="also write a report with plots")
    commands["recommend"].add_argument("items", nargs="+", metavar="ITEM", help="an item's id; several make a cart")
    for name in ("recommend", "status", "models", "evaluate"):
        commands[name].add_argument("--json", action="store_true", help="print JSON")
    commands["export"].add_argument("what", choices=["lists", "edges"])
    commands["export"].add_argument("out", type=Path, metavar="OUT", help="the file to write")
    commands["backup"].add_argument("out", type=Path, metavar="OUT", help="the folder to make")
    commands["backup"].add_argument(
        "--salvage", action="store_true", help="copy a damaged state as of the last commit before the damage"
    )
    for name, command in commands.items():
        _add_settings(command, SETTINGS_IN_HELP.get(name, PLACES), "kafka_properties")
    return parser


def _add_files(parser: argparse.ArgumentParser) -> None:
    for name, records in (("--catalog", "products"), ("--events", "events or orders")):
        described = (
            f"{records} as CSV, xlsx, JSON, XML or Parquet, gzipped or not; - is standard input; may be repeated"
        )
        parser.add_argument(name, action="extend", nargs="+", default=[], metavar="FILE", help=described)
    group = parser.add_argument_group("reading", "Needed only where a file does not say it itself.")
    repeated: dict[str, Any] = {"action": "append", "default": []}
    formats = f"for catalogs, {', '.join(CATALOG_FORMATS)}; for events, {', '.join(EVENT_FORMATS)}"
    group.add_argument("--format", metavar="NAME", help=formats, **repeated)
    group.add_argument("--column", metavar="FIELD=HEADING", help="such as item_id=Artikel; may be repeated", **repeated)
    group.add_argument("--encoding", metavar="NAME", help="of text files, such as windows-1252 (default: utf-8)")
    group.add_argument("--date-order", metavar="ORDER", help="dmy, mdy or ymd, for dates such as 01/02/2026")


def _add_settings(parser: argparse.ArgumentParser, shown: set[str], properties_dest: str) -> None:
    """Every command takes every setting, but its help shows only those that matter to it.

    Properties before the command need a place of their own, or argparse would replace them with those after it.
    """
    group = parser.add_argument_group(
        "settings", "Each is also a variable, such as PCOMPANION_WINDOW_DAYS, and a key of the --config file."
    )
    options = {"config": ("FILE", "a TOML file of settings")}
    for name, field in Settings.model_fields.items():
        default = "" if field.default is None or field.default_factory else f" (default: {field.default})"
        placeholder = PLACEHOLDERS.get(name, "N" if field.annotation in (int, float) else "NAME")
        options[name] = placeholder, f"{field.description}{default}"
    repeated: dict[str, Any] = {"action": "append", "type": _property, "dest": properties_dest}
    for name, (placeholder, described) in options.items():
        group.add_argument(
            flag(name),
            default=argparse.SUPPRESS,
            metavar=placeholder,
            help=described if name in shown else argparse.SUPPRESS,
            **(repeated if name == "kafka_properties" else {}),
        )


def _property(text: str) -> str:
    if "=" not in text:
        raise argparse.ArgumentTypeError("must be KEY=VALUE, in one word")
    return text


def _whole_number(least: int, most: int, text: str) -> int:
    if not text.isdecimal() or not least <= int(text) <= most:
        raise argparse.ArgumentTypeError(f"must be a whole number from {least} to {most:,}")
    return int(text)


def _examples(lines: str) -> str:
    return "examples:\n" + indent(dedent(lines).strip(), "  ")
