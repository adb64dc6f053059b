"""The HTTP API. A route that is no coroutine runs in a thread, where it may wait for its turn with the engine."""

from collections.abc import Callable
from functools import cache, partial
from importlib.resources import files
from inspect import signature
from typing import Annotated, Any, Literal

import msgspec
from fastapi import Depends, FastAPI, Header, HTTPException, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.concurrency import run_in_threadpool
from starlette.convertors import PathConvertor, register_url_convertor

from pcompanion.core.errors import NotFound, PCompanionError, UsageError
from pcompanion.core.filters import LONGEST_LIST, Filters, checked_filters
from pcompanion.core.lists import Cart, ProductList
from pcompanion.core.rules import MOST_RULES, Rule
from pcompanion.formats.kinds import EVENTS, PRODUCTS, Kind
from pcompanion.formats.options import checked_options
from pcompanion.indexer.inspection import ProductFacts, TypeMap
from pcompanion.replies import Explained, Health, Receipt
from pcompanion.service import Service
from pcompanion.web.bodies import MAX_BODY_BYTES, TYPES, Bodies, Post
from pcompanion.web.changes import Changes
from pcompanion.web.posting import Posting
from pcompanion.web.running import NOT_READY, Running
from pcompanion.web.schema import Description, Draft, Event, ListedRule, ProductUpdate

MAX_RULES_BYTES = 1000 * MOST_RULES  # a listed rule has its products' titles too
MAX_DRAFT_BYTES, MOST_REJECTS_SHOWN = 100_000, 1000
Many = Annotated[list[str], Query(default_factory=list)]
Group = Literal["type"] | None
_CONSOLE = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


class _AnyId(PathConvertor):
    regex = r"[\s\S]*"  # slashes and line breaks too


register_url_convertor("any_id", _AnyId())


def make_routes(running: Running) -> FastAPI:
    # FastAPI's own pages of documentation load their scripts from elsewhere.
    app, about = FastAPI(title="pcompanion", docs_url=None, redoc_url=None), Description()
    bodies = Bodies()
    _add_lists(app, about, running)
    _add_records(app, about, running, bodies)
    _add_merchandising(app, about, running, bodies)
    _add_operations(app, about, running)
    app.add_exception_handler(PCompanionError, _refuse)
    app.add_exception_handler(RequestValidationError, _refuse)
    app.openapi = cache(partial(about.whole, app))  # type: ignore[method-assign]
    return app


async def _filters(
    request: Request,
    type: Many,
    brand: Many,
    exclude: Many,
    exclude_type: Many,
    length: int | None = None,
    min_price: float | None = None,
    max_price: float | None = None,
) -> Filters:
    # A misspelt filter would else give an unfiltered list. Scripts add `_` to get past caches.
    if unknown := [name for name in request.query_params if name not in _PARAMETERS and not name.startswith("_")]:
        raise UsageError(f"{unknown[0][:100]!r} is no parameter. They are {', '.join(_PARAMETERS)}.")
    named = {"types": type, "brands": brand, "exclude": exclude, "exclude_types": exclude_type}
    return checked_filters(named | {"length": length, "min_price": min_price, "max_price": max_price})


_PARAMETERS = ("item_id", *(name for name in signature(_filters).parameters if name != "request"), "group")


def _add_lists(app: FastAPI, about: Description, running: Running) -> None:
    ready, filtered, changes = Depends(running.ready), Depends(_filters), Changes(running)

    @app.get("/complements/{item_id:any_id}", **about.of(ProductList))
    def complements(item_id: str, group: Group = None, filters: Filters = filtered, shop: Service = ready) -> Response:
        """What goes with an item. Under filters the list is refilled."""
        return _grouped(shop.complements(item_id, filters), group)

    @app.get("/cart", **about.of(Cart))
    def cart(
        item_id: Annotated[list[str], Query()],
        group: Group = None,
        filters: Filters = filtered,
        shop: Service = ready,
    ) -> Response:
        """One list for several items, without the types that they cover."""
        return _grouped(shop.cart(item_id, filters), group)

    @app.get("/similar/{item_id:any_id}", **about.of(ProductList))
    def similar(item_id: str, filters: Filters = filtered, shop: Service = ready) -> Response:
        """The products of an item's type that are most like it."""
        return _json(shop.similar(item_id, filters))

    @app.get("/changes", response_class=Response, responses={200: {"content": {"text/event-stream": {}}}, "4XX": {}})
    async def changed_lists(
        item_id: Annotated[list[str], Query(default_factory=list, max_length=1000)],
        last_event_id: Annotated[str | None, Header()] = None,
        shop: Service = ready,
    ) -> Response:
        """Lists as they change, without end: all, or those of some items."""
        return changes.stream(shop, item_id, last_event_id)


