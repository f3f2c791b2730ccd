"""benchd's public package: the job and report types, and a client for the service."""

from benchd.catalog import FileInfo, ModelInfo, Notice
from benchd.client import Client
from benchd.errors import ApiError, BenchdError, InvalidJobError, UnreachableError
from benchd.inputs import Fill, InputSpec
from benchd.jobs import Budgets, Device, Kind, Runtime
from benchd.latency import LatencyJob, LatencyResult
from benchd.machines import MachineInfo
from benchd.parsing import Job, parse_job
from benchd.reports import JobState, Machine, Report, Status
from benchd.scenario import ScenarioJob
from benchd.scenario_result import RequestRecord, ScenarioResult
from benchd.sweep import SweepJob, SweepResult
from benchd.version import __version__

__all__ = [
    "ApiError",
    "BenchdError",
    "Budgets",
    "Client",
    "Device",
    "FileInfo",
    "Fill",
    "InputSpec",
    "InvalidJobError",
    "Job",
    "JobState",
    "Kind",
    "LatencyJob",
    "LatencyResult",
    "Machine",
    "MachineInfo",
    "ModelInfo",
    "Notice",
    "Report",
    "RequestRecord",
    "Runtime",
    "ScenarioJob",
    "ScenarioResult",
    "Status",
    "SweepJob",
    "SweepResult",
    "UnreachableError",
    "__version__",
    "parse_job",
]
