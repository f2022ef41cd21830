"""Which API keys the service accepts."""

import ipaddress
import re
import secrets

from pydantic import SecretStr

from imputo.errors import SetupError
from imputo.registry.scratch import locked
from imputo.registry.storage import move_durably
from imputo.settings import Settings

KEY_FILE = "api_key"


def is_loopback(host: str) -> bool:
    try:
        return host.lower() in ("localhost", "127.0.0.1") or ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return False


def _split(keys: SecretStr) -> list[str]:
    return [key for key in re.split(r"[,\s]+", keys.get_secret_value()) if key]


def needs_generated_key(settings: Settings) -> bool:
    limited = _split(settings.impute_keys) or _split(settings.metrics_keys)
    return not _split(settings.api_keys) and (bool(limited) or not is_loopback(settings.host))


def full_keys(settings: Settings) -> list[str]:
    """Those that are set, or else the store's own, which is made on first use."""
    if keys := _split(settings.api_keys):
        return keys
    if settings.database_url:
        raise SetupError(
            "Set IMPUTO_API_KEYS. With IMPUTO_DATABASE_URL no key is made, since each machine's would differ."
        )
    if not settings.store.is_dir():
        raise SetupError(f"There is no store at {settings.store}. Set IMPUTO_STORE as the server has it.")
    path = settings.store / KEY_FILE
    with locked(settings.store):
        if not path.exists() or not path.read_text().strip():
            fresh = path.with_suffix(".new")
            fresh.touch(mode=0o600)
            fresh.write_text(secrets.token_urlsafe(32))
            move_durably(fresh, path)
    return [path.read_text().strip()]


def accepted_keys(settings: Settings) -> list[tuple[str, str | None]]:
    """Each with the one path that it is limited to, if any. Empty where no key is needed."""
    full = full_keys(settings) if needs_generated_key(settings) else _split(settings.api_keys)
    scopes = ((full, None), (_split(settings.impute_keys), "/impute"), (_split(settings.metrics_keys), "/metrics"))
    return [(key, path) for keys, path in scopes for key in keys]
