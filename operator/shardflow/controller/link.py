"""The operator's connection to one driver. Whatever the driver sends is untrusted: bounded, then validated."""

import asyncio
import logging
import ssl
import time
from collections.abc import Callable

import aiohttp
from pydantic import TypeAdapter
from yarl import URL

from shardflow.api.protocol import PROGRESS_PORT, Notices, Progress
from shardflow.api.runs import RunRequest

_LARGEST_ANSWER = 16 * 2**20
_TIMEOUT = aiohttp.ClientTimeout(total=8, sock_connect=3)
_RETRY_AFTER = 0.03
_LONGEST_SILENCE = 24
_FEWEST_FAILURES = 3
_LONGEST_START = 120
_BYTES_PER_SECOND = 2e6
_VARIABLES = TypeAdapter(dict[str, str])

log = logging.getLogger(__name__)


class LinkError(Exception):
    pass


class DriverLink:
    """Submits the request, then follows its progress and delivers notices until closed."""

    def __init__(self, address: str, tls: ssl.SSLContext, request: RunRequest, wake: Callable[[], None]) -> None:
        self.progress: Progress | None = None
        self.delivered = Notices()
        self.last_error = "it has not answered"
        self._base = URL.build(scheme="https", host=address, port=PROGRESS_PORT)
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=tls), timeout=_TIMEOUT, auto_decompress=False
        )
        self._request = request
        self._wake = wake
        self._notices = Notices()
        self._has_news = asyncio.Event()
        self._submitted = asyncio.Event()
        self._failures = 0
        self._opened = self._last_sign_of_life = time.monotonic()
        self._tasks = [asyncio.create_task(self._follow()), asyncio.create_task(self._deliver())]

    @property
    def is_silent(self) -> bool:
        """Takes failed calls as well as time, which also passes while the operator itself is held up."""
        return self._failures >= _FEWEST_FAILURES and time.monotonic() - self._last_sign_of_life > _LONGEST_SILENCE

    def tell(self, notices: Notices) -> None:
        self._notices = notices
        self._has_news.set()

    async def index_variables(self, job: str, index: int) -> dict[str, str]:
        try:
            return _VARIABLES.validate_json(await self._call("GET", f"/jobs/{job}/{index}"))
        except ValueError:
            raise LinkError("its answer is not valid") from None

    async def send_log(self, job: str, index: int, output: bytes) -> None:
        await self._call("PUT", f"/jobs/{job}/{index}", output)

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self._session.close()

    async def _follow(self) -> None:
        sequence = -1
        while True:
            age = time.monotonic() - self._opened
            pause = min(0.5, _RETRY_AFTER + age / 100)  # a short run is followed closely, a long one cheaply
            try:
                if not self._submitted.is_set():
                    # Without defaults, so that a driver from before an upgrade meets no field that it does not know.
                    await self._call("PUT", "/run", self._request.model_dump_json(exclude_defaults=True).encode())
                    self._submitted.set()
                answer = await self._call("GET", f"/progress?after={sequence}")
                pause += len(answer) / _BYTES_PER_SECOND
                progress = Progress.model_validate_json(answer)
                self._last_sign_of_life, self._failures, sequence = time.monotonic(), 0, progress.sequence
                if progress.report and progress.report.run == self._request.run and progress != self.progress:
                    self.progress = progress
                    self._wake()
            except LinkError as error:
                self.last_error, self._failures = str(error), self._failures + 1
                refused = isinstance(error.__cause__, aiohttp.ClientConnectorError)
                if refused and not self._submitted.is_set() and age < _LONGEST_START:
                    self._last_sign_of_life = time.monotonic()
            except ValueError:
                self.last_error, self._failures, pause = "its progress is not valid", self._failures + 1, pause + 1
            await asyncio.sleep(pause)

    async def _deliver(self) -> None:
        await self._submitted.wait()
        while True:
            await self._has_news.wait()
            self._has_news.clear()
            while (notices := self._notices) != self.delivered:
                try:
                    await self._call("POST", "/notices", notices.model_dump_json().encode())
                    self.delivered = notices
                    self._wake()
                except LinkError as error:
                    log.debug("could not notify %s: %s", self._base, error)
                    await asyncio.sleep(1)

    async def _call(self, method: str, path: str, body: bytes | None = None) -> bytes:
        try:
            url = self._base.join(URL(path))
            async with self._session.request(method, url, data=body, allow_redirects=False) as response:
                if response.status >= 300:
                    raise LinkError(f"it answered {method} {path} with HTTP {response.status}")
                answer = bytearray()
                async for chunk in response.content.iter_any():
                    answer += chunk
                    if len(answer) > _LARGEST_ANSWER:
                        raise LinkError("its answer is too large")
                return bytes(answer)
        except (aiohttp.ClientError, TimeoutError) as error:
            raise LinkError(str(error) or "it did not answer in time") from error
