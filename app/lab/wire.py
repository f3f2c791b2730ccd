"""What an agent and its server send each other over HTTP. Nothing in it can run code or name a location."""

import dataclasses
import io
import zipfile
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BaseModel, Field, field_validator

from app.analysis.costs.calibration import Calibration
from app.analysis.costs.table import Points, SeriesKey
from app.errors import InvalidError
from app.messages import JobPayload, Outcome, ProfileKey, StoredProfile
from app.scheduling.distribution import TimingDistribution
from benchd import CostMeasurement, FileInfo, Notice, Profile, parse_job
from benchd.catalog import ModelFacts
from benchd.fields import plain_text, quote
from benchd.jobs import LOCAL_POOL
from benchd.reports import BackgroundLoad, Machine, Result

PROTOCOL_HEADER = "Benchd-Protocol"
PROTOCOL = OLDEST_PROTOCOL = 1
"""A server takes agents of these protocols and those between. An added field needs no new number."""
MAX_RESULT_BYTES = 2**30
SESSION_PATTERN = r"^[0-9a-f]{32}$"
_FOR_THE_SERVER = {"paths", "rerun_of", "inherit"}
"""A job's fields that no agent needs, and that an older one would refuse."""
_SUMMARY, _LOG = "summary.json", "log"


def check_names(pool: str, name: str) -> None:
    for field, text in (("pool", pool), ("name", name)):
        if not (0 < len(text) <= 200 and text.isprintable() and "/" not in text and text.strip(". ")):
            raise InvalidError(
                "invalid_name",
                f"{field}: {quote(text)} will not do; use 1 to 200 printable characters, but no slash",
            )
    if pool.lower() == LOCAL_POOL:
        raise InvalidError("invalid_name", "pool: `local` is the server's own machine; choose another name")


class Standing(BaseModel):
    """The server's answer to an agent that joins, and to each of its status reports."""

    temporal_address: str
    temporal_namespace: str
    heartbeat_s: float
    draining: bool


class Fault(BaseModel):
    message: str | None = Field(None, description="What went wrong with the machine, if anything did.")

    @field_validator("message")
    @classmethod
    def _one_line(cls, message: str | None) -> str | None:
        return message and plain_text(" ".join(message.split()))


class WirePayload(BaseModel):
    job: dict[str, Any]
    """Parsed apart, so that an older agent can say what it does not know."""
    files: list[tuple[FileInfo, ModelFacts | None]]
    max_records: int
    profiles: list[tuple[ProfileKey, StoredProfile]]
    transfers: list[tuple[SeriesKey, Points]]
    wants_canary: bool
    """The machine's last canary set it apart, which may have passed."""

    @classmethod
    def of(cls, payload: JobPayload, wants_canary: bool) -> Self:
        return cls(
            job=payload.job.model_dump(mode="json", exclude=_FOR_THE_SERVER),
            files=list(payload.files),
            max_records=payload.max_records,
            profiles=list(payload.profiles.items()),
            transfers=list(payload.transfers.items()),
            wants_canary=wants_canary,
        )

    def payload(self) -> JobPayload:
        return JobPayload(
            parse_job(self.job), self.files, self.max_records, dict(self.profiles), dict(self.transfers)
        )


class _Summary(BaseModel):
    """An outcome without its samples."""

    result: Result | None
    warnings: list[Notice]
    background_load: BackgroundLoad | None
    profiles: list[tuple[ProfileKey, float]]
    conduct: list[tuple[ProfileKey, TimingDistribution]]
    costs: list[CostMeasurement]
    calibrations: list[Calibration]
    run_profiles: dict[Annotated[int, Field(ge=0, lt=2**31)], Profile]
    machine: Machine | None
    error: Notice | None


def pack(outcome: Outcome, log: bytes) -> bytes:
    """An uncompressed zip file: the summary, the log, and a .npy file for each series of samples."""
    fields = {field.name: getattr(outcome, field.name) for field in dataclasses.fields(outcome)}
    fields |= {name: list(fields[name].items()) for name in ("profiles", "conduct")}
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr(_SUMMARY, _Summary(**fields).model_dump_json())
        archive.writestr(_LOG, log)
        for name, values in outcome.samples.items():
            with archive.open(f"{name}.npy", "w") as member:
                np.save(member, values, allow_pickle=False)
    return packed.getvalue()


def unpack(path: Path) -> tuple[Outcome, bytes]:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > path.stat().st_size:
                raise ValueError("it is compressed")
            fields = dict(_Summary.model_validate_json(archive.read(_SUMMARY)))
            samples = {
                name.removesuffix(".npy"): np.load(io.BytesIO(archive.read(name)), allow_pickle=False)
                for name in archive.namelist()
                if name.endswith(".npy")
            }
            if (fields["result"] is None) == (fields["error"] is None):
                raise ValueError("it must hold either a result or an error")
            fields |= {name: dict(fields[name]) for name in ("profiles", "conduct")}
            return Outcome(**fields, samples=samples), archive.read(_LOG)
    except (zipfile.BadZipFile, KeyError, ValueError, EOFError, MemoryError) as error:
        raise InvalidError("invalid_result", f"the result cannot be read: {str(error)[:500]}") from None
