from html.parser import HTMLParser

import msgspec
import numpy as np
import pytest
from planted import planted_shop
from programs import json_lines, run
from shops import TENNIS, baskets

from pcompanion import evaluate
from pcompanion.core.arrays import NONE
from pcompanion.model.figures import figures
from pcompanion.model.truth import Truth
from pcompanion.streams.training.evaluation import Evaluation

MARKUP = '<script>alert("x")</script>'


def test_the_figures_of_a_case_worked_by_hand():
    types = np.array([0, 1, 1, 2, 3, 4, 4, 0])
    lists = np.array([[1, 2, 3, 4, 5], [0, 3, NONE, NONE, NONE]])
    # Query 0 finds its targets in places 1, 4 and 5, and the last is of its fourth type. Query 1 finds only a type.
    pairs = [(0, 1, 4, 2.0, 16), (0, 4, 2, 1.0, 4), (0, 5, 1, 1.0, 1), (1, 7, 3, 4.0, 4), (6, 1, 9, 9.0, 16)]
    found = figures(Truth(*map(np.array, zip(*pairs, strict=True))), np.array([0, 1]), lists, types, in_stock=8)
    assert found.hit_at == pytest.approx([0.4, 0.4, 0.4, 0.6, 0.7])
    assert (found.type_hit_at_3, found.recall, found.specific_recall) == pytest.approx((0.9, 0.5, 0.5))
    assert (found.score, found.coverage, found.diversity) == pytest.approx((0.5, 0.75, 3))


@pytest.fixture(scope="module")
def evaluated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("evaluated")
    products, events = planted_shop(has_times=True, has_prices=False)
    catalog = json_lines(folder / "catalog.jsonl", [one | {"title": f"{one['title']} {MARKUP}"} for one in products])
    files = "--catalog", catalog, "--events", json_lines(folder / "events.jsonl", events)
    done = run("evaluate", *files, "--json", "--html", folder / "report.html", "--state", folder / "untouched")
    assert not (folder / "untouched").exists()
    return msgspec.json.decode(done.stdout, type=Evaluation), (folder / "report.html").read_text("utf-8")


def test_counts_know_nothing_of_new_products_and_the_model_does(evaluated):
    result = evaluated[0]
    product, counts, best_sellers = (result.recommenders[name] for name in ("pcompanion", "counts", "best sellers"))
    assert result.test_baskets == pytest.approx(result.train_baskets / 4, abs=1)
    assert counts["new"] == best_sellers["new"]
    assert product["new"].recall > 3 * counts["new"].recall
    assert counts["warm"].recall > 3 * best_sellers["warm"].recall
    assert product["all"].type_hit_at_3 > 0.85
    assert result.recommenders["dual embeddings alone"]["new"].recall > 3 * counts["new"].recall
    assert {"counts", "Product2vec", "its projection", "dual embeddings"} <= result.without.keys()


def test_the_table_has_the_figures(evaluated):
    lines = evaluate._tables(result := evaluated[0]).splitlines()
    first = next(line for line in lines if line.startswith("counts"))
    assert first.split()[3] == f"{result.recommenders['counts']['all'].hit_at[9]:.4f}"


def test_the_report_has_plots_and_titles_stay_text(evaluated):
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.append(tag), texts.append
    parser.feed(evaluated[1])
    assert "script" not in tags
    assert tags.count("polyline") == len(evaluated[0].recommenders)
    assert evaluated[0].samples[0].title in "".join(texts)


def test_what_cannot_be_evaluated_is_said_and_leaves_no_report(tmp_path):
    catalog, events = (
        json_lines(tmp_path / "c.jsonl", TENNIS),
        json_lines(tmp_path / "e.jsonl", baskets(9, "tea", "grip")),
    )
    files = "--catalog", catalog, "--events", events
    assert "there are 9" in run("evaluate", *files, "--html", tmp_path / "r.html", status=1).stderr
    assert "Cannot write" in run("evaluate", *files, "--html", tmp_path / "no" / "r.html", status=1).stderr
    assert "--events" in run("evaluate", "--catalog", catalog, status=2).stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["c.jsonl", "e.jsonl"]
