"""What a worker and its child say to each other: JSON, never pickle."""

import json
from multiprocessing.connection import Connection
from typing import Any

USE_LESS_MEMORY = "Use fewer columns or draws, a lower effort, or a larger machine."

Message = dict[str, Any]


def send(channel: Connection, message: Message) -> None:
    channel.send_bytes(json.dumps(message, allow_nan=False).encode())


def receive(channel: Connection) -> Message | None:
    """None once the other side is gone."""
    try:
        return json.loads(channel.recv_bytes())
    except (EOFError, OSError):
        return None
