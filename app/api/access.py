"""Who may call: holders of a bearer token. A loopback server without tokens admits this machine's programs."""

import hmac
import ipaddress
import logging
from dataclasses import dataclass
from typing import Annotated
from urllib.parse import urlsplit

from fastapi import Depends, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from app.api.proxies import forwarding_header
from app.api.throttle import Throttle
from app.errors import ForbiddenError, UnauthenticatedError
from app.settings import Settings
from app.store.tokens import Tokens, digest
from benchd.access import Scope
from benchd.fields import quote

logger = logging.getLogger(__name__)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


@dataclass(frozen=True)
class Caller:
    name: str
    scope: Scope
    pool: str | None = None
    """The pool that an agent's token is bound to."""


class Gatekeeper:
    def __init__(self, settings: Settings, tokens: Tokens, *, exposed: bool, own_token: str) -> None:
        """`own_token` admits the command that started this server. It does not make other callers need a token."""
        self._tokens = tokens
        self._origins = settings.cors_origins
        admin_token = settings.admin_token and settings.admin_token.get_secret_value()
        self._admin_digests = [digest(secret) for secret in (admin_token, own_token) if secret]
        self.throttle = Throttle(settings.max_writes_per_minute)
        self._closed = exposed or bool(admin_token)

    async def is_closed(self) -> bool:
        self._closed = self._closed or await self._tokens.ever_made()
        return self._closed

    async def warn_if_open(self) -> None:
        if not await self.is_closed():
            logger.warning(
                "this server has no tokens, so whoever reaches its port is an admin. It cannot detect a proxy or"
                " a tunnel that adds no headers, such as a plain nginx proxy_pass: before you use one, run"
                " `benchd token create NAME --scope admin`"
            )

    async def identify(self, request: Request, secret: str | None) -> Caller:
        if secret and any(hmac.compare_digest(digest(secret), known) for known in self._admin_digests):
            return Caller("", Scope.ADMIN)
        if not await self.is_closed():
            _refuse_forwarded(request)
            self._refuse_other_sites(request)
            return Caller("", Scope.ADMIN)
        if not secret:
            raise UnauthenticatedError(
                "token_required",
                "Authorization: this server needs `Bearer TOKEN` (BENCHD_TOKEN for the command);"
                " `benchd token create` makes one",
            )
        token = await self._tokens.find(secret)
        if token is None:
            raise UnauthenticatedError(
                "invalid_token",
                "Authorization: the token is unknown or revoked; `benchd token create` makes one",
            )
        return Caller(token.name, token.scope, token.pool)

    def _refuse_other_sites(self, request: Request) -> None:
        """A page in the user's browser can reach loopback: by a form, or by pointing its own name here."""
        host, origin = request.headers.get("host", "").lower(), request.headers.get("origin")
        try:
            local = is_loopback(urlsplit(f"//{host}").hostname or "")
        except ValueError:
            local = False
        if not local:
            raise ForbiddenError(
                "foreign_host",
                f"Host: without tokens this server answers only as localhost, not {quote(host)};"
                " use that, or run `benchd token create`",
            )
        # `*` among the origins does not count here: it would hand this machine to every site.
        if origin is not None and origin.lower() not in {f"http://{host}", *self._origins} - {"*"}:
            raise ForbiddenError(
                "foreign_origin",
                f"Origin: pages from {quote(origin)} may not use this server; add it to BENCHD_CORS_ORIGINS",
            )


def _refuse_forwarded(request: Request) -> None:
    """A proxy connects from loopback, but its callers may be anywhere."""
    if name := forwarding_header(request.headers):
        raise ForbiddenError(
            "proxy_needs_tokens",
            f"{name.title()}: the request came through a proxy, and this server has no tokens;"
            " run `benchd token create NAME --scope admin` on the server, and send that token",
        )


_Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


def _scope_for(method: str, route: str) -> Scope:
    if route.startswith("/agents/"):
        return Scope.AGENT
    if method in ("GET", "HEAD") or route == "/predictions":
        return Scope.READ
    return Scope.ADMIN if method == "DELETE" or route.startswith("/machines/") else Scope.SUBMIT


async def authorise(request: Request, credentials: _Bearer) -> Caller:
    gatekeeper: Gatekeeper = request.app.state.gatekeeper
    caller = await gatekeeper.identify(request, credentials.credentials if credentials else None)
    needed = _scope_for(request.method, route := request.scope["route"].path)
    if not caller.scope.allows(needed):
        raise ForbiddenError(
            "insufficient_scope",
            f"Authorization: the token's scope is {caller.scope}; this call needs the scope {needed}",
        )
    if needed == Scope.SUBMIT and not route.endswith("/cancel"):
        gatekeeper.throttle.admit(caller.name)
    return caller


Authorised = Annotated[Caller, Depends(authorise)]
