"""Serves one command's connections: tunnels for CONNECT, and one plain HTTP request at a time.

A name is judged before it is looked up, since a lookup alone can carry a secret out. It is looked
up once, and the connection goes to an address that was judged.
"""

import base64
import contextlib
import http
import ipaddress
import socket
from collections.abc import Awaitable, Callable, Mapping, Sequence
from urllib.parse import SplitResult, unquote, urlsplit

import attrs
import h11
import structlog
import trio

from treadle.proxy import destinations
from treadle.proxy.upstream import upstream_for
from treadle_config.hosts import Host

log = structlog.get_logger()

MAX_CONNECTIONS = 128  # of one command. Further ones wait.
MAX_LOOKUPS = 4  # of one command at once, since each takes one of the daemon's worker threads
MAX_NAMED_HOSTS = 20
HEAD_SECONDS = 30
CONNECT_SECONDS = 10  # for each address
_ACCEPT_RETRY_SECONDS = 0.1
_CHUNK_BYTES = 65_536
_FOR_THE_PROXY = (b"host", b"connection", b"keep-alive", b"upgrade", b"proxy-")


class _Refused(Exception):
    def __init__(self, status: int, message: str) -> None:
        self.status, self.message = status, message


@attrs.define(eq=False, kw_only=True)
class Proxy:
    allowed: Sequence[Host]
    environ: Mapping[str, str]  # the daemon's, which may name a proxy that it must use itself
    tell: Callable[[str], None]  # adds a line to the command's output
    inside_socket: Callable[[socket.AddressFamily], Awaitable[socket.socket]]
    _named: set[Host] = attrs.field(factory=set, init=False)
    _lookups: trio.Semaphore = attrs.field(factory=lambda: trio.Semaphore(MAX_LOOKUPS), init=False)

    async def serve(self, listening: socket.socket) -> None:
        """Runs until it is cancelled, and closes the socket."""
        room = trio.Semaphore(MAX_CONNECTIONS)
        listener = trio.SocketListener(trio.socket.from_stdlib_socket(listening))
        async with listener, trio.open_nursery() as connections:
            while True:
                await room.acquire()
                try:
                    connections.start_soon(self._attend, await listener.accept(), room)
                except OSError:  # out of descriptors, for now
                    room.release()
                    await trio.sleep(_ACCEPT_RETRY_SECONDS)

    async def _attend(self, client: trio.SocketStream, room: trio.Semaphore) -> None:
        try:
            async with client:
                try:
                    await self._relay(client)
                except _Refused as refusal:
                    await client.send_all(_answer(refusal))
                    await client.send_eof()
                    # Closing with a request's body unread would reset the answer away.
                    with trio.move_on_after(1):
                        while await client.receive_some(_CHUNK_BYTES):
                            pass
        except* (trio.BrokenResourceError, h11.ProtocolError, OSError):
            pass  # one end went away or spoke nonsense, and the other sees its connection close
        except* Exception:
            log.exception("proxy.failed")
        finally:
            room.release()

    async def _relay(self, client: trio.SocketStream) -> None:
        incoming = h11.Connection(h11.SERVER)
        request = await _read_request(incoming, client)
        host, url = _destination(request)
        is_listed = destinations.is_listed(host, self.allowed)
        upstream = self._upstream_for(host, "http" if url else "https") if is_listed else None
        server = await (self._connect(host, upstream) if is_listed else self._connect_inside(host))
        async with server, trio.open_nursery() as nursery:
            if url:
                forwarded = _forwarded(request, url, upstream)
                nursery.start_soon(_send_request, forwarded, incoming, client, server, nursery)
            else:
                if upstream:  # whose own answer then goes to the client
                    headers = [(b"Host", str(host).encode()), *_credentials(upstream)]
                    connect = h11.Request(method="CONNECT", target=str(host), headers=headers)
                    await server.send_all(h11.Connection(h11.CLIENT).send(connect))
                    if not await _pass_answer_to_connect(server, client):
                        return
                else:
                    await client.send_all(b"HTTP/1.1 200 Connected\r\n\r\n")
                await server.send_all(incoming.trailing_data[0])
                nursery.start_soon(_copy, client, server)
            await _copy(server, client)
            nursery.cancel_scope.cancel()

    def _upstream_for(self, host: Host, scheme: str) -> SplitResult | None:
        named = upstream_for(self.environ, scheme, host.name, host.port)
        if not named or destinations.loopback_addresses(host):
            return None
        with contextlib.suppress(ValueError):  # whose words may quote a password
            if (url := urlsplit(named.address)).scheme == "http" and url.port != 0:
                return url
        raise _Refused(502, f"The daemon's {named.variable} must be an http:// address for this.")

    async def _connect(self, host: Host, upstream: SplitResult | None) -> trio.SocketStream:
        try:
            async with self._lookups:
                found = await trio.socket.getaddrinfo(host.name, host.port, type=socket.SOCK_STREAM)
        except socket.gaierror as error:
            if not upstream:  # behind a proxy, often only the proxy can look names up
                raise _Refused(502, f"{host.name} was not found: {error.strerror}.") from None
            found = []
        addresses = [ipaddress.ip_address(each[4][0]) for each in found]
        safe = [each for each in addresses if destinations.may_connect(host, each, self.allowed)]
        if addresses and (not safe or (upstream and safe != addresses)):
            special = next(each for each in addresses if each not in safe)
            cause = f"it leads to {special}, which is reached only if that address is listed itself"
            raise _Refused(403, self._block(host, cause))
        ways = [(str(each), host.port or 0) for each in safe]
        for name, port in [(upstream.hostname or "", upstream.port or 80)] if upstream else ways:
            with contextlib.suppress(OSError), trio.move_on_after(CONNECT_SECONDS):
                return await trio.open_tcp_stream(name, port)
        raise _Refused(502, f"{host} is allowed, but does not take connections.")

    async def _connect_inside(self, host: Host) -> trio.SocketStream:
        """A loopback address that is not listed means the thread's own."""
        if not (addresses := destinations.loopback_addresses(host)):
            raise _Refused(403, self._block(host, "it is not in allowed_hosts"))
        for address in addresses:
            family = socket.AF_INET if address.version == 4 else socket.AF_INET6
            with contextlib.suppress(OSError), contextlib.ExitStack() as undo:
                made = trio.socket.from_stdlib_socket(await self.inside_socket(family))
                await undo.enter_context(made).connect((str(address), host.port))
                undo.pop_all()
                return trio.SocketStream(made)
        # A status that clients retry, since the thread's server may only be starting.
        cause = "it is not in allowed_hosts, and no command of this thread listens there"
        raise _Refused(502, self._block(host, cause))

    def _block(self, host: Host, cause: str) -> str:
        message = f"The connection to {host} was blocked: {cause}."
        if host not in self._named and len(self._named) < MAX_NAMED_HOSTS:
            self._named.add(host)
            log.warning("network.blocked", host=str(host), reason=cause)
            self.tell(f"{message} If you have request_permissions, ask in network.hosts.")
        return message


