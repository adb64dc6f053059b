"""The console, in Chromium."""

import re
import shutil

import pytest
from install_test_tools import CHROMIUM
from playwright.sync_api import expect, sync_playwright
from programs import LISTENING, PATIENCE, http, running
from shops import TENNIS, TENNIS_SALES, baskets, event

ADMIN = "the-administration-key"
KEYS = ["--admin-key", ADMIN, "--read-key", "the-key-for-reading", "--event-key", "the-key-for-the-events"]
MARKUP = '<img src=x onerror="document.title=1">'
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=1000 * PATIENCE)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=next(filter(None, map(shutil.which, CHROMIUM))), args=QUIET)


@pytest.fixture
def page(browser):
    page, errors, hosts = browser.new_page(viewport={"width": 1024, "height": 700}), [], set()
    page.on("pageerror", errors.append)
    page.on("request", lambda request: hosts.add(request.url.split("/")[2]))
    yield page
    page.close()
    assert (errors, len(hosts)) == ([], 1)


def test_a_merchandisers_day(page, tmp_path):
    with running(tmp_path / "log", "serve", "--state", tmp_path / "state", *KEYS) as server:
        url = server.says(LISTENING)[1]

        def post(path, records):
            assert http(url + path, records, Authorization=f"Bearer {ADMIN}")[0] == 200

        post("/products", [*TENNIS, {"item_id": f"a/{MARKUP}#?", "title": MARKUP, "type": MARKUP}])
        post("/events", [*TENNIS_SALES, event("view", None)])
        page.goto(url)
        for key in ("the-key-for-reading", ADMIN):
            page.get_by_label("Administration key").fill(key)
            page.get_by_text("Open the console").click()
            if key != ADMIN:
                expect(page.get_by_text("That is not the administration key.")).to_be_visible()

        page.get_by_label("Search products").fill("acme racket")
        expect(page.locator("#results a")).to_have_count(1)
        page.locator("#results a").click()
        rows = page.locator("#product tbody tr")
        expect(rows.first).to_contain_text("Acme tennis balls")
        expect(rows.first.locator(".number").first).to_have_text("9")
        post("/events", baskets(40, "racket-a", "grip"))
        expect(rows.first).to_contain_text("Dry overgrip")
        expect(rows.first.get_by_text("Block")).to_be_in_viewport()

        rows.filter(has_text="Green tea").get_by_role("button", name="Pin").click()
        expect(rows.first).to_contain_text("Pinned")
        rows.filter(has_text="Steel kettle").get_by_role("button", name="Block").click()
        expect(rows.filter(has_text="Steel kettle")).to_have_count(0)
        page.get_by_text("Undo").click()
        expect(rows.filter(has_text="Steel kettle")).to_have_count(1)
        rows.get_by_role("link", name=MARKUP).click()
        expect(page.locator("#product h1")).to_have_text(MARKUP)
        assert (page.title(), page.locator("main img").count()) == ("pcompanion", 0)

        page.get_by_role("link", name="Rules").click()
        page.locator("#rule select").select_option("block_product")
        page.locator("#rule [name=item_id]").fill("nothing")
        page.get_by_text("Add rule").click()
        expect(page.locator("#rules tbody tr")).to_contain_text(
            ["Show Green tea with Acme pro", "has no product 'nothing'"]
        )

        page.get_by_role("link", name="New product").click()
        page.get_by_label("Title").fill("Acme pro tennis racket, light")
        expect(page.locator("#draft-list")).to_contain_text("Inferred type: rackets")
        page.locator("#draft").get_by_label("Item id").fill("tea")
        page.get_by_role("button", name="Publish").click()
        expect(page.locator("#toast")).to_contain_text("already has this id")
        page.locator("#draft").get_by_label("Item id").fill("racket-c")
        page.get_by_role("button", name="Publish").click()
        expect(page.locator("#product h1")).to_have_text("Acme pro tennis racket, light")

        page.get_by_role("link", name="Health").click()
        expect(page.locator("#health")).to_contain_text("item_id is missing")


def test_the_demo_serves_a_trained_shop_with_live_traffic(page, tmp_path):
    with running(tmp_path / "log", "demo", "--serve") as demo:
        page.goto(demo.says(r"The console is at (\S+),")[1])
        expect(page.locator("#product tbody tr")).to_have_count(10)
        expect(page.locator("#pulse")).to_have_text(re.compile("^[1-9].* events a second"))
        page.get_by_role("link", name="Type map").click()
        expect(page.locator("[title^='tennis rackets → tennis balls']")).to_have_attribute(
            "title", re.compile(": a complement")
        )
        expect(page.locator("[title^='tennis rackets → chargers']")).to_have_attribute(
            "title", re.compile("no complement")
        )
        page.get_by_role("link", name="Health").click()
        expect(page.get_by_text("In service")).to_be_visible()
        assert demo.stop() == 0
