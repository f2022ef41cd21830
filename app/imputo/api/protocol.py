"""uvicorn's HTTP protocol, with two savings that matter to a request of one row."""

import asyncio
from typing import Any, cast

from starlette.types import Scope
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol


class _Pairing:
    """A transport that holds a write back until the next one, or else until the loop's next round.

    uvicorn writes an answer's headers and its body apart, and the client would wake for each.
    """

    def __init__(self, transport: asyncio.Transport, loop: asyncio.AbstractEventLoop) -> None:
        self._transport, self._loop, self._held = transport, loop, b""
        self.is_closing = transport.is_closing

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        if self._held:
            self._transport.writelines([self._held, data])
            self._held = b""
        else:
            self._held = data
            self._loop.call_soon(self._flush)

    def _flush(self) -> None:
        if self._held and not self._transport.is_closing():
            self._transport.write(self._held)
        self._held = b""

    def close(self) -> None:
        self._flush()
        self._transport.close()


class Protocol(HttpToolsProtocol):
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(cast(asyncio.Transport, _Pairing(transport, self.loop)))

    def on_message_complete(self) -> None:
        cast(Scope, self.scope)["body_arrived"] = True  # The guard then needs no timer for it.
        super().on_message_complete()
