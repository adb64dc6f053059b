"""The OpenAPI description. FastAPI finds the parameters, and the records' own definitions give the rest."""

from importlib.metadata import version
from typing import Any, Literal

import msgspec
from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi

from pcompanion.web.bodies import JSON, TYPES
from pcompanion.web.guard import key_for

_REFERENCE = "#/components/schemas/{name}"
Id = str | int


class Event(msgspec.Struct):
    """Needs one of the three ids of a session, an order and a user, and an item unless it is an order's refund."""

    timestamp: str | float
    event: Literal["view", "cart", "purchase", "refund"]
    item_id: Id | None = None
    session_id: Id | None = None
    user_id: Id | None = None
    order_id: Id | None = None
    quantity: float | None = None


class Draft(msgspec.Struct, kw_only=True):
    title: str | msgspec.UnsetType | None = msgspec.UNSET
    type: str | msgspec.UnsetType | None = msgspec.UNSET
    category: str | msgspec.UnsetType | None = msgspec.UNSET
    brand: str | msgspec.UnsetType | None = msgspec.UNSET
    price: float | msgspec.UnsetType | None = msgspec.UNSET


class ProductUpdate(Draft):
    """A field left out keeps its value, and null clears it."""

    item_id: Id
    in_stock: bool | msgspec.UnsetType | None = msgspec.UNSET
    group_id: Id | msgspec.UnsetType | None = msgspec.UNSET
    deleted: bool | msgspec.UnsetType = msgspec.UNSET


class ListedRule(msgspec.Struct):
    """With the fields of its kind."""

    id: str
    rule: str
    titles: dict[str, str | None]  # of the products that it names
    why_idle: str | None = None


class Problem(msgspec.Struct):
    detail: str


class Description:
    def __init__(self) -> None:
        self._types: list[Any] = []

    def of(self, reply: Any, body: Any = None, as_files: bool = False) -> dict[str, Any]:
        """The keywords for a route that answers `reply`."""
        problem = {"description": "Refused, with the cause", "content": self._json(Problem)}
        keywords: dict[str, Any] = {"responses": {200: {"content": self._json(reply)}, "4XX": problem, 503: problem}}
        if body:
            files = {name: {"schema": {"type": "string"}} for name in TYPES[1:] if as_files}
            keywords["openapi_extra"] = {"requestBody": {"required": True, "content": self._json(body) | files}}
        if as_files:
            keywords["responses"][422] = {"description": "Every record was rejected", "content": self._json(reply)}
        return keywords

    def whole(self, app: FastAPI) -> dict[str, Any]:
        whole = get_openapi(title=app.title, version=version("pcompanion"), routes=app.routes)
        schemas = msgspec.json.schema_components(self._types, ref_template=_REFERENCE)[1]
        whole["components"] = {"schemas": schemas, "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}}}
        for path, operations in whole["paths"].items():
            for method, operation in operations.items():
                if key := key_for(method.upper(), path):
                    operation |= {"security": [{"key": []}, {}], "tags": [key.removesuffix("_key")]}
        return whole

    def _json(self, kind: Any) -> dict[str, Any]:
        self._types.append(kind)
        return {JSON: {"schema": msgspec.json.schema_components([kind], ref_template=_REFERENCE)[0][0]}}
