"""No cell of an exported CSV file is a formula, whichever delimiter the reader splits on."""

import csv
import re

import polars as pl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from pcompanion.formats.writers import write_edges


def export_edge(directory, source, target):
    path = directory / "edges.csv"
    write_edges([pl.DataFrame({"source": [source], "target": [target], "relation": "co_view", "count": 3})], path)
    return path


def read_rows(path, delimiter):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file, delimiter=delimiter))


item_ids = st.text('=+-@;,|"\t\r\n x', min_size=1, max_size=8)


@settings(derandomize=True, deadline=None, max_examples=200, database=None)
@given(item_ids, item_ids)
@example("x;=2+2;y", "x;=2+2;y")
@example("a", 'x;"=2+2";y')
@example("a", "x\n=2+2;")
@example("  =2+2", "x;\t=2+2")
@example("-5", "1+SUM(1);")
def test_no_cell_starts_a_formula(tmp_path_factory, source, target):
    path = export_edge(tmp_path_factory.getbasetemp(), source, target)
    for delimiter in ",;\t|":
        cells = [cell for row in read_rows(path, delimiter) for cell in row]
        assert [cell for cell in cells if re.match(r"\s*[=+\-@]", cell)] == []
    exported_ids = read_rows(path, ",")[1][:2]
    assert [item_id.replace("'", "") for item_id in exported_ids] == [source, target]


@pytest.mark.parametrize(
    "item_id", ["007", "-5", "a-b", "Tee - red", "a+b", "a;b", "a|b", 'Pan 12", red', "a,-b", "gid://shop/1?v=2", "é"]
)
def test_ordinary_ids_round_trip(tmp_path, item_id):
    assert read_rows(export_edge(tmp_path, item_id, item_id), ",")[1] == [item_id, item_id, "co_view", "3"]


def test_a_field_with_another_delimiter_is_quoted(tmp_path):
    assert export_edge(tmp_path, "x;=2+2;y", "a;b").read_text().splitlines()[1] == '"x;\'=2+2;y","a;b",co_view,3'
