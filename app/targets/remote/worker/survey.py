"""Finds out what works on a remote machine through the worker, with small models."""

import pkgutil
import shlex
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial

import numpy as np

from app.errors import RunError
from app.host.processes import Parent
from app.measure import loading
from app.measure.processes import ModelProcess
from app.measure.timing import Extent, time_runs
from app.messages import RemoteSetup
from app.runtimes.devices import DeviceSetup
from app.runtimes.protocol import Load, Session
from app.targets.local.workers import LocalWorkers
from app.targets.probing import sample_of, try_devices
from app.targets.remote.steps import Step, take
from app.targets.remote.worker import build, wire
from app.targets.remote.worker.libraries import RUNTIMES
from app.targets.remote.worker.process import RemoteProcess
from app.targets.remote.worker.session import RemoteSession
from app.targets.remote.worker.workers import RemoteWorkers
from app.wording import joined
from benchd import Device, MachineInfo, Runtime
from benchd.machines import DeviceStatus, RuntimeStatus

_LIMIT_S = 120
_CANARY = "app.kinds.calibrate.canary:time_ms"


def _workers(parent: Parent, remote: RemoteSetup) -> RemoteWorkers:
    return RemoteWorkers(remote, LocalWorkers(parent, frozenset()), {})


def _probe(workers: RemoteWorkers, runtime: Runtime) -> tuple[RuntimeStatus, list[DeviceStatus]]:
    try:
        sample = sample_of(runtime)
        workers.library(runtime)  # A slow push must not count towards the time limit.
        version = workers.ask(
            lambda process: process.adapter(runtime).INFO.version, None, "starting", _LIMIT_S
        )
    except RunError as error:
        return RuntimeStatus(name=runtime, version=None, problem=error.message), []
    devices = try_devices(workers, runtime, sample, workers.remote.section.devices)
    return RuntimeStatus(name=runtime, version=version, problem=None), devices


def survey(parent: Parent, remote: RemoteSetup, tries_devices: bool) -> MachineInfo:
    """Without `tries_devices` it only starts the worker, so that no runtime is pushed before a job needs it."""
    with _workers(parent, remote) as workers:
        workers.link.ask(wire.Command.CLOCK)
        answers = [_probe(workers, runtime) for runtime in RUNTIMES] if tries_devices else []
    return MachineInfo(
        **dict(remote.machine),
        runtimes=[runtime for runtime, _ in answers],
        devices=[device for _, devices in answers for device in devices],
        probed_at=datetime.now(UTC),
        cpus=sorted(remote.machine.tops_khz),
    )


def canary(parent: Parent, remote: RemoteSetup) -> float:
    with _workers(parent, remote) as workers:
        time_ms: Callable[[ModelProcess], float] = pkgutil.resolve_name(_CANARY)
        workers.library(Runtime.LITERT)
        return workers.ask(time_ms, workers.fastest(workers.cpus, 1), "running the canary", _LIMIT_S)


def check(parent: Parent, remote: RemoteSetup) -> None:
    """Sends a `Step` for each thing that jobs rely on."""

    def building() -> str:
        build.build(compiler := build.compiler_for(remote.machine, remote.section), remote.builds)
        return f"with {shlex.join(compiler)}"

    def storage() -> str:
        cache = workers.installation.cache
        return f"{cache.free_bytes() / 2**30:.1f} GiB free for {cache.home}"

    def starting() -> str:
        workers.link.ask(wire.Command.CLOCK)
        return f"the worker speaks protocol {wire.VERSION}"

    with _workers(parent, remote) as workers:
        needed = {"build": building, "storage": storage, "start": starting}
        if not all(take(parent.send, name, run) for name, run in needed.items()):
            return None
        take(parent.send, "sensors", lambda: workers.installation.condition().in_words())
        if not (usable := [runtime for runtime in RUNTIMES if _check_runtime(parent, workers, runtime)]):
            return parent.send(Step("runtimes", "none works, so no job can run", "FAILED"))
        take(parent.send, "CPU mask", partial(_masked, workers, usable[0]))
        take(parent.send, "cancelling", partial(_cancelling, workers, usable[0]))


def _is_set_up(setup: DeviceSetup | None, runtime: Runtime) -> bool:
    if not setup:
        return False
    return bool(setup.dispatch or not setup.provider) if runtime == Runtime.LITERT else bool(setup.provider)


def _check_runtime(parent: Parent, workers: RemoteWorkers, runtime: Runtime) -> bool:
    """What the device file names must work. A machine may lack the rest."""
    section, (status, devices) = workers.remote.section, _probe(workers, runtime)
    is_named = runtime in section.installed or any(runtime in each.name.lower() for each in section.libraries)
    verdict = "ok" if status.version else "FAILED" if is_named else "absent"
    parent.send(Step(runtime, status.version or str(status.problem), verdict))
    for each in devices:
        is_wanted = each.device == Device.CPU or _is_set_up(section.devices.get(each.device), runtime)
        seen = "runs a small model" if each.ran_sample else "loads, but took none of a small model"
        words = joined(seen, each.name, "software" if each.software else None)
        verdict = "ok" if each.available else "FAILED" if is_wanted else "absent"
        parent.send(Step(f"  {each.device}", each.problem or words, verdict))
    return any(each.available for each in devices if each.device == Device.CPU)


def _loaded(process: ModelProcess, runtime: Runtime) -> Session:
    sample = sample_of(runtime)
    session = process.adapter(runtime).load(Load(sample.model))
    session.write(0, np.zeros(sample.shape, np.float32))
    return session


def _masked(workers: RemoteWorkers, runtime: Runtime) -> str:
    cpus = workers.fastest(workers.cpus, 1)
    with workers.start(cpus, "timing a small model") as process, process.limited(_LIMIT_S):
        if process.cpus != cpus:
            cause = f"it asked for the CPU {min(cpus)}, and got {sorted(process.cpus)}"
            raise RunError("not_pinned", f"{cause}; check the login's cpuset")
        session = _loaded(process, runtime)
        with loading.running():
            median_ms = np.median(time_runs(session.invoke, Extent.exactly(50)))
    return f"median {median_ms:.3g} ms on the CPU {min(cpus)}"


def _cancelling(workers: RemoteWorkers, runtime: Runtime) -> str:
    """Closes the link during an endless run, as the end of a job's runner does."""
    installation = workers.installation
    # The brackets keep the pattern from finding this very command.
    finding = f"grep -ls '{installation.label[:-1]}[{installation.label[-1]}]' /proc/[0-9]*/cmdline"
    process = RemoteProcess(workers, 1, "running without end")
    process.start()
    session = _loaded(process, runtime)
    assert isinstance(session, RemoteSession)
    with loading.running():
        next(session.invoke.blocks(Extent.exactly(10**9), 0, 1, None, report_ns=10**7))
    if not installation.shell.ask(finding).output.strip():
        raise RunError(
            "not_cancelled", "the worker's process is not listed in /proc, so this cannot be checked"
        )
    workers.link.close()
    waiting = f"for second in 1 2 3 4 5; do {finding} | grep -q . || exit 0; sleep 1; done; exit 1"
    if installation.shell.ask(waiting).status:
        raise RunError(
            "not_cancelled", "the worker outlives its link, so a cancelled job may disturb the next"
        )
    return "the processes there end with the link"
