"""The docs' links lead somewhere, and their commands are the program's."""

import re
import shlex
from pathlib import Path

import pytest
from programs import run

from pcompanion.arguments import COMMANDS, make_parser

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
each_page = pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: page.name)


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def commands_in(text):
    lines = re.findall(r"(?m)^ {4,}(?:.*\| )?pcompanion (.*?) ?&?$", text.replace("\\\n", ""))
    return [shlex.split(line, comments=True) for line in lines]


@each_page
def test_links_and_named_files_exist(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text := page.read_text()):
        assert (linked := page.parent / target if target else page).exists()
        assert not anchor or anchor in anchors(linked), f"{target}#{anchor}"
    for path in re.findall(r"`((?:app|core|formats|indexer|model|streams|scripts|tests)/[\w/.]*)", text):
        assert (ROOT / path).exists(), path


def test_the_readme_lists_every_page():
    assert all(f"(docs/{page.name})" in (ROOT / "README.md").read_text() for page in ROOT.glob("docs/*.md"))


def test_every_command_in_the_docs_and_the_help_parses():
    texts = [page.read_text() for page in PAGES] + [examples for _, examples in COMMANDS.values()]
    commands = [command for text in texts for command in commands_in(text)]
    assert {make_parser().parse_args(command).command for command in commands} == COMMANDS.keys()


def test_the_readmes_commands_on_its_own_sample(tmp_path):
    readme = (ROOT / "README.md").read_text()
    (tmp_path / "orders.csv").write_text(re.search(r"(?s)    (Order ID.*?)\n\n", readme)[1].replace("\n    ", "\n"))
    (tmp_path / "products.csv").write_text("SKU,Name,Type\nracket-1,Pro tennis racket,rackets\nballs-1,Balls,balls\n")
    brief = [command for command in commands_in(readme) if command[0] not in ("serve", "evaluate")]
    said = {command[0]: run(*command, cwd=tmp_path).stdout for command in brief}
    assert re.search(r"balls-1 .*bought_together", said["recommend"])
    assert len((tmp_path / "lists.jsonl").read_text().splitlines()) == 2
