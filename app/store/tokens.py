"""Bearer tokens. Only their hashes are stored; they need no salt, because each is 256 random bits."""

import hashlib
import secrets
from datetime import datetime
from typing import Any

import sqlalchemy as sa
from pydantic import BaseModel

from app.errors import ConflictError, ForbiddenError, NotFoundError
from app.store.database import Database
from app.store.sharing import Shared
from app.store.tables import now, tokens
from benchd.access import Scope
from benchd.fields import quote, suggest

_LIVE = tokens.c.revoked_at.is_(None)
_BY_DIGEST = sa.select(tokens).where(_LIVE, tokens.c.sha256 == sa.bindparam("sha256"))
_ANY = sa.select(tokens.c.name).limit(1)


class Token(BaseModel, from_attributes=True, frozen=True):
    name: str
    scope: Scope
    created_at: datetime
    revoked_at: datetime | None
    pool: str | None


def new_secret() -> str:
    return f"benchd_{secrets.token_urlsafe(32)}"


def digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


class Tokens:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._by_digest = Shared[str, sa.Row[Any] | None](
            lambda sha256: database.row(_BY_DIGEST, sha256=sha256)
        )
        self._any = Shared[None, sa.Row[Any] | None](lambda _: database.row(_ANY))

    async def create(self, name: str, scope: Scope) -> str:
        secret = new_secret()
        insert = tokens.insert().values(sha256=digest(secret), name=name, scope=scope.value, created_at=now())
        try:
            await self._database.change(insert)
        except sa.exc.IntegrityError:
            raise ConflictError(
                "token_exists", f"a token named {quote(name)} exists; revoke it, or choose another name"
            ) from None
        return secret

    async def revoke(self, name: str) -> None:
        """The row stays, so that revoking the last token does not open the server to all."""
        revoke = tokens.update().where(_LIVE, tokens.c.name == name).values(revoked_at=now())
        if not (await self._database.change(revoke)).rowcount:
            live = [token.name for token in await self.all() if not token.revoked_at]
            raise NotFoundError(
                "unknown_token", f"there is no live token {quote(name)}; {suggest(name, live)}"
            )

    async def bind(self, name: str, pool: str) -> None:
        """Binds a token to the first pool that it is used for, and refuses any other pool."""
        token = tokens.update().where(_LIVE, tokens.c.name == name).returning(tokens.c.pool)
        bind = token.values(pool=sa.func.coalesce(tokens.c.pool, pool))
        bound = (await self._database.change(bind)).scalar()
        if bound != pool:
            raise ForbiddenError(
                "wrong_pool",
                f"pool: this token serves the pool {quote(bound or '')}; `benchd token create` makes another",
            )

    async def all(self) -> list[Token]:
        rows = await self._database.rows(sa.select(tokens).order_by(tokens.c.created_at))
        return list(map(Token.model_validate, rows))

    async def find(self, secret: str) -> Token | None:
        return Token.model_validate(row) if (row := await self._by_digest(digest(secret))) else None

    async def ever_made(self) -> bool:
        return bool(await self._any(None))
