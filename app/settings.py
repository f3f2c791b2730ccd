"""The BENCHD_* settings, built once and passed down. docs/operating.md describes each."""

import shlex
import socket
import sys
from pathlib import Path
from typing import Annotated

from pydantic import Field, FilePath, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from app.errors import SetupError
from app.host import memory, places


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="BENCHD_", env_ignore_empty=True, frozen=True)

    data_dir: Path = Field(default_factory=places.data_dir)
    database_url: SecretStr | None = None
    lock_file: Path = Field(default_factory=places.lock_file)
    machine_name: str = Field(default_factory=socket.gethostname)
    run_jobs: bool = True
    portable_host: bool = False
    devices: Path | None = None
    ssh_options: Annotated[tuple[str, ...], NoDecode] = ()
    admin_token: SecretStr | None = None
    cors_origins: Annotated[list[str], NoDecode] = []

    max_model_bytes: int = Field(2 * 2**30, gt=0)
    max_job_bytes: int = Field(2**20, gt=0)
    max_iterations: int = Field(1_000_000, gt=0)
    max_job_samples: int = Field(10_000_000, gt=0)
    memory_limit_bytes: int = Field(default_factory=lambda: int(memory.usable_bytes() * 0.8), gt=0)
    inspection_timeout_s: float = Field(60, gt=0)
    max_queued_jobs: int = Field(10_000, gt=0)
    max_writes_per_minute: int = Field(6000, gt=0)
    stall_timeout_s: float = Field(30, gt=0, le=86_400)
    max_attempts: int = Field(3, gt=0)
    drain_s: float = Field(20, ge=0)

    temporal_address: str | None = None
    temporal_public_address: str | None = None
    temporal_namespace: str = "default"
    temporal_tls: bool = False
    temporal_tls_ca: FilePath | None = None
    temporal_tls_cert: FilePath | None = None
    temporal_tls_key: FilePath | None = None
    temporal_api_key: SecretStr | None = None
    heartbeat_s: float = Field(15, ge=2, le=3600)

    cache_bytes: int = Field(8 * 2**30, gt=0)
    cool_below_c: float = 70
    quiet_below_pct: float = Field(25, gt=0)
    settle_s: float = Field(60, ge=0)

    @field_validator("data_dir", "lock_file", "devices")
    @classmethod
    def _absolute(cls, path: Path | None) -> Path | None:
        if path and str(path := places.with_home(path)).startswith("~"):
            raise ValueError(f"{path.parts[0]} is no user's home folder; give the whole path")
        return path and path.absolute()

    @field_validator("portable_host")
    @classmethod
    def _only_linux_forks(cls, asked: bool) -> bool:
        return asked or sys.platform != "linux"

    @field_validator("ssh_options", mode="before")
    @classmethod
    def _split_options(cls, value: str | tuple[str, ...]) -> tuple[str, ...]:
        if not isinstance(value, str):
            return value
        return tuple(shlex.split(value.replace("\\", "\\\\") if sys.platform == "win32" else value))

    @field_validator("cors_origins", mode="before")
    @classmethod
    def _split_origins(cls, value: str | list[str]) -> list[str]:
        """Takes `a,b` and the JSON list that other services' settings use."""
        origins = value.split(",") if isinstance(value, str) else value
        return [origin for written in origins if (origin := written.strip(" []\"'").rstrip("/").lower())]


def load_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        causes = (f"BENCHD_{str(item['loc'][0]).upper()}: {item['msg']}" for item in error.errors())
        raise SetupError("invalid_setting", "; ".join(causes)) from None
