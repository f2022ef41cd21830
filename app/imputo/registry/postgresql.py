"""Reads IMPUTO_DATABASE_URL."""

import re

from sqlalchemy import URL

from imputo.database_url import parse_url
from imputo.errors import SetupError

_DEFAULTS = {
    # Without these three, a server that vanished holds a request for many minutes.
    "connect_timeout": "5",
    "tcp_user_timeout": "20000",
    "keepalives_idle": "10",
    # Of several hosts, this takes the primary.
    "target_session_attrs": "read-write",
    # From a SQL_ASCII database, the driver would otherwise give bytes for text.
    "client_encoding": "utf8",
}


def read_url(text: str) -> tuple[URL, str | None]:
    """The URL for SQLAlchemy, and the schema that `?schema=` sets apart for Imputo."""
    url = parse_url(text, "IMPUTO_DATABASE_URL", ["schema"])
    given = {name: values[-1] for name, values in url.normalized_query.items()}
    url = url.difference_update_query(["schema"])
    url = url.update_query_dict({name: value for name, value in _DEFAULTS.items() if name not in given})
    if (schema := given.get("schema", "public")) == "public":
        return url, None
    if not re.fullmatch(r"[a-z_][a-z0-9_]{0,62}", schema):
        raise SetupError("The schema in IMPUTO_DATABASE_URL needs a name of small letters, digits and underscores.")
    return url.update_query_dict({"options": f"{given.get('options', '')} -c search_path={schema}".strip()}), schema
