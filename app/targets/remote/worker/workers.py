"""The processes that a job has on a remote machine. It connects when the first is needed."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from app.errors import MachineLostError
from app.host.cpus import clusters_of, masked
from app.integrity import sha256_of
from app.measure.processes import ModelProcess, Processes, Value
from app.messages import LocalFile, RemoteSetup
from app.runtimes import elf
from app.runtimes.libraries import misfit
from app.runtimes.protocol import one_line
from app.targets.remote.worker import wire
from app.targets.remote.worker.build import architecture_of
from app.targets.remote.worker.installation import Installation
from app.targets.remote.worker.link import Link
from app.targets.remote.worker.load_meter import RemoteLoadMeter
from app.targets.remote.worker.process import RemoteProcess
from app.targets.remote.worker.wire import Command, RubbishError
from benchd.jobs import Cluster, CpuMask


class RemoteWorkers(contextlib.AbstractContextManager["RemoteWorkers"]):
    """Use it in a `with` block, whose end closes the link."""

    def __init__(self, remote: RemoteSetup, host: Processes, files: Mapping[str, LocalFile]) -> None:
        self.remote, self.host, self.name = remote, host, remote.machine.name
        self.cpus = frozenset(remote.machine.tops_khz)
        self._files = {file.path: file for file in files.values()}
        self._placed: dict[Path, str] = {}
        self.processes: dict[int, RemoteProcess] = {}
        self._link: Link | None = None

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if self._link:
            if isinstance(error, RubbishError):
                self._link.reject(error)
            self._link.close()

    @functools.cached_property
    def installation(self) -> Installation:
        return Installation(self.remote)

    @property
    def link(self) -> Link:
        if not self._link:
            self._link = Link(self.installation)
            self._link.open()
        return self._link

    def _locked(self) -> Installation:
        """Another computer may be measuring there. A push would disturb its job, or replace its libraries."""
        _ = self.link
        return self.installation

    def library(self, runtime: str) -> str:
        """The path there of the runtime's library, which is pushed if it is missing."""
        return self._locked().library(runtime)

    @property
    def architecture(self) -> str:
        return architecture_of(self.remote.machine, self.remote.section)

    def why_unloadable(self, library: str, cause: str) -> str:
        """The loader calls a library for another processor a missing file, so its header is read."""
        path = str(self.installation.vendor_library(library))
        header = self.link.ask(Command.READ_FILE, wire.text(path)).fields.sized()
        return misfit(elf.processor_in(bytes(header)), self.architecture) or one_line(cause)

    def place(self, path: Path) -> str:
        """The path there of a file on this computer, which is pushed if it is missing."""
        if path not in self._placed:
            file = self._files.get(path)
            sha256, name = (file.sha256, file.name) if file else (sha256_of(path), path.name)
            self._placed[path] = self._locked().place(path, sha256, name)
        return self._placed[path]

    @contextlib.contextmanager
    def start(
        self, cpus: frozenset[int] | None, stage: str, padding: int = 0, *, remembers: bool = False
    ) -> Iterator[RemoteProcess]:
        """A fresh process, which is stopped at the end of the block. Later ones have higher ids."""
        process = RemoteProcess(self, max(self.processes, default=0) + 1, stage)
        self.processes[process.id], process.remembers = process, remembers
        try:
            process.start(padding)
            process.pin(cpus or self.cpus)  # Otherwise it would have the supervisor's CPUs.
            yield process
        except RubbishError as rubbish:
            self.link.reject(rubbish)
        finally:
            with contextlib.suppress(MachineLostError):  # The link's next use raises it again.
                process.stop()
            del self.processes[process.id]

    def ask(
        self,
        call: Callable[[ModelProcess], Value],
        cpus: frozenset[int] | None,
        stage: str,
        limit_s: float | None = None,
    ) -> Value:
        with self.start(cpus, stage) as process, process.limited(limit_s):
            return call(process)

    def clusters(self) -> Mapping[Cluster, frozenset[int]]:
        return clusters_of(self.remote.machine.tops_khz)

    def fastest(self, cpus: frozenset[int], count: int) -> frozenset[int]:
        return frozenset(sorted(cpus, key=lambda cpu: (self.remote.machine.tops_khz[cpu], cpu))[-count:])

    def take_cpus(self, threads: int, mask: CpuMask | None = None) -> frozenset[int]:
        """As on this machine, the slowest CPU is left to the supervisor and the link, unless the threads need it."""
        usual = self.fastest(self.cpus, max(len(self.cpus) - 1, threads))
        cpus = masked(mask, self.cpus, self.clusters()) if mask else usual
        self.keep_to(spare := self.cpus - cpus or cpus, spare)
        return cpus

    def keep_to(self, planner_cpus: frozenset[int], other_cpus: frozenset[int]) -> None:
        self.link.ask(Command.PIN, wire.listed(list(map(wire.u32, planner_cpus))))

    def load_meter(self) -> RemoteLoadMeter:
        return RemoteLoadMeter(self.link, self.installation)
