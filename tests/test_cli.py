import json
import shlex
import subprocess
import sys

import polars as pl
import pytest
from programs import json_lines, read_json_lines, run
from reference import expected_counts
from shops import NOON, TENNIS, TENNIS_SALES, baskets, edge_counts, event

from pcompanion.arguments import COMMANDS, make_parser
from pcompanion.cli import main
from pcompanion.core.settings import Settings, load_settings
from pcompanion.streams.pipeline import Pipeline
from pcompanion.streams.state.store import writing


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs a command line in this process, in a folder with the tennis shop's files."""
    monkeypatch.chdir(tmp_path)
    json_lines(tmp_path / "products.jsonl", TENNIS)
    json_lines(tmp_path / "events.jsonl", TENNIS_SALES)

    def call(line, status=0):
        found = main(shlex.split(line))
        output = capsys.readouterr()
        assert found == status, output.err
        return output.err if status else output.out

    return call


INGEST = "ingest --state s --catalog products.jsonl --events events.jsonl"
WRITERS = {"jsonl": "write_ndjson", "csv": "write_csv", "parquet": "write_parquet"}
READERS = {"jsonl": pl.read_ndjson, "csv": pl.read_csv, "parquet": pl.read_parquet}


@pytest.mark.parametrize("kind", WRITERS)
def test_files_in_and_files_out(cli, kind):
    for name, records in (("p", TENNIS), ("e", TENNIS_SALES)):
        getattr(pl.DataFrame(records), WRITERS[kind])(f"{name}.{kind}")
    assert (
        cli(f"ingest --state s --catalog p.{kind} --events e.{kind}")
        == f"p.{kind}: 7 products (format: products)\ne.{kind}: 50 events (format: events)\n"
    )
    cli(f"export edges edges.{kind} --state s")
    assert edge_counts([READERS[kind](f"edges.{kind}")]) == expected_counts(TENNIS_SALES)
    cli(f"export lists lists.{kind} --state s")
    assert set(READERS[kind](f"lists.{kind}")["item_id"]) == {product["item_id"] for product in TENNIS}


def test_recommend(cli):
    cli(INGEST)
    found = json.loads(cli("recommend racket-a --json --state s"))
    assert list(found) == ["item_id", "type", "complements", "model", "as_of"]
    assert found["complements"][0] | {"score": 0} == {
        "item_id": "balls-a",
        "type": "balls",
        "score": 0,
        "reason": "bought_together",
    }
    assert cli("--state s recommend kettle").splitlines()[1].split()[:3] == ["1", "tea", "tea"]
    cart = json.loads(cli("recommend racket-a kettle --json --state s"))
    assert {entry["item_id"] for entry in cart["complements"][:2]} == {"balls-a", "tea"}
    assert "'Kettle'" in cli("recommend Kettle --state s", status=1)


def test_recommend_cuts_a_list_and_says_that_it_cannot_lengthen_one(cli, caplog):
    def length(line):
        return len(json.loads(cli(f"recommend {line} --json --state s"))["complements"])

    cli(f"{INGEST} --list-length 2")
    assert (length("tea --list-length 1"), length("tea racket-a"), length("tea racket-a --list-length 3")) == (1, 2, 3)
    assert "--list-length" not in caplog.text
    assert length("tea --list-length 20") == 2
    assert "only 2 of 20. Give --list-length to `ingest`" in caplog.text


def test_train_puts_a_model_in_service(cli):
    cli(INGEST)
    name = cli("train --state s --seed 1").split()[2]
    assert json.loads(cli("recommend tea --json --state s"))["model"] == name != "untrained"


def test_bad_records_are_counted_and_kept_while_the_rest_go_in(cli, tmp_path):
    records = [
        *baskets(1, "tea", "grip"),
        event("view", "tea", at="yesterday"),
        event("view", None),
        event("search", "x"),
    ]
    json_lines(tmp_path / "events.jsonl", [*records, event("view", "tea", at=NOON * 2), event("view", None)])
    report = cli(INGEST).splitlines()
    assert report[1] == "events.jsonl: 2 events, 1 of other kinds skipped, 4 rejected (format: events)"
    assert report[2].split()[:2] == ["2", "item_id"]
    rejects = read_json_lines(tmp_path / "s" / "rejects.jsonl")
    assert [reject["origin"] for reject in rejects] == [f"events.jsonl, line {n}" for n in (3, 4, 6, 7)]
    assert json.loads(cli("recommend tea --json --state s"))["complements"][0]["item_id"] == "grip"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("timestamp,event,item_id,session_id\nsoon,view,a,s\n", "has no usable event: timestamp"),
        ("timestamp,event,item_id,session_id\n", "holds no records"),
        ("when,event,item_id,session_id\n1,view,a,s\n", "timestamp"),
    ],
)
def test_a_file_without_a_usable_record_fails_and_earlier_files_still_count(cli, tmp_path, text, cause):
    (tmp_path / "bad.csv").write_text(text)
    assert cause in cli(f"{INGEST} --events bad.csv", status=1)
    assert json.loads(cli("recommend tea --json --state s"))["complements"][0]["item_id"] == "kettle"


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("ingest --state s", 2, "--catalog"),
        ("ingest --events events.jsonl", 2, "--state"),
        ("ingest --state s --events nowhere.csv", 1, "nowhere.csv"),
        ("ingest --state s --events events.jsonl --window-days 0", 2, "--window-days"),
        ("export lists out.xml --state s", 2, ".jsonl"),
        ("recommend tea --state s", 1, "no state in s"),
        ("train --state s", 1, "no state in s"),
        ("serve --kafka 127.0.0.1:1", 2, "--state"),
        ("ingest --state events.jsonl --events events.jsonl", 2, "is a file"),
        ("demo --state .", 2, "not empty"),
    ],
)
def test_mistakes_are_named_and_leave_no_state(cli, tmp_path, line, status, message):
    assert message in cli(line, status)
    assert not (tmp_path / "s").exists()


