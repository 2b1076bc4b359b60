"""One file at an https:// address. Its query and the AUTHORIZATION value are secrets, and stay out of messages."""

import hashlib
import os
import re
import secrets
import shutil
import ssl
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from urllib.parse import unquote, urljoin, urlsplit

import urllib3
from urllib3.exceptions import HTTPError, LocationValueError, MaxRetryError

from shardflow.datasets.sources.files import SourceFile
from shardflow.errors import InputError, StoreError

_MOST_REDIRECTS = 10
_PASSING_STATUSES = (408, 429, 500, 502, 503, 504)
_RETRIES = urllib3.Retry(
    3,
    other=0,
    backoff_factor=0.1,
    status_forcelist=_PASSING_STATUSES,
    raise_on_status=False,
    respect_retry_after_header=False,
)


def describe_url(url: str, credentials: Mapping[str, str]) -> SourceFile:
    if re.search(r"[{}*]", _public(url)):
        raise InputError(f"{_public(url)} has a wildcard, but a web server cannot be listed: name one file")
    with _get(url, credentials) as response:  # not HEAD, which presigned addresses refuse
        headers = response.headers
    length, modified = headers.get("Content-Length", ""), headers.get("Last-Modified")
    if modified == headers.get("Date"):
        modified = None  # it may change again within this second
    validator = headers.get("ETag") or modified or secrets.token_hex(16)
    fingerprint = hashlib.sha256(ascii((url, length, validator, modified)).encode()).hexdigest()[:32]
    address = urlsplit(url)
    name = unquote(address.path.rstrip("/").rpartition("/")[2]) or str(address.hostname)
    return SourceFile(name, url, int(length) if length.isdecimal() else 0, fingerprint)


def download_url(file: SourceFile, credentials: Mapping[str, str], target: Path) -> None:
    with _get(file.location, credentials) as response, target.open("wb") as output:
        shutil.copyfileobj(response, output, 1 << 20)


def _public(url: str) -> str:
    return re.sub(r"//[^/]*@", "//", re.split(r"[?#]", url)[0])


@lru_cache(maxsize=1)
def _client(_authorities: str | None) -> urllib3.PoolManager:
    timeout = urllib3.Timeout(connect=15, read=120)
    return urllib3.PoolManager(maxsize=16, timeout=timeout, ssl_context=ssl.create_default_context())


@contextmanager
def _get(url: str, credentials: Mapping[str, str]) -> Iterator[urllib3.BaseHTTPResponse]:
    try:
        response = _follow(url, credentials.get("AUTHORIZATION", "").strip())
        try:
            _require_content(response.status, _public(url))
            yield response
        finally:
            _release(response)
    except (LocationValueError, ValueError):
        raise InputError(f"{_public(url)} is not a valid address, or redirects to one that is not") from None
    except HTTPError as error:
        cause = error.reason if isinstance(error, MaxRetryError) else error
        raise StoreError(f"cannot fetch {_public(url)}: " + re.sub(r"\?\S+", "", str(cause))) from None


def _follow(url: str, authorization: str) -> urllib3.BaseHTTPResponse:
    if not (authorization.isascii() and authorization.isprintable()):
        raise InputError("AUTHORIZATION must be one line of ASCII, such as 'Bearer TOKEN'")
    first, here = urllib3.util.parse_url(url), url
    if first.auth:
        raise InputError(f"{_public(url)} has a user name in its address: put credentials in AUTHORIZATION")
    for _ in range(_MOST_REDIRECTS):
        address = urllib3.util.parse_url(here)
        if address.scheme != "https":
            raise InputError(f"{_public(here)} is not encrypted: a source and its redirects must use https://")
        if (address.host, address.port or 443) != (first.host, first.port or 443):
            authorization = ""
        response = _client(os.environ.get("SSL_CERT_FILE")).request(
            "GET",
            here,
            headers={"Authorization": authorization} if authorization else {},
            retries=_RETRIES,
            redirect=False,
            preload_content=False,
        )
        if not (location := response.get_redirect_location()):
            return response
        _release(response)
        here = urljoin(here, location)
    raise InputError(f"{_public(url)} redirects more than {_MOST_REDIRECTS} times")


def _release(response: urllib3.BaseHTTPResponse) -> None:
    response.close()  # a connection whose answer was read to its end is back in the pool already
    response.release_conn()


def _require_content(status: int, url: str) -> None:
    if status in (401, 403):
        raise InputError(f"{url} answered {status}: check AUTHORIZATION in the source's Secret or the environment")
    if status != 200:
        raise (StoreError if status in _PASSING_STATUSES else InputError)(f"{url} answered {status}, not with a file")
