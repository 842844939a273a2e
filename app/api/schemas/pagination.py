"""Cursor pagination of lists, which are ordered from newest to oldest."""

from collections.abc import Mapping
from typing import Annotated

from fastapi import Query, Response

from app.api.responses import create_json_response
from app.schemas import Schema

DEFAULT_LIMIT = 50
Cursor = Annotated[str | None, Query(description="The `next_cursor` of the previous page.")]
Limit = Annotated[int, Query(ge=1, le=1000, description="The maximum number of items to return.")]


class Page[Item](Schema):
    items: list[Item]
    next_cursor: str | None
    """`null` on the last page."""


def create_page_response[Item: Mapping[str, object]](
    items: list[Item], next_cursor: str | None
) -> Response:
    """Serialize a page of `ResponseDict`s without validating or copying them."""
    page: Page[Item] = Page.model_construct(items=items, next_cursor=next_cursor)
    return create_json_response(dict(page))
