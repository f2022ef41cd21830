"""Configuration, from IMPUTO_* environment variables."""

import re
from pathlib import Path

from pydantic import Field, SecretStr, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="IMPUTO_", env_ignore_empty=True)

    store: Path = Path("models_store")
    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)
    device: str = Field("auto", pattern=r"^(auto|cpu|cuda|cuda:\d+)$")
    api_keys: SecretStr = SecretStr("")
    max_body_mb: float = Field(200, gt=0)
    cache_mb: float = Field(1024, ge=0)
    database_url: str | None = None
    storage_url: str | None = None

    @field_validator("database_url", "storage_url")
    @classmethod
    def _refuse_remote_stores(cls, value: str | None) -> None:
        """Ignoring them would keep the user's data somewhere else than they think."""
        if value:
            raise ValueError("this version keeps everything in the IMPUTO_STORE folder, so unset it")

    @property
    def keys(self) -> list[str]:
        return [key for key in re.split(r"[,\s]+", self.api_keys.get_secret_value()) if key]
