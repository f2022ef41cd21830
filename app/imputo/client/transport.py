"""HTTP with retries."""

import itertools
import logging
import random
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import httpx

from imputo.client.errors import RefusedError, UnreachableError

T = TypeVar("T")
PASSING = (408, 429, 502, 503, 504)
LONGEST_PAUSE_SECONDS = 60

log = logging.getLogger("imputo.client")


def _refusal(answer: httpx.Response) -> RefusedError:
    answer.read()
    detail = answer.text[:300] or answer.reason_phrase  # a proxy's answer is no problem document
    with suppress(ValueError, KeyError, TypeError):
        detail = answer.json()["detail"]
    return RefusedError(answer.status_code, detail, answer.headers.get("x-request-id"))


class Transport:
    def __init__(self, http: httpx.Client, retries: int) -> None:
        self.http, self._retries = http, retries

    def call(self, method: str, path: str, read: Callable[[httpx.Response], T], **request: Any) -> T:
        """A connection that breaks during `read` is tried again too. The caller sees to it that repeating is safe."""
        for attempt in itertools.count():
            pause = min(0.25 * 2 ** min(attempt, 10), 20)
            failure: Exception
            try:
                with self.http.stream(method, path, **request) as answer:
                    # What a repeated DELETE does not find was deleted by the try whose answer was lost.
                    if answer.is_success or (attempt and method == "DELETE" and answer.status_code == 404):
                        return read(answer)
                    failure = _refusal(answer)
                if answer.status_code not in PASSING:
                    raise failure
                with suppress(KeyError, ValueError):
                    pause = max(pause, min(int(answer.headers["retry-after"]), LONGEST_PAUSE_SECONDS))
            except (httpx.UnsupportedProtocol, httpx.LocalProtocolError):
                raise UnreachableError(
                    "The URL must begin with http:// or https://, and the key be one line."
                ) from None
            except httpx.TransportError as error:
                place = self.http.base_url.copy_with(userinfo=b"")
                failure = UnreachableError(f"Imputo does not answer at {place}: {error or type(error).__name__}.")
            if attempt >= self._retries:
                break
            log.warning("%s Trying again in %.1f seconds.", failure, pause)
            time.sleep(pause * random.uniform(1, 1.25))
        raise failure

    def json(self, method: str, path: str, **request: Any) -> Any:
        return self.call(method, path, lambda answer: answer.json() if answer.read() else None, **request)
