"""A product that was deleted, sold out, blocked or retyped is not served once the change has been acknowledged."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from busy_shop import command
from programs import PATIENCE, eventually
from shops import baskets, ids, live_shop

from pcompanion import BlockPair, BlockProduct, BlockTypes, Shop, UnknownItem, service
from pcompanion.core.lists import decode_list
from pcompanion.core.rules import rule_id
from pcompanion.core.settings import Settings
from pcompanion.streams.engine import Engine
from pcompanion.streams.state import stored_lists
from pcompanion.streams.state.store import reading

CATALOG = [{"item_id": f"p{n:02}", "title": f"Model {n}", "type": f"t{n % 6}"} for n in range(60)]
QUERY = "p58"  # of type t4; its stored list is in the last block
TARGET = "p57"  # of type t3
SALES = baskets(9, QUERY, TARGET)
WITHDRAWALS = {
    "deleted": {"item_id": TARGET, "deleted": True},
    "sold out": {"item_id": TARGET, "in_stock": False},
    "target retyped": {"item_id": TARGET, "type": "t4"},
    "query retyped": {"item_id": QUERY, "type": "t3"},
    "product blocked": BlockProduct(TARGET),
    "pair blocked": BlockPair(TARGET, QUERY),
    "types blocked": BlockTypes("t3", "t4"),
}


@pytest.fixture(scope="module")
def initial_state(tmp_path_factory):
    with live_shop(state := tmp_path_factory.mktemp("withdrawals") / "state") as shop:
        shop.stock(*CATALOG)
        shop.see(SALES)
        assert ids(shop.settled()[QUERY])[0] == TARGET
        with shop.store.batch() as batch:
            batch.set_fact(stored_lists.LISTS_ARE_BEHIND, True)  # as while `serve` runs
    return state


@pytest.fixture
def restarted_shop(initial_state, tmp_path, monkeypatch):
    """It has loaded none of its six blocks of stored lists, and its pipeline runs only when the test says so."""
    monkeypatch.setattr(stored_lists, "LISTS_IN_A_BLOCK", 10)
    with live_shop(shutil.copytree(initial_state, tmp_path / "state")) as shop:
        yield shop


def create_service(shop):
    return service.Service(Engine(shop.pipeline, shop.intake, list, shop.pipeline.settle, str))


def apply_withdrawal(shop, withdrawal):
    if isinstance(withdrawal, dict):
        shop.stock(withdrawal)
    else:
        shop.intake.change_rules([(rule_id(withdrawal), withdrawal)])


@pytest.mark.parametrize("is_settled", [False, True], ids=["after a restart", "in steady state"])
@pytest.mark.parametrize("name", WITHDRAWALS)
def test_a_read_omits_the_product_before_its_lists_are_rewritten(restarted_shop, name, is_settled):
    if is_settled:
        restarted_shop.settled()
    reader = create_service(restarted_shop)
    assert TARGET in ids(decode_list(reader.stored_list(QUERY)))
    apply_withdrawal(restarted_shop, WITHDRAWALS[name])
    assert reader.stored_list(QUERY) is None
    served = ids(reader.complements(QUERY))
    assert TARGET not in served
    assert len(served) == 10


@pytest.mark.parametrize("name", WITHDRAWALS)
def test_lists_that_were_not_loaded_yet_are_rewritten_without_a_full_refresh(restarted_shop, name):
    apply_withdrawal(restarted_shop, WITHDRAWALS[name])
    lists = restarted_shop.at_once()
    assert TARGET not in ids(lists[QUERY])
    assert (TARGET in lists) == (name != "deleted")
    reader = create_service(restarted_shop)
    assert all(reader.stored_list(item_id) for item_id in lists)


def test_a_restart_without_a_change_ranks_no_list_urgently(restarted_shop):
    restarted_shop.at_once()
    assert restarted_shop.pipeline.lists.lists_ranked == 0


def test_a_deleted_product_loses_its_own_list(restarted_shop):
    reader = create_service(restarted_shop)
    reader.delete_product(QUERY)
    assert reader.stored_list(QUERY) is None
    with pytest.raises(UnknownItem):
        reader.complements(QUERY)


def test_without_a_free_refill_slot_the_remaining_entries_are_served(restarted_shop, monkeypatch):
    monkeypatch.setattr(service, "MAX_CONCURRENT_REFILLS", 0)
    reader = create_service(restarted_shop)
    before = ids(reader.complements(QUERY))
    reader.delete_product(TARGET)
    assert ids(reader.complements(QUERY)) == before[1:]


def test_recommend_waits_for_the_writer_only_after_a_withdrawal(restarted_shop, monkeypatch, caplog):
    monkeypatch.setattr(stored_lists, "SILENT_WAIT_SECONDS", 0)
    caplog.set_level("INFO", stored_lists.log.name)
    arguments = "recommend", QUERY, "--json", "--state", restarted_shop.store.folder
    assert json.loads(command(*arguments))["complements"][0]["item_id"] == TARGET
    restarted_shop.stock(WITHDRAWALS["deleted"])
    with ThreadPoolExecutor(1) as executor:
        output = executor.submit(command, *arguments)
        try:
            eventually(lambda: output.done() or "Waiting for the writer" in caplog.text)
        finally:
            restarted_shop.at_once()
        served = ids(decode_list(output.result(PATIENCE).splitlines()[-1]))
    assert TARGET not in served
    assert len(served) == 10


def test_a_reader_stops_waiting_when_the_writer_has_ended(initial_state, tmp_path):
    with live_shop(state := shutil.copytree(initial_state, tmp_path / "state")) as shop:
        shop.stock(WITHDRAWALS["deleted"])
    with reading(Settings(state=state)) as store:
        assert not stored_lists.wait_for_valid_lists(store)
    assert f'"{TARGET}"' not in command("recommend", QUERY, "--json", "--state", state)
    with reading(Settings(state=state)) as store:
        assert stored_lists.wait_for_valid_lists(store)


def test_a_restarted_worker_omits_a_product_as_soon_as_its_withdrawal_returns(users, tmp_path):
    settings = {"kafka": users.address, "topic_prefix": users.prefix, "partitions": 1}
    with Shop(tmp_path / "worker", **settings) as shop:
        shop.add_products(CATALOG)
        shop.add_events(SALES)
        deleted, sold_out, retyped = ids(shop.complements(QUERY))[:3]
    with Shop(tmp_path / "worker", wait=False, **settings) as shop:
        shop.delete_product(deleted)
        assert deleted not in ids(shop.complements(QUERY))
        shop.add_products([{"item_id": sold_out, "in_stock": False}])
        assert sold_out not in ids(shop.complements(QUERY))
        shop.add_products([{"item_id": retyped, "type": "t4"}])
        assert retyped not in ids(shop.complements(QUERY))
