import json

import polars as pl
import pytest

from pcompanion.core.errors import PCompanionError, UsageError
from pcompanion.formats.writers import write_edges, write_lists

MADE = {"model": "m1", "as_of": "2026-03-01T10:00:00Z"}
LISTS = [
    {
        "item_id": "007",
        "type": "rackets",
        "complements": [
            {"item_id": "b7", "type": "balls, soft", "score": 0.41, "reason": "bought_together"},
            {"item_id": "=1+1", "type": None, "score": -0.5, "reason": "new"},
        ],
        **MADE,
    },
    {"item_id": "-5", "type": "other", "complements": [], **MADE},
]
PAYLOADS = [json.dumps(one).encode() for one in LISTS]
EDGES = pl.DataFrame({"source": ["007", "b"], "target": ["b", "007"], "relation": "co_view", "count": [3, 3]})
READERS = {"e.jsonl": pl.read_ndjson, "e.CSV": pl.read_csv, "e.parquet": pl.read_parquet}


@pytest.mark.parametrize("name", READERS)
def test_edges_from_several_frames(name, tmp_path):
    assert write_edges(iter([EDGES[:1], EDGES[:0], EDGES[1:]]), tmp_path / name) == 2
    assert READERS[name](tmp_path / name).equals(EDGES)


def test_lists_keep_their_nesting(tmp_path):
    assert write_lists(iter(PAYLOADS), tmp_path / "l.jsonl") == write_lists(PAYLOADS, tmp_path / "l.parquet") == 2
    assert (tmp_path / "l.jsonl").read_bytes().splitlines() == PAYLOADS
    assert pl.read_parquet(tmp_path / "l.parquet").to_dicts() == LISTS


def test_lists_as_csv_have_a_row_for_each_entry_and_no_formulas(tmp_path):
    assert write_lists(PAYLOADS, tmp_path / "l.csv") == 2
    assert (tmp_path / "l.csv").read_text().splitlines() == [
        "item_id,rank,complement_id,type,score,reason,model,as_of",
        '007,1,b7,"balls, soft",0.41,bought_together,m1,2026-03-01T10:00:00Z',
        "007,2,'=1+1,,-0.5,new,m1,2026-03-01T10:00:00Z",
        "-5,,,,,,m1,2026-03-01T10:00:00Z",
    ]


def test_nothing_to_write_still_gives_the_columns(tmp_path):
    assert [write_edges([], tmp_path / name) for name in READERS] == [0, 0, 0]
    assert write_lists([], tmp_path / "l.parquet") == 0
    assert (tmp_path / "e.jsonl").read_text() == ""
    assert (tmp_path / "e.CSV").read_text() == "source,target,relation,count\n"
    assert pl.read_parquet(tmp_path / "e.parquet").schema == EDGES.schema
    assert pl.read_parquet(tmp_path / "l.parquet").columns == ["item_id", "type", "complements", "model", "as_of"]


@pytest.mark.parametrize("write", [write_edges, write_lists])
def test_an_unknown_extension_is_refused_before_any_work(write, tmp_path):
    rows = iter(["untouched"])
    with pytest.raises(UsageError, match=r"must end in \.jsonl, \.csv or \.parquet"):
        write(rows, tmp_path / "out.json")
    assert list(rows) == ["untouched"]


@pytest.mark.parametrize("name", READERS)
def test_a_failure_leaves_the_earlier_file_whole(name, tmp_path):
    def interrupted():
        yield EDGES
        raise KeyboardInterrupt

    (tmp_path / name).write_text("earlier")
    with pytest.raises(KeyboardInterrupt):
        write_edges(interrupted(), tmp_path / name)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_an_export_has_the_permissions_of_any_new_file(tmp_path):
    (tmp_path / "plain").touch()
    write_edges([EDGES], tmp_path / "e.csv")
    assert (tmp_path / "e.csv").stat().st_mode == (tmp_path / "plain").stat().st_mode


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(PCompanionError, match=r"Cannot write .*absent.e\.csv: No such file"):
        write_edges([EDGES], tmp_path / "absent" / "e.csv")
