"""Calls one route without FastAPI's router and the layers around that, which would take a tenth of its time."""

from fastapi import Request
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from imputo.api.middleware.paths import route_path


class Direct:
    """The innermost middleware. The route's endpoint takes the request and gives a response."""

    def __init__(self, app: ASGIApp, route: Route) -> None:
        self._app, self._route = app, route

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["method"] != "POST" or route_path(scope) != self._route.path:
            return await self._app(scope, receive, send)
        scope["route"] = self._route  # The log and the metrics name it.
        request = Request(scope, receive, send)
        try:
            response = await self._route.endpoint(request)
        except Exception as error:
            handlers = request.app.exception_handlers
            kind = next(kind for kind in type(error).__mro__ if kind in handlers or kind is Exception)
            if kind is Exception:  # The observer answers a fault.
                raise
            response = await handlers[kind](request, error)
        return await response(scope, receive, send)
