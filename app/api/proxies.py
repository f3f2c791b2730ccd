"""What a reverse proxy tells the server: that it is there, and under which sub-path."""

import re
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.api.problems import problem
from benchd.fields import quote

_FORWARDING = re.compile(
    r"(x-(original-)?)?forwarded(-.*)?|via|(x-real|x-client|true-client|cf-connecting)-ip"
)
# The page at /docs has the prefix in a script, and a Location that began with // would name another host.
_PREFIX = re.compile(r"(/[A-Za-z0-9._~@+-]{1,100}){0,10}")


def forwarding_header(headers: Headers) -> str | None:
    """The name of a header that only a proxy adds."""
    return next((name for name in headers if _FORWARDING.fullmatch(name)), None)


class SubPath:
    """Puts the sub-path that a proxy has removed back into the addresses that the server gives out."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        prefix = Headers(scope=scope).get("x-forwarded-prefix", "").rstrip("/")
        if not _PREFIX.fullmatch(prefix):
            detail = f"X-Forwarded-Prefix: {quote(prefix)} is not a plain path; set it to one like /benchd/"
            return await problem(422, "invalid_parameter", detail)(scope, receive, send)
        scope["root_path"], scope["path"] = prefix, prefix + scope["path"]

        async def send_with_prefix(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                if location := headers.get("location"):
                    headers["Location"] = _public_path(location, prefix)
            await send(message)

        await self._app(scope, receive, send_with_prefix)


def _public_path(location: str, prefix: str) -> str:
    url = urlsplit(location)
    if url.netloc:  # The router's redirect has the prefix, but only the caller knows the scheme and the host.
        return url._replace(scheme="", netloc="").geturl()
    return prefix + location
