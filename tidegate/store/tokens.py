"""Personal tokens and the browser sessions made from them. Only digests are kept.

Both are 256 random bits, so a fast hash is as good as a slow one.
"""

import secrets
import time
from datetime import UTC, datetime, timedelta
from typing import Literal

from sqlalchemy import ColumnElement, Executable, delete, insert, select, update

from tidegate.core.value import Value, digest_of
from tidegate.store.database import Records
from tidegate.store.tables import from_ms, sessions, tokens

_PREFIX = "tg_"  # lets a secret scanner know one
_LIFETIME = timedelta(days=90)
_MILLISECOND = timedelta(milliseconds=1)


class PersonalToken(Value):
    """A personal token's record, without its secret."""

    id: str
    principal: str
    created_at: datetime
    expires_at: datetime | None = None
    revoked: bool = False

    @property
    def state(self) -> Literal["valid", "expired", "revoked"]:
        if self.revoked:
            return "revoked"
        return "expired" if self.expires_at and self.expires_at <= datetime.now(UTC) else "valid"


class Tokens(Records):
    """Creates, finds and revokes personal tokens and browser sessions."""

    def create(self, principal: str, lifetime: timedelta = _LIFETIME) -> tuple[PersonalToken, str]:
        """Create a token, and return its record and its secret, which cannot be had again."""
        now, secret = _now_ms(), _PREFIX + secrets.token_urlsafe(32)
        expires = now + lifetime // _MILLISECOND
        row = {"id": secrets.token_hex(6), "digest": _digest(secret), "principal": principal}
        adding = insert(tokens).values(**row, revoked=False, created_ms=now, expires_ms=expires)
        return self._read(adding.returning(tokens))[0], secret

    def revoke(self, token_id: str) -> None:
        self._database.execute(update(tokens).filter_by(id=token_id).values(revoked=True))

    def all(self) -> list[PersonalToken]:
        return self._read(select(tokens).order_by(tokens.c.created_ms, tokens.c.id))

    def find(self, secret: str) -> PersonalToken | None:
        """Return the token with this secret, whatever its state."""
        return next(iter(self._read(select(tokens).filter_by(digest=_digest(secret)))), None)

    def by_secret(self, secret: str) -> PersonalToken | None:
        """Return the token with this secret, if it is valid."""
        return self._valid(tokens.c.digest == _digest(secret))

    def by_session(self, session: str) -> PersonalToken | None:
        """Return the token behind this session, if both are valid."""
        current = (sessions.c.digest == _digest(session)) & (sessions.c.expires_ms > _now_ms())
        return self._valid(tokens.c.id.in_(select(sessions.c.token_id).where(current)))

    def open_session(self, token: PersonalToken, lifetime: timedelta) -> str:
        """Start a browser session and return its secret. Expired sessions are deleted."""
        session = secrets.token_urlsafe(32)
        self._keep(_digest(session), token, lifetime)
        return session

    def new_code(self, token: PersonalToken, lifetime: timedelta) -> str:
        """Make a code that signs a browser in once, for a link. It is good for nothing else."""
        code = secrets.token_urlsafe(32)
        self._keep(_code_digest(code), token, lifetime)
        return code

    def spend_code(self, code: str) -> PersonalToken | None:
        """Use a code up, and return the token behind it, if both were valid."""
        spending = delete(sessions).filter_by(digest=_code_digest(code)).returning(sessions)
        spent = [e.token_id for e in self._database.rows(spending) if e.expires_ms > _now_ms()]
        return self._valid(tokens.c.id.in_(spent))

    def close_session(self, session: str) -> None:
        self._database.execute(delete(sessions).filter_by(digest=_digest(session)))

    def _keep(self, digest: str, token: PersonalToken, lifetime: timedelta) -> None:
        now = _now_ms()
        row = {"digest": digest, "token_id": token.id, "expires_ms": now + lifetime // _MILLISECOND}
        with self._database.transaction() as connection:
            connection.execute(delete(sessions).where(sessions.c.expires_ms <= now))
            connection.execute(insert(sessions).values(**row))

    def _valid(self, condition: ColumnElement[bool]) -> PersonalToken | None:
        found = self._read(select(tokens).where(condition))
        return next((token for token in found if token.state == "valid"), None)

    def _read(self, query: Executable) -> list[PersonalToken]:
        return [
            PersonalToken(
                id=row.id,
                principal=row.principal,
                created_at=from_ms(row.created_ms),
                expires_at=from_ms(row.expires_ms) if row.expires_ms else None,
                revoked=row.revoked,
            )
            for row in self._database.rows(query)
        ]


def _digest(secret: str) -> str:
    return digest_of(secret.encode(errors="replace"))


def _code_digest(code: str) -> str:
    """No text encodes to the first byte, so no cookie can pass for a code, nor the reverse."""
    return digest_of(b"\xff" + code.encode(errors="replace"))


def _now_ms() -> int:
    return int(time.time() * 1000)
