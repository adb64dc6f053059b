"""Input limits and field rejects over HTTP."""

import json

import pytest
from fastapi import HTTPException, Request
from programs import LISTENING, http, running

from pcompanion.formats.kinds import PRODUCTS
from pcompanion.formats.options import Options
from pcompanion.web import bodies


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    directory = tmp_path_factory.mktemp("inputs")
    with running(directory / "log", "serve", "--state", directory / "state") as server:
        yield server.says(LISTENING)[1]


def test_a_product_with_an_invalid_field_is_accepted_and_the_field_rejected(url):
    http(f"{url}/products", b'{"item_id": "a", "title": "Cup", "price": 4}')
    status, receipt = http(f"{url}/products", b'{"item_id": "a", "in_stock": false, "price": "N/A"}')
    assert (status, receipt["accepted"], receipt["rejected"]) == (200, 1, 1)
    product = http(f"{url}/products/a")[1]["product"]
    assert (product["in_stock"], product["price"]) == (False, 4)
    assert http(f"{url}/products", b'{"item_id": "a", "price": "N/A"}')[0] == 422


@pytest.mark.parametrize(("route", "template"), [("rules", "%s"), ("drafts", "%s"), ("products", "[%s]")])
def test_a_body_nested_too_deeply_is_refused(url, route, template):
    record = '{"item_id": "b", "title": "Cup", "note": ' + "[" * 1_000 + "]" * 1_000 + "}"
    status, reply = http(f"{url}/{route}", (template % record).encode())
    assert status == 400
    assert "nested at most 1,000 levels" in reply


def make_post(body, content_type):
    request = Request({"type": "http", "headers": [(b"content-type", content_type)]})
    return bodies.Post(body, request, PRODUCTS, Options())


def test_a_rejected_field_does_not_count_as_a_record(monkeypatch):
    monkeypatch.setattr(bodies, "MAX_RECORDS", 2)
    body = json.dumps([{"item_id": "a", "in_stock": False, "price": "N/A"}] * 2).encode()
    [checked] = make_post(body, b"application/json").records()
    assert (len(checked.records), len(checked.rejects)) == (2, 2)


def test_an_oversized_xml_attribute_is_refused():
    with pytest.raises(HTTPException, match=r"400: POST /products, line 1: an item, .* is over 10 MB"):
        make_post(b'<rss><item a="' + b"x" * 12_000_000 + b'"/></rss>', b"text/xml").records()
