"""The SDK's streamable HTTP transport, with a server's headers and limits on what it sends."""

import contextlib
import functools
import re
from collections.abc import AsyncIterator, Mapping
from typing import TYPE_CHECKING
from urllib.parse import parse_qsl, urlsplit

import httpx2
import trio
from mcp.client.streamable_http import streamable_http_client

import treadle
from treadle.mcp_servers.failures import MAX_MESSAGE_BYTES, Failure, TooLarge, Unauthorized
from treadle.mcp_servers.messages import lightened
from treadle.mcp_servers.results import MAX_ITEM_BYTES
from treadle_config.settings import McpServerSettings

if TYPE_CHECKING:  # the SDK has no public name for this
    from mcp.client._transport import TransportStreams

_END_OF_EVENT = re.compile(rb"\n\r?\n|\r\r")


class Http:
    def __init__(self, settings: McpServerSettings, environ: Mapping[str, str]) -> None:
        """Raises Failure if a token is missing, or a header cannot be sent."""
        assert settings.url is not None
        self._url = settings.url
        self._headers = _private_headers(settings, environ)
        self._refusal: int | None = None
        url = urlsplit(settings.url)
        self.secrets = frozenset(
            form
            for value in (*self._headers.values(), *dict(parse_qsl(url.query)).values())
            for form in (value, value.rpartition(" ")[2])
        ) | {url.password or ""}

    def explain(self, failure: Failure) -> Failure:
        """The SDK leaves the status out of its errors."""
        if self._refusal:
            failure.cause += f" (HTTP {self._refusal})"
        return failure

    @contextlib.asynccontextmanager
    async def open(self) -> AsyncIterator["TransportStreams"]:
        ours = {"user-agent": f"treadle/{treadle.__version__}", "accept-encoding": "identity"}
        build = functools.partial(
            httpx2.AsyncClient,
            headers=ours | self._headers,
            timeout=None,  # each request has a deadline of ours
            limits=httpx2.Limits(max_connections=None),
            event_hooks={"response": [self._inspect]},
        )
        async with (
            await trio.to_thread.run_sync(build) as client,  # which reads the trust store
            streamable_http_client(
                self._url, http_client=client, max_sse_event_size=MAX_MESSAGE_BYTES
            ) as streams,
        ):
            yield streams

    async def _inspect(self, response: httpx2.Response) -> None:
        if response.request.method == "POST":
            self._refusal = None if response.is_success else response.status_code
            if response.status_code == httpx2.codes.UNAUTHORIZED:
                raise Unauthorized("wants a valid token; see `bearer_token_env_var`")
        response.stream = _Lightened(response)
        response.headers.pop("content-encoding", None)


class _Lightened(httpx2.AsyncByteStream):
    """A response's body, unpacked, with each message in it limited and made light."""

    def __init__(self, response: httpx2.Response) -> None:
        self._body = httpx2.Response(
            response.status_code,
            headers=response.headers.multi_items(),
            stream=response.stream,
            request=response.request,
        )

    async def __aiter__(self) -> AsyncIterator[bytes]:
        kind = self._body.headers.get("content-type", "")
        has_events, pending = kind.lower().startswith("text/event-stream"), bytearray()
        async for chunk in self._body.aiter_bytes():
            searched = max(0, len(pending) - 2)
            pending += chunk
            if len(pending) > MAX_MESSAGE_BYTES:
                raise TooLarge()
            while has_events and (end := _END_OF_EVENT.search(pending, searched)):
                lines, searched = pending[: end.start()].splitlines(), 0
                del pending[: end.end()]
                yield await _event_of(lines)
        yield bytes(pending if has_events else await lightened(pending))

    async def aclose(self) -> None:
        await self._body.aclose()


async def _event_of(lines: list[bytearray]) -> bytes:
    if sum(map(len, lines)) > MAX_ITEM_BYTES:
        # In JSON, a line break is as good as a space.
        data = bytearray(b" ").join(memoryview(x)[5:] for x in lines if x.startswith(b"data:"))
        lines[:] = [line for line in lines if not line.startswith(b"data:")]
        lines.append(bytearray(b"data:") + await lightened(data))
    return b"\n".join([*lines, b"", b""])


def _private_headers(settings: McpServerSettings, environ: Mapping[str, str]) -> dict[str, str]:
    def read(variable: str) -> str:
        value = environ.get(variable, "").strip()
        if not (value.isascii() and value.isprintable()):
            raise Failure(f"cannot be sent {variable}, as an HTTP header is one line of ASCII")
        return value

    headers = {name.lower(): value for name, value in settings.http_headers.items()}
    for name, variable in settings.env_http_headers.items():
        if value := read(variable):
            headers[name.lower()] = value
    if source := settings.bearer_token_env_var:
        if not (token := read(source)):
            raise Unauthorized(f"needs a token: set {source} where treadle is started")
        headers["authorization"] = f"Bearer {token}"
    return headers
