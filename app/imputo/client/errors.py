"""What the client raises."""

from typing import Any

from imputo.errors import ImputoError


class ClientError(ImputoError):
    pass


class UnreachableError(ClientError):
    """No answer came, on any try."""


class RefusedError(ClientError):
    def __init__(self, status: int, detail: str, request_id: str | None) -> None:
        super().__init__(status, detail, request_id)
        self.status, self.detail, self.request_id = status, detail, request_id

    def __str__(self) -> str:
        return f"{self.detail} (HTTP {self.status})"


class JobError(ClientError):
    """The job failed or was cancelled."""

    def __init__(self, job: dict[str, Any]) -> None:
        super().__init__(job)
        self.job = job

    def __str__(self) -> str:
        return f"Job {self.job['id']} {'failed: ' + self.job['error'] if self.job['error'] else 'was cancelled.'}"
