"""Machines, and the runtimes and devices that were found to work on them."""

from datetime import datetime

from pydantic import BaseModel, Field

from benchd.jobs import Device, Runtime
from benchd.reports import Machine, Page


class RuntimeStatus(BaseModel):
    name: Runtime
    version: str | None
    problem: str | None = Field(description="Why it cannot be used, with the fix.")


class DeviceStatus(BaseModel):
    """One device through one runtime, as it answered a small model."""

    device: Device
    runtime: Runtime
    available: bool
    name: str | None = None
    software: bool = Field(False, description="The CPU does this device's work.")
    ran_sample: bool = Field(False, description="False if it loaded, but left the small model to the CPU.")
    problem: str | None = None


class MachineInfo(Machine):
    runtimes: list[RuntimeStatus]
    devices: list[DeviceStatus]
    probed_at: datetime


class Machines(Page[MachineInfo]):
    pools: list[str]
