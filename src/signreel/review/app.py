"""Define the server's routes. Each takes a typed request, and answers with JSON or with a bundle of pictures."""

import json
import mimetypes
from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_origin

import anyio.to_thread
import msgspec
from msgspec import Meta, Struct
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from signreel.datasets.record import printable
from signreel.errors import SignreelError, UsageError
from signreel.review.catalog import Catalog
from signreel.review.decisions import Decision, Edit
from signreel.review.errors import NotFound, NotSaved, Unplayable
from signreel.review.guard import Guard
from signreel.review.player import Player
from signreel.review.session import MOST_ROWS, Json, Session
from signreel.review.views import View

_STATIC = Path(__file__).parent / "static"
_STATUSES = {UsageError: 400, NotFound: 404, NotSaved: 409, Unplayable: 422, SignreelError: 503, OSError: 503}
_OPEN_CLIPS = 2  # the players of this many clips are kept for the large view

_T = TypeVar("_T")
_Offset = Annotated[int, Meta(ge=0)]
_Side = Annotated[int, Meta(ge=16, le=2048)]


class _Page(Struct):
    offset: _Offset = 0
    limit: Annotated[int, Meta(ge=0, le=MOST_ROWS)] = 100


class _IdPage(Struct):
    offset: _Offset = 0
    limit: _Offset | None = None


class _QueuePage(Struct):
    offset: _Offset = 0
    limit: Annotated[int, Meta(ge=0, le=100)] = 10


class _Completion(Struct):
    column: Literal["label", "signer", "split"]
    text: str = ""


class _Ids(Struct):
    ids: list[str]


class _Decide(_Ids):
    set: Decision


class _Undo(Struct):
    undo: list[Edit]


class _OneClip(Struct):
    id: str


class _Preview(_OneClip):
    side: _Side = 256


class _Chunk(_OneClip):
    series: str = "frames"
    start: _Offset = 0
    count: Annotated[int, Meta(ge=1, le=128)] = 64
    side: _Side = 1024


class _Original(_OneClip):
    side: _Side = 640
    start: Annotated[float, Meta(ge=0)] | None = None


def _query(request: Request, kind: type[_T]) -> _T:
    """Return those of a request's query parameters that are fields of `kind`. A tuple's may be repeated."""
    given: dict[str, Any] = {}
    for field in msgspec.structs.fields(kind):  # type: ignore[arg-type]
        if values := request.query_params.getlist(field.name):
            given[field.name] = values if get_origin(field.type) is tuple else values[-1]
    return msgspec.convert(given, kind, strict=False)


def _body(request: Request, kind: type[_T]) -> _T:
    return msgspec.json.decode(request.state.body, type=kind)


def _json(content: Json, status: int = 200) -> Response:
    try:
        encoded = msgspec.json.encode(content)
    except UnicodeEncodeError:  # a path may have bytes that are not text
        encoded = json.dumps(content).encode()
    return Response(encoded, status, media_type="application/json")


def _answer(handler: Callable[[Request], Json | bytes], request: Request) -> Response:
    """Call a route's handler, and turn its result or an expected failure into a response."""
    try:
        result = handler(request)
    except msgspec.MsgspecError as error:
        return _json({"error": f"the request is wrong: {error}"}, 400)
    except (SignreelError, OSError) as error:
        status = next(status for kind, status in _STATUSES.items() if isinstance(error, kind))
        return _json({"error": printable(str(error))}, status)
    return Response(result, media_type="application/octet-stream") if isinstance(result, bytes) else _json(result)


def _route(method: str, path: str, handler: Callable[[Request], Json | bytes]) -> Route:
    async def endpoint(request: Request) -> Response:
        request.state.body = await request.body() if method == "POST" else b""
        return await anyio.to_thread.run_sync(_answer, handler, request)

    return Route(f"/api/{path}", endpoint, methods=[method])


def _listing_routes(session: Session) -> list[Route]:
    """Return the routes that list clips and save decisions. They take turns, and none reads a picture."""

    def clips(request: Request) -> Json:
        page = _query(request, _Page)
        return session.page(_query(request, View), page.offset, page.limit)

    def ids(request: Request) -> Json:
        page = _query(request, _IdPage)
        return session.ids(_query(request, View), page.offset, page.limit)

    def names(request: Request) -> Json:
        asked = _query(request, _Completion)
        return {"names": session.views.completions(asked.column, asked.text)}

    def queue(request: Request) -> Json:
        page = _query(request, _QueuePage)
        return session.queue_page(request.path_params["name"], page.offset, page.limit)

    def decide(request: Request) -> Json:
        asked = _body(request, _Decide)
        return session.decide(asked.ids, asked.set)

    def in_turn(handler: Callable[[Request], Json], request: Request) -> Json:
        with session.current():
            return handler(request)

    handlers: dict[tuple[str, str], Callable[[Request], Json]] = {
        ("GET", "set"): lambda _: session.description(),
        ("GET", "state"): lambda _: session.state(),
        ("GET", "clips"): clips,
        ("GET", "counts"): lambda request: session.views.counts(_query(request, View)),
        ("GET", "groups"): lambda request: {"groups": session.views.listing(_query(request, View)).groups},
        ("GET", "ids"): ids,
        ("GET", "names"): names,
        ("GET", "queues/{name}"): queue,
        ("POST", "rows"): lambda request: session.rows(_body(request, _Ids).ids),
        ("POST", "decide"): decide,
        ("POST", "undo"): lambda request: session.undo(_body(request, _Undo).undo),
    }
    return [_route(method, path, partial(in_turn, handler)) for (method, path), handler in handlers.items()]


def _playing_routes(session: Session) -> list[Route]:
    """Return the routes that read one clip. They wait their turn only to find it, and then run side by side."""
    open_player = lru_cache(_OPEN_CLIPS)(Player)

    def player_of(clip_id: str, make: Callable[[Catalog, int], Player] = open_player) -> Player:
        with session.current():
            return make(session.catalog, session.decisions.position_of(clip_id))

    def preview(request: Request) -> bytes:
        asked = _query(request, _Preview)
        return player_of(asked.id, Player).preview(asked.side)

    def clip(request: Request) -> Json:
        clip_id = _query(request, _OneClip).id
        with session.current():
            row = session.row(session.decisions.position_of(clip_id))
        return {"clip": row, **player_of(clip_id).details()}

    def frames(request: Request) -> bytes:
        asked = _query(request, _Chunk)
        return player_of(asked.id).frames(asked.series, asked.start, asked.count, asked.side)

    def overlay(request: Request) -> Json:
        asked = _query(request, _Chunk)
        return player_of(asked.id).overlay(asked.start, asked.count)

    def original(request: Request) -> bytes:
        asked = _query(request, _Original)
        return player_of(asked.id).original(asked.side, asked.start)

    return [_route("GET", handler.__name__, handler) for handler in (preview, clip, frames, overlay, original)]


def _no_such_route(_: Request, error: Any) -> Response:
    return _json({"error": error.detail}, error.status_code)


def make_app(session: Session, token: str) -> ASGIApp:
    """Return the web application of a session, which answers only below `/<token>/`."""
    mimetypes.add_type("text/javascript", ".js")  # Windows may call it plain text, which no browser runs as a module
    page = Mount("/", StaticFiles(directory=_STATIC, html=True))
    routes = [*_listing_routes(session), *_playing_routes(session), page]
    app = Starlette(routes=[Mount(f"/{token}", routes=routes)], exception_handlers={HTTPException: _no_such_route})
    return Guard(app, token)
