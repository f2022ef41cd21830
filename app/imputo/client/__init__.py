"""The Python client. It loads neither torch nor any of the server, and SQLAlchemy only to reach a database."""

from imputo.client.client import Client
from imputo.client.errors import ClientError, JobError, RefusedError, UnreachableError
from imputo.connectors.places import DatabaseError, DatabaseTable
from imputo.frames.filled import Filled

__all__ = [
    "Client",
    "ClientError",
    "DatabaseError",
    "DatabaseTable",
    "Filled",
    "JobError",
    "RefusedError",
    "UnreachableError",
]