def _add_records(app: FastAPI, about: Description, running: Running, bodies: Bodies) -> None:
    def poster(kind: Kind) -> Callable[[Request], Any]:
        posting = Posting(kind, running)

        async def post(request: Request) -> Response:
            """One record or many, in any format. The answer comes once they are durable.

            The query may have `format`, `column`, `encoding` and `date_order`, as `ingest` has flags.
            """
            query = request.query_params
            how = query.getlist("format"), query.getlist("column"), query.get("encoding"), query.get("date_order")
            async with bodies.of(request, TYPES, MAX_BODY_BYTES) as body:
                receipt = await posting.take(Post(body, request, kind, checked_options(*how)))
            del receipt.rejects[MOST_REJECTS_SHOWN:]
            return _json(receipt, 422 if receipt.rejects and not (receipt.accepted or receipt.expired) else 200)

        return post

    app.post("/events", name="add_events", **about.of(Receipt, Event | list[Event], True))(poster(EVENTS))
    products = about.of(Receipt, ProductUpdate | list[ProductUpdate], True)
    app.post("/products", name="add_products", **products)(poster(PRODUCTS))
    ready = Depends(running.ready)

    @app.delete("/products/{item_id:any_id}", **about.of(dict[str, list[str]]))
    def delete_product(item_id: str, shop: Service = ready) -> Response:
        """Deletes an item, or a product with all its variants."""
        return _json({"deleted": shop.delete_product(item_id)})


def _add_merchandising(app: FastAPI, about: Description, running: Running, bodies: Bodies) -> None:
    ready = Depends(running.ready)

    @app.get("/products", **about.of(list[ProductFacts]))
    def search(
        q: Annotated[str, Query(max_length=200)] = "",
        length: Annotated[int, Query(ge=1, le=LONGEST_LIST)] = 20,
        shop: Service = ready,
    ) -> Response:
        """The best sellers whose id, title, brand or type have all these words."""
        return _json(shop.search(q, length))

    @app.get("/products/{item_id:any_id}", **about.of(Explained))
    def explain(item_id: str, shop: Service = ready) -> Response:
        """A product, and its list with the evidence for each entry."""
        return _json(shop.explain(item_id))

    @app.post("/drafts", **about.of(Explained, Draft))
    async def try_draft(request: Request, shop: Service = ready) -> Response:
        """The list that a product would get. Nothing is stored."""
        if not isinstance(record := await bodies.json(request, MAX_DRAFT_BYTES), dict):
            raise UsageError("A draft must be one JSON object.")
        return _json(await run_in_threadpool(shop.try_draft, record))

    @app.get("/types", **about.of(TypeMap))
    def type_map(length: Annotated[int, Query(ge=1, le=LONGEST_LIST)] = 30, shop: Service = ready) -> Response:
        """The model's type transition, among the best-selling types."""
        return _json(shop.type_map(length))

    @app.get("/rules", **about.of(list[ListedRule]))
    def rules(shop: Service = ready) -> Response:
        return _json(shop.rules())

    @app.post("/rules", **about.of(list[ListedRule], Rule | list[Rule]))
    async def add_rules(request: Request, shop: Service = ready) -> Response:
        """One rule or many. If any is wrong, none is added."""
        body = await bodies.json(request, MAX_RULES_BYTES)
        return _json(await run_in_threadpool(shop.add_rules, body if isinstance(body, list) else [body]))

    @app.delete("/rules/{rule_id}", **about.of(dict[str, list[str]]))
    def remove_rule(rule_id: str, shop: Service = ready) -> Response:
        shop.remove_rule(rule_id)
        return _json({"deleted": [rule_id]})


def _add_operations(app: FastAPI, about: Description, running: Running) -> None:
    ready = [Depends(running.ready)]

    @app.get("/status", dependencies=ready, **about.of(Health))
    def status() -> Response:
        return _json(running.watch.health())

    @app.get("/metrics", dependencies=ready, response_class=Response)
    def metrics() -> Response:
        """For Prometheus."""
        return Response(running.watch.metrics(), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    @app.head("/health/live", include_in_schema=False)
    @app.get("/health/live", **about.of(dict[str, str]))
    async def live() -> Response:
        return _json({"status": "live"})

    @app.head("/health/ready", include_in_schema=False)
    @app.get("/health/ready", **about.of(dict[str, str]))
    async def is_ready() -> Response:
        """Whether lists can be read."""
        if running.service is None:
            raise PCompanionError(NOT_READY)
        return _json({"status": "ready"})

    pages = {page.name: page for page in files("pcompanion.web").joinpath("console").iterdir()}

    @app.get("/", include_in_schema=False)
    @app.get("/console/{name}", include_in_schema=False)
    async def console(name: str = "index.html") -> Response:
        if name not in pages:
            raise HTTPException(404)
        return Response(pages[name].read_bytes(), media_type=_CONSOLE[name[name.rindex(".") :]])


def _json(value: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value), status, media_type="application/json")


def _grouped(found: ProductList | Cart, group: Group) -> Response:
    found.groups = found.by_type() if group else None
    return _json(found)


async def _refuse(_: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        problem = error.errors()[0]
        return _json({"detail": f"{problem['loc'][1]}: {problem['msg']}"}, 400)
    status = 404 if isinstance(error, NotFound) else 400 if isinstance(error, UsageError) else 503
    return _json({"detail": str(error)}, status)
