"""Reads a database's URL. No message quotes any part of it, since in a faulty URL any part may be the password.

`setting` is what messages call the URL.
"""

import re
from collections.abc import Collection
from urllib.parse import unquote

from psycopg import pq
from psycopg.conninfo import conninfo_to_dict
from psycopg.errors import ProgrammingError
from sqlalchemy import URL, exc, make_url

from imputo.errors import SetupError

_POSTGRESQL = "postgresql+psycopg"
_FORM = "Give postgresql://USER:PASSWORD@HOST:PORT/DATABASE."


def _split_credentials(address: str, setting: str) -> tuple[str, str]:
    """At the last @, so that a password may hold one. The parsers would take the rest of it for the host."""
    if address.startswith("/"):
        return "", address
    credentials, _, place = address.rpartition("@")
    if re.search(r"\?\w+=", credentials):
        raise SetupError(
            f"{setting} does not show where its password ends. Write a ? in the password as %3F, and an @ in a "
            "parameter as %40."
        )
    return credentials, place


def _parse_postgresql_place(place: str) -> URL:
    hosts = re.split(r"[/?]", place)[0]
    if "," in hosts:
        # SQLAlchemy takes several hosts only as parameters.
        listed = conninfo_to_dict(f"postgresql://{hosts}")
        url = make_url(f"{_POSTGRESQL}://{place.removeprefix(hosts)}")
        url = url.update_query_dict({name: str(value) for name, value in listed.items()})
    else:
        url = make_url(f"{_POSTGRESQL}://{place}")
    url.get_dialect()().create_connect_args(url)  # checks the ports of several hosts
    return url


def _check_postgresql(url: URL, setting: str, own_parameters: Collection[str]) -> URL:
    given = {name: values[-1] for name, values in url.normalized_query.items()}
    url = url.set(database=given.get("dbname"), password=given.get("password"))
    url = url.difference_update_query(["dbname", "password"])
    if not url.database:
        raise SetupError(f"{setting} names no database. {_FORM}")
    if url.query.keys() - {*own_parameters, *(option.keyword.decode() for option in pq.Conninfo.get_defaults())}:
        allowed = " and ".join([*own_parameters, "those of libpq"])
        raise SetupError(f"{setting} has an unknown parameter after its ?. Keep only {allowed}, such as sslmode.")
    return url


def parse_url(text: str, setting: str, own_parameters: Collection[str] = ()) -> URL:
    """PostgreSQL is reached through psycopg, which Imputo installs, whatever driver the URL names."""
    scheme, separator, address = text.strip().partition("://")
    if not separator or not re.fullmatch(r"[\w+]+", scheme):
        raise SetupError(f"{setting} is not one that SQLAlchemy reads, such as sqlite:///FILE. {_FORM}")
    is_postgresql = scheme.partition("+")[0] in ("postgres", "postgresql")
    credentials, place = _split_credentials(address, setting)
    try:
        url = _parse_postgresql_place(place) if is_postgresql else make_url(f"{scheme}://{place}")
    except (exc.ArgumentError, ProgrammingError, ValueError):
        raise SetupError(f"{setting} has a host or a port that cannot be read. {_FORM}") from None
    user, _, password = credentials.partition(":")
    url = url.set(username=unquote(user) or None, password=unquote(password) or None)
    return _check_postgresql(url, setting, own_parameters) if is_postgresql else url
