"""Configuration, from IMPUTO_* environment variables."""

import re
from pathlib import Path

from pydantic import Field, SecretStr, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

_ROUTES = (
    "datasets",
    "docs",
    "health",
    "impute",
    "jobs",
    "methods",
    "metrics",
    "models",
    "openapi.json",
    "pool",
    "workbench",
)


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="IMPUTO_", env_ignore_empty=True)

    store: Path = Path("models_store")
    database_url: SecretStr | None = None
    storage_url: str | None = Field(None, pattern=r"^s3://[^/@?]+(/[^?]*)?$")
    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)
    root_path: str = ""
    processes: int = Field(1, ge=1)
    device: str = Field("auto", pattern=r"^(auto|cpu|cuda|cuda:\d+)$")
    api_keys: SecretStr = SecretStr("")
    impute_keys: SecretStr = SecretStr("")
    metrics_keys: SecretStr = SecretStr("")
    max_body_mb: float = Field(4096, gt=0)
    max_requests: int = Field(128, ge=1)
    max_queued_jobs: int = Field(100, ge=1)
    work_memory_mb: float = Field(768, gt=0)
    cache_mb: float = Field(1024, ge=0)
    job_timeout_seconds: float = Field(24 * 3600, gt=0)
    job_memory_mb: float | None = Field(None, gt=0)
    dead_after_seconds: float = Field(30, ge=1)
    log_level: str = Field("info", pattern=r"^(info|warning|error)$")

    @field_validator("root_path")
    @classmethod
    def _a_sub_path(cls, path: str) -> str:
        parts = [part for part in path.split("/") if part]
        if not all(re.fullmatch(r"[\w~-][\w.~-]*", part, re.ASCII) for part in parts):
            raise ValueError("give a path such as /imputo, of letters, digits and - _ . ~")
        if parts and parts[0] in _ROUTES:
            raise ValueError("begin it with another word than one of Imputo's routes, which could not be told from it")
        return "".join(f"/{part}" for part in parts)

    @field_validator("database_url")
    @classmethod
    def _only_postgresql(cls, url: SecretStr | None) -> SecretStr | None:
        if url and not re.match(r"postgres(ql)?(\+psycopg)?://", url.get_secret_value()):
            raise ValueError("give postgresql://USER:PASSWORD@HOST/DATABASE, or unset it for SQLite in IMPUTO_STORE")
        return url