@pytest.mark.parametrize("kind", WRITERS)
def test_events_given_as_a_catalog_make_no_products(cli, kind):
    getattr(pl.DataFrame(TENNIS_SALES), WRITERS[kind])("clicks")
    assert "clicks holds events" in cli("ingest --state s --catalog clicks", status=1)
    assert "Not in the catalog" in cli("recommend tea --state s", status=1)


def test_events_outside_the_window_are_pointed_out(cli, tmp_path, caplog):
    cli(f"{INGEST} --window-days 2")
    assert "do not count" not in caplog.text
    json_lines(tmp_path / "old.jsonl", [event("view", "tea", day, f"2023-11-{day}T23:59:59") for day in ("13", "14")])
    cli("ingest --state s --events old.jsonl")
    assert "Events before 2023-11-14 do not count" in caplog.text


def test_a_reader_finishes_what_an_interrupted_ingest_left(cli, tmp_path, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    cli(INGEST)
    json_lines(tmp_path / "gone.jsonl", [{"item_id": "kettle", "deleted": True}])
    with monkeypatch.context() as patch:
        patch.setattr(Pipeline, "settle", interrupt)
        assert "Interrupted" in cli("ingest --state s --catalog gone.jsonl", status=1)
    assert "kettle" not in cli("recommend tea --state s")


def test_stored_settings_are_kept_and_a_different_one_is_refused(cli, monkeypatch):
    cli(f"{INGEST} --window-days 30")
    cli(INGEST)
    cli("recommend tea --state s --window-days 30")
    assert "--window-days 30, not 365" in cli(f"{INGEST} --window-days 365", status=1)
    monkeypatch.setenv("PCOMPANION_MAX_VIEWED", "3")
    assert "--max-viewed 25, not 3" in cli(INGEST, status=1)


def test_a_later_state_format_is_refused(cli):
    with writing(Settings(state="s")) as store, store.batch() as batch:
        batch.set_fact("format", 99)
    assert "state format 99" in cli(INGEST, status=1)


def test_a_flag_beats_a_variable_which_beats_the_file(cli, tmp_path, monkeypatch):
    (tmp_path / "c.toml").write_text("window-days = 1\nmax_viewed = 1\nmax_bought = 1\n")
    monkeypatch.setenv("PCOMPANION_MAX_VIEWED", "2")
    monkeypatch.setenv("PCOMPANION_MAX_BOUGHT", "2")
    found = load_settings({"max_bought": "3"}, tmp_path / "c.toml")
    assert (found.window_days, found.max_viewed, found.max_bought) == (1, 2, 3)
    (tmp_path / "c.toml").write_text("widnow_days = 1\n")
    assert "widnow_days" in cli(f"{INGEST} --config c.toml", status=2)


@pytest.mark.parametrize("command", COMMANDS)
def test_help_shows_examples_that_parse(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    for example in capsys.readouterr().out.partition("examples:\n")[2].splitlines() or [""]:
        words = shlex.split(example.partition("pcompanion ")[2], comments=True)
        assert make_parser().parse_args(words).command == command


def test_a_failure_is_a_log_line_if_logs_are_json(tmp_path):
    said = json.loads(run("recommend", "tea", "--state", tmp_path, "--log-format", "json", status=1).stderr)
    assert (said["level"], said["message"][:17]) == ("error", "There is no state")


def test_standard_input(tmp_path):
    done = run("ingest", "--state", tmp_path, "--catalog", "-", input="item_id,type\n007,pens\n")
    assert done.stdout == "standard input: 1 product (format: products)\n"
    assert json.loads(run("recommend", "007", "--json", "--state", tmp_path).stdout)["item_id"] == "007"


@pytest.mark.parametrize(
    ("line", "heavy"), [("recommend tea --state s", "numpy polars numba faiss"), (INGEST, "torch faust")]
)
def test_commands_load_only_what_they_need(cli, line, heavy):
    cli(INGEST)
    code = f"import sys; from pcompanion.cli import main; main({line.split()}); print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "rocksdict" in loaded
    assert not loaded & set(heavy.split())


def test_the_demo_finds_the_planted_complements(cli):
    shown = cli("demo --state s")
    assert int(shown.partition("% of all entries")[0].split()[-1]) >= 95
    assert "Tennis Balls" in shown.partition("3. Adding")[2]
    assert "has entered 0" not in shown
    suggested = shown.splitlines()[-1].removeprefix("   pcompanion ")
    assert "balls" in cli(suggested)
    cli("ingest --state s --list-length 2")
    assert len(json.loads(cli(f"{suggested} --json"))["complements"]) == 2
