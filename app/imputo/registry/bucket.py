"""Files in an S3 bucket, whose endpoint, region and credentials come from the AWS_* variables."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path

from obstore.exceptions import BaseError
from obstore.store import S3Store
from pydantic import HttpUrl

from imputo.errors import SetupError
from imputo.registry.errors import UnavailableError
from imputo.registry.storage import CHUNK_BYTES

SMALLEST_UPLOAD_PART, MOST_UPLOAD_PARTS = 5 * 2**20, 10_000  # as S3 demands
# The first that is set counts.
_ENDPOINTS = ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT")
_SENT_AS_GIVEN = (*_ENDPOINTS, "AWS_ACCESS_KEY_ID", "AWS_SESSION_TOKEN", "AWS_REGION", "AWS_DEFAULT_REGION")
# By the error code in S3's answer. The answer itself is not passed on, since /health needs no key.
_REFUSALS = {
    "SignatureDoesNotMatch": "The file storage refuses the secret. Check AWS_SECRET_ACCESS_KEY.",
    "InvalidAccessKeyId": "The file storage does not know the access key. Check AWS_ACCESS_KEY_ID.",
    "NoSuchBucket": "The bucket does not exist. Create it, or correct IMPUTO_STORAGE_URL.",
    "AccessDenied": "The file storage denies access. Let the key list, read, write and delete in the bucket.",
    "ExpiredToken": "The credentials for the file storage have expired. Renew AWS_SESSION_TOKEN and its key.",
    "AuthorizationHeaderMalformed": "The bucket is in another region. Check AWS_REGION.",
    "RequestTimeTooSkewed": "This machine's clock differs from the file storage's. Set it right.",
}


@contextmanager
def _reaching_s3() -> Iterator[None]:
    try:
        yield
    except (BaseError, FileNotFoundError) as error:
        code = re.search(r"<Code>(\w+)</Code>", str(error))
        if code and code[1] in _REFUSALS:
            raise UnavailableError(_REFUSALS[code[1]]) from error
        if isinstance(error, FileNotFoundError):
            raise
        fault = f"answers {code[1]}" if code else "does not answer"
        raise UnavailableError(
            f"The file storage {fault}. Try again shortly. If this lasts, check IMPUTO_STORAGE_URL and the AWS_* "
            "variables."
        ) from error


def _refuse_unsendable_variables() -> None:
    """The S3 library panics on these."""
    for name in _SENT_AS_GIVEN:
        if not re.fullmatch(r"[!-~]*", os.environ.get(name, "")):
            raise SetupError(f"{name} holds a space, a line break or a sign outside ASCII. Remove it.")


def _endpoint_scheme() -> str | None:
    for name in _ENDPOINTS:
        if (endpoint := os.environ.get(name)) is not None:
            with suppress(ValueError):
                if endpoint.startswith(("http://", "https://")):
                    return HttpUrl(endpoint).scheme
            raise SetupError(f"{name} is no URL. Give https://HOST or http://HOST:PORT, or unset it for Amazon's S3.")
    return None


class Bucket:
    def __init__(self, url: str) -> None:
        _refuse_unsendable_variables()
        allow_http = _endpoint_scheme() == "http"
        try:
            self._store = S3Store.from_url(
                url,
                # The default limit is on a whole transfer, which a large file or a slow reader would exceed.
                client_options={"allow_http": allow_http, "timeout": "1h", "read_timeout": "60s"},
                retry_config={"max_retries": 4, "retry_timeout": timedelta(seconds=10)},
            )
        except (BaseError, ValueError) as error:
            cause = str(error).partition("\n")[0]
            raise SetupError(f"Check IMPUTO_STORAGE_URL and the AWS_* variables: {cause}") from error

    def put(self, key: str, source: Path) -> None:
        part_bytes = max(SMALLEST_UPLOAD_PART, 1 + source.stat().st_size // MOST_UPLOAD_PARTS)
        with _reaching_s3():
            self._store.put(key, source, chunk_size=part_bytes, max_concurrency=4)

    def chunks(self, key: str) -> Iterator[bytes]:
        with _reaching_s3():
            yield from map(bytes, self._store.get(key).stream(CHUNK_BYTES))

    def path(self, key: str) -> None:
        return None

    def delete(self, key: str) -> None:
        with suppress(FileNotFoundError), _reaching_s3():
            self._store.delete(key)

    def check(self) -> None:
        with _reaching_s3():
            self._store.list_with_delimiter("nothing")