async def _next_event(incoming: h11.Connection, client: trio.SocketStream) -> object:
    while (event := incoming.next_event()) is h11.NEED_DATA:
        incoming.receive_data(await client.receive_some(_CHUNK_BYTES))
    return event


async def _read_request(incoming: h11.Connection, client: trio.SocketStream) -> h11.Request:
    with trio.move_on_after(HEAD_SECONDS), contextlib.suppress(h11.RemoteProtocolError):
        if isinstance(request := await _next_event(incoming, client), h11.Request):
            return request
    raise _Refused(400, "This is an HTTP proxy, and it got no HTTP request.")


def _destination(request: h11.Request) -> tuple[Host, SplitResult | None]:
    """The host, and the URL unless a tunnel is asked for."""
    with contextlib.suppress(ValueError):
        target = request.target.decode("ascii")
        url = None if request.method == b"CONNECT" else urlsplit(target)
        host = Host.parse(url.netloc.rpartition("@")[2] if url else target)
        if "*" not in host.name and (url.scheme == "http" if url else host.port):
            return host._replace(port=host.port or 80), url
    raise _Refused(400, "Ask this proxy for an http:// URL, or to CONNECT to HOST:PORT.")


def _forwarded(request: h11.Request, url: SplitResult, upstream: SplitResult | None) -> h11.Request:
    """The request, for the host that was judged and for no other on the same connection."""
    authority = url.netloc.rpartition("@")[2]
    path = (url.path or "/") + (f"?{url.query}" if url.query else "")
    headers = [
        (b"Host", authority.encode()),
        *(h for h in request.headers.raw_items() if not h[0].lower().startswith(_FOR_THE_PROXY)),
        *(_credentials(upstream) if upstream else ()),
        (b"Connection", b"close"),
    ]
    target = f"http://{authority}{path}" if upstream else path
    return h11.Request(method=request.method, target=target, headers=headers)


def _credentials(upstream: SplitResult) -> list[tuple[bytes, bytes]]:
    if not upstream.username:
        return []
    pair = unquote(f"{upstream.username}:{upstream.password or ''}").encode()
    return [(b"Proxy-Authorization", b"Basic " + base64.b64encode(pair))]


async def _pass_answer_to_connect(upstream: trio.SocketStream, client: trio.SocketStream) -> bool:
    """Whether there is a tunnel. Without one, the client must not go on to ask for another host."""
    answer = b""
    while b"\r\n\r\n" not in answer and len(answer) < _CHUNK_BYTES:
        if not (data := await upstream.receive_some(_CHUNK_BYTES)):
            break
        answer += data
    await client.send_all(answer)
    return answer.partition(b" ")[2].startswith(b"2")


async def _send_request(
    request: h11.Request,
    incoming: h11.Connection,
    client: trio.SocketStream,
    server: trio.SocketStream,
    exchange: trio.Nursery,
) -> None:
    outgoing = h11.Connection(h11.CLIENT)
    event: object = request
    # A server may answer, and stop reading, before it has the whole body.
    with contextlib.suppress(trio.BrokenResourceError):
        while isinstance(event, h11.Request | h11.Data):
            await server.send_all(outgoing.send(event) or b"")
            event = await _next_event(incoming, client)
        await server.send_all(outgoing.send(h11.EndOfMessage()))
        # The client hangs up, or sends a request that it will make again on a new connection.
        await client.receive_some(1)
        exchange.cancel_scope.cancel()


async def _copy(source: trio.SocketStream, sink: trio.SocketStream) -> None:
    while data := await source.receive_some(_CHUNK_BYTES):
        await sink.send_all(data)
    await sink.send_eof()


def _answer(refusal: _Refused) -> bytes:
    body = f"{refusal.message}\n".encode()
    head = (
        f"HTTP/1.1 {refusal.status} {http.HTTPStatus(refusal.status).phrase}\r\n"
        f"Content-Type: text/plain\r\nContent-Length: {len(body)}\r\nConnection: close\r\n\r\n"
    )
    return head.encode() + body
