"""What a job is checked against."""

from collections.abc import Mapping
from dataclasses import dataclass

from app.engine.messages import LocalFile
from app.executor.inspector import Inspector
from app.settings import Settings
from benchd.jobs import Ref


@dataclass(frozen=True)
class Context:
    files: Mapping[Ref, LocalFile]
    settings: Settings
    inspector: Inspector
    cpus: frozenset[int]
    """Those of the pool's machine."""
