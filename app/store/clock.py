"""Keeps a job's times right when the date jumps, as it does at each boot of a board without a clock battery.

A job's row notes the boot in which its times were read, and the offset between the date and the time since that
boot. When the offset changes, the date has jumped, and the times of unfinished jobs move with it.
"""

import time
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

import sqlalchemy as sa

from app.host.clock import boot_id, uptime_s
from app.store.tables import jobs

_SMALLEST_JUMP_S = 0.1
_TIMES = "created_at", "start_by", "started_at"


@dataclass(frozen=True)
class Clock:
    """One reading."""

    now: datetime
    boot_id: str
    offset_s: float

    def columns(self) -> dict[str, Any]:
        return {"boot_id": self.boot_id, "clock_offset_s": self.offset_s}

    def adjusted(self, job: sa.Row[Any]) -> dict[str, Any]:
        """The job's times as they read on this clock. Only `start_by` can then be in the future."""
        jump_s = self.offset_s - job.clock_offset_s if job.boot_id == self.boot_id else 0
        jump = timedelta(seconds=jump_s if abs(jump_s) > _SMALLEST_JUMP_S else 0)
        shift = min(jump, self.now - (job.started_at or job.created_at))
        times = {name: value + shift for name in _TIMES if (value := getattr(job, name))}
        return times | self.columns()

    @property
    def is_another_boot(self) -> sa.ColumnElement[bool]:
        """Also true for a job that a server on another host added."""
        return jobs.c.boot_id.is_distinct_from(self.boot_id)

    @property
    def has_jumped(self) -> sa.ColumnElement[bool]:
        return ~self.is_another_boot & (sa.func.abs(jobs.c.clock_offset_s - self.offset_s) > _SMALLEST_JUMP_S)

    @property
    def is_past_start_by(self) -> sa.ColumnElement[bool]:
        """By the date alone, which may have jumped."""
        return jobs.c.start_by.is_not(None) & (jobs.c.start_by <= self.now)

    @property
    def is_late(self) -> sa.ColumnElement[bool]:
        """The job is known to have waited for its whole `queue_timeout_s`."""
        return self.is_past_start_by & ~self.is_another_boot & ~self.has_jumped


def read() -> Clock:
    while True:
        before_s, date_s, after_s = uptime_s(), time.time(), uptime_s()
        if after_s - before_s < _SMALLEST_JUMP_S / 10:  # A pause between the reads would look like a jump.
            return Clock(datetime.fromtimestamp(date_s, UTC), boot_id(), date_s - after_s)
