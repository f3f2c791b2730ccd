"""Machines, and the runtimes and devices that were found to work on them."""

from datetime import datetime

from pydantic import BaseModel, ConfigDict, Field

from benchd.catalog import Notice
from benchd.fields import Choice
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


class MachineState(Choice):
    ONLINE = "online"
    BUSY = "busy"
    DRAINING = "draining"
    LOST = "lost"


class Vitals(BaseModel):
    """What changes while a machine is online. A figure that the machine does not give is null."""

    model_config = ConfigDict(allow_inf_nan=False)

    temperature_c: float | None = Field(None, description="Of its hottest sensor.")
    load_average_1m: float | None = None
    battery_pct: float | None = None
    canary_ms: float | None = Field(
        None, gt=0, description="Its time for a fixed small model, by which a pool's machines are compared."
    )
    held_by: str | None = Field(
        None,
        max_length=500,
        description="Another benchd process on the machine, for which its agent must wait.",
    )


class MachineInfo(Vitals, Machine):
    runtimes: list[RuntimeStatus]
    devices: list[DeviceStatus]
    probed_at: datetime
    cpus: list[int] = Field([], description="The CPUs that jobs may use.")
    binary_flags: list[str] = Field([], description="Those that a phone's `benchmark_model` has.")
    state: MachineState = MachineState.ONLINE
    draining: bool = Field(False, description="It takes no new job. This outlasts a restart of its agent.")
    job: str | None = Field(None, description="The id of the job that it runs.")
    seen_at: datetime | None = Field(None, description="When its agent last called.")
    warnings: list[Notice] = Field([], description="How it differs from its pool.")

    def as_reported(self) -> Machine:
        return Machine(
            **{name: getattr(self, name) for name in Machine.model_fields.keys() - Vitals.model_fields}
        )


class Machines(Page[MachineInfo]):
    pools: list[str]
