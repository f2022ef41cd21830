"""The worker's handle on the training process."""

import json
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress

from imputo.jobs import trainer
from imputo.jobs.trainer import Message


class Child:
    def __init__(self) -> None:
        # -P keeps the working directory off the import path. A session of its own keeps Ctrl-C for the worker.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", trainer.__name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def train(self, task: Message) -> Iterator[Message]:
        """Progress messages, and then one with the model or an error."""
        assert self._process.stdin and self._process.stdout
        with suppress(BrokenPipeError):
            print(json.dumps(task), file=self._process.stdin, flush=True)
        for line in self._process.stdout:
            if line.endswith("\n"):
                yield json.loads(line)
        if (code := self._process.wait()) == -9:
            yield {"error": f"The training process was killed, most likely for memory. {trainer.USE_LESS_MEMORY}"}
        else:
            yield {"error": f"The training process ended with code {code}. The server's log has the details."}

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()
