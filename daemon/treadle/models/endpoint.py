"""Where a provider's requests go and what they carry, and which parts of that are secret."""

import base64
import re
from collections.abc import Iterator, Mapping
from urllib.parse import SplitResult, parse_qsl, quote_plus, unquote, urlencode, urlsplit

import attrs

import treadle
from treadle_config.settings import ProviderSettings
from treadle_core.values.errors import ModelError

ANTHROPIC_VERSION = "2023-06-01"
MAX_QUOTED_CHARS = 600
MIN_SECRET_CHARS = 4  # hiding every "1" or "on" would leave a message unreadable

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


@attrs.frozen(kw_only=True)
class Endpoint:
    name: str
    settings: ProviderSettings
    address: str  # the base URL without credentials or query, and so fit to be shown
    query: str = attrs.field(repr=False)
    headers: Mapping[str, str] = attrs.field(repr=False)
    secrets: frozenset[str] = attrs.field(repr=False)

    def __str__(self) -> str:
        return f"provider `{self.name}` at {self.address}"

    def url(self, path: str) -> str:
        """A path with a leading slash stands beside `/v1`; any other is under the base URL."""
        base = self.address.removesuffix("/v1") if path.startswith("/") else self.address + "/"
        return base + path + (f"?{self.query}" if self.query else "")

    def quote(self, words: str) -> str:
        """A server's own words, made fit for a log or a terminal."""
        for secret in sorted(self.secrets, key=len, reverse=True):
            words = words.replace(secret, "[hidden]")
        line = " ".join(words.split())[:MAX_QUOTED_CHARS]
        return "".join(filter(str.isprintable, line))


def resolve(name: str, settings: ProviderSettings, environ: Mapping[str, str]) -> Endpoint:
    """Raises ModelError if the address is malformed, or a key is missing or cannot be sent."""
    url = _split(name, settings.base_url)
    query = dict(parse_qsl(url.query)) | dict(settings.query_params)
    private = dict(_private_headers(name, settings, url, environ))
    headers = {"user-agent": f"treadle/{treadle.__version__}", "content-type": "application/json"}
    if settings.wire_api == "anthropic":
        headers["anthropic-version"] = ANTHROPIC_VERSION
    secrets = {
        form
        for value in (*private.values(), *query.values(), unquote(url.password or ""))
        for form in (value, value.rpartition(" ")[2], quote_plus(value))
        if len(form) >= MIN_SECRET_CHARS
    }
    return Endpoint(
        name=name,
        settings=settings,
        address=f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path.rstrip('/')}",
        query=urlencode(query),
        headers=headers | private,
        secrets=frozenset(secrets),
    )


def _split(name: str, base_url: str) -> SplitResult:
    try:
        url = urlsplit(base_url.strip())
        if url.scheme in ("http", "https") and url.hostname and url.port != 0:
            return url
    except ValueError:
        pass
    raise ModelError(
        f"`model_providers.{name}.base_url` is not an address like http://localhost:8000/v1"
    )


def _private_headers(
    name: str, settings: ProviderSettings, url: SplitResult, environ: Mapping[str, str]
) -> Iterator[tuple[str, str]]:
    table = f"model_providers.{name}"
    if url.username:
        login = unquote(f"{url.username}:{url.password or ''}").encode()
        yield "authorization", f"Basic {base64.b64encode(login).decode()}"
    if token := settings.experimental_bearer_token:
        yield _header("authorization", f"Bearer {token}", f"`{table}.experimental_bearer_token`")
    elif variable := settings.env_key:
        if not (key := environ.get(variable, "").strip()):
            raise ModelError(
                f"provider `{name}` needs an API key: set {variable} where treadle is started"
            )
        if settings.wire_api == "anthropic":
            yield _header("x-api-key", key, variable)
        else:
            yield _header("authorization", f"Bearer {key}", variable)
    for header, value in settings.http_headers.items():
        yield _header(header, value, f"`{table}.http_headers`")
    for header, variable in settings.env_http_headers.items():
        if value := environ.get(variable, "").strip():
            yield _header(header, value, f"{variable} or its name in `{table}.env_http_headers`")


def _header(name: str, value: str, source: str) -> tuple[str, str]:
    value = value.strip()
    if not (_HEADER_NAME.fullmatch(name) and value.isascii() and value.isprintable()):
        raise ModelError(f"{source} holds a character that cannot be sent in an HTTP header")
    return name.lower(), value
