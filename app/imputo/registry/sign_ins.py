"""Browsers that have given a key. They are kept in the registry, so that signing out holds on every machine.

A browser has a random token, and the registry has that token's digest under the key. So neither gives the key away,
and a key that is withdrawn takes its sign-ins with it.
"""

import hmac
import secrets

from sqlalchemy import delete, select

from imputo.registry.records import SignIn, after, now
from imputo.registry.store import Store

LIFETIME_SECONDS = 12 * 3600


def _digest(key: str, token: str) -> str:
    return hmac.digest(key.encode(), token.encode(), "sha256").hex()


def sign_in(store: Store, key: str) -> str:
    """Gives the browser's token."""
    token = secrets.token_urlsafe(32)
    with store.writing() as session:
        session.execute(delete(SignIn).where(SignIn.expires_at <= now()))
        session.add(SignIn(id=_digest(key, token), expires_at=after(LIFETIME_SECONDS)))
    return token


def is_signed_in(store: Store, keys: list[str], token: str) -> bool:
    digests = [_digest(key, token) for key in keys]
    with store.reading() as session:
        return session.scalar(select(SignIn.id).where(SignIn.id.in_(digests), SignIn.expires_at > now())) is not None


def sign_out(store: Store, keys: list[str], token: str) -> None:
    if is_signed_in(store, keys, token):  # Anyone may ask, and must not hold up the writers by it.
        with store.writing() as session:
            session.execute(delete(SignIn).where(SignIn.id.in_([_digest(key, token) for key in keys])))
