"""What a lab adds to a job, and how many jobs one server hands out: python -m benchmarks.lab"""

import asyncio
import contextlib
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil

from app.agent.agent import Agent
from app.agent.link import Link, RemoteAttempt
from app.formats.records import ITERATIONS
from app.host.lock import MachineLock
from app.messages import JobPayload, Outcome
from app.settings import Settings
from benchd import Client, LatencyResult, MachineInfo, Status
from benchd.machines import Vitals
from benchmarks.harness import model, print_ratio
from scripts.lab import Lab, open_lab
from scripts.services import free_port

ROUNDS = 21
STAND_INS = 50
JOBS = 500
RETINAFACE = {"model": "retinaface_mbv2_quant_160.tflite", "iterations": 30}
TRIVIAL = {"model": "add_trivial.tflite", "iterations": 50}


class StandIn:
    """A machine that measures nothing: it hands back one stored result at once. Its agent is the real one."""

    def __init__(self, machine: MachineInfo, outcome: Outcome, folder: Path) -> None:
        self.lock, self._machine, self._outcome = MachineLock(folder / machine.name), machine, outcome

    async def survey(self) -> MachineInfo:
        return self._machine

    async def vitals(self) -> Vitals:
        return Vitals()

    async def run(
        self, payload: JobPayload, attempt: RemoteAttempt, lock: int, abort: asyncio.Event, wants_canary: bool
    ) -> None:
        await attempt.finish(self._outcome, b"")


def result(client: Client, job: dict[str, object], pool: str) -> LatencyResult:
    report = client.run(job | {"pool": pool})
    assert isinstance(report.result, LatencyResult), report.reason()
    return report.result


def in_turns(pools: list[str], measure: Callable[[str], float]) -> list[list[float]]:
    figures: list[list[float]] = [[] for _ in pools]
    for turn in range(ROUNDS):
        for step in range(len(pools)):
            figures[at := (turn + step) % len(pools)].append(measure(pools[at]))
    return figures


def against_embedded(lab: Lab, token: str) -> None:
    agents = (
        lab.agent("usual", "usual", token),
        lab.agent("hasty", "hasty", lab.agent_token(), BENCHD_SETTLE_S="0"),
    )
    lab.wait_for({"usual", "hasty"}, *agents)

    def whole_ms(pool: str) -> float:
        time.sleep(0.3)  # The last job's workflow ends.
        began = time.perf_counter()
        result(lab.client, TRIVIAL, pool)
        return 1000 * (time.perf_counter() - began)

    remote, local, again = in_turns(
        ["usual", "local", "local"], lambda pool: result(lab.client, RETINAFACE, pool).typical_ms
    )
    print_ratio("p50 under an agent", "ms", remote, local, "embedded", "within the noise")
    print_ratio("the noise", "ms", again, local, "embedded", "none")
    usual, hasty, local = in_turns(["usual", "hasty", "local"], whole_ms)
    for what, times_ms in (("as it comes", usual), ("with BENCHD_SETTLE_S=0", hasty)):
        print_ratio(f"POST to report, {what}", "ms", times_ms, local, "embedded", "none")
        print(f"  added: {statistics.median(np.subtract(times_ms, local)):.0f} ms")
    for agent in agents:
        agent.terminate()
        agent.wait()


def cpu_s(parts: dict[str, psutil.Process]) -> dict[str, float]:
    def of_family(process: psutil.Process) -> float:
        return sum(sum(each.cpu_times()[:4]) for each in [process, *process.children()])

    return {name: of_family(process) for name, process in parts.items()} | {"stand-ins": time.process_time()}


def flood(lab: Lab, parts: dict[str, psutil.Process]) -> None:
    def spent(before: dict[str, float], scale: float) -> str:
        return ", ".join(f"{name} {scale * (now - before[name]):.1f}" for name, now in cpu_s(parts).items())

    lab.wait_for({f"stand-in-{at}" for at in range(STAND_INS)})
    time.sleep(10)  # Each opens its poll.
    before = cpu_s(parts)
    time.sleep(15)
    print(f"{STAND_INS} idle stand-ins, in % of a core: {spent(before, 100 / 15)}")
    before, began = cpu_s(parts), time.monotonic()
    with ThreadPoolExecutor(4) as senders:
        list(senders.map(lab.client.submit, [TRIVIAL | {"pool": "stand-ins"}] * JOBS))
    while any(next(lab.client.jobs(status=status), None) for status in (Status.QUEUED, Status.RUNNING)):
        time.sleep(0.5)
    rate, cost = JOBS / (time.monotonic() - began), spent(before, 1000 / JOBS)
    reports = list(lab.client.jobs(pool="stand-ins", status=Status.SUCCEEDED))
    assert [each.attempts for each in reports] == [1] * JOBS
    machines = {each.machine.name for each in reports if each.machine}
    print(f"{len(machines)} stand-ins took {rate:.1f} jobs a second; CPU ms a job: {cost}")


async def with_stand_ins(lab: Lab, parts: dict[str, psutil.Process], folder: Path) -> None:
    real, token, machine = (
        result(lab.client, TRIVIAL, "local"),
        lab.agent_token(),
        next(lab.client.machines()),
    )
    outcome = Outcome(real, {ITERATIONS: np.array(real.iteration_ms)})
    async with contextlib.AsyncExitStack() as links, asyncio.TaskGroup() as tasks:
        agents = []
        for at in range(STAND_INS):
            link = await links.enter_async_context(contextlib.aclosing(Link(lab.client.url, token)))
            named = machine.model_copy(update={"pool": "stand-ins", "name": f"stand-in-{at}"})
            agents.append(Agent(Settings(), link, StandIn(named, outcome, folder)))
            tasks.create_task(agents[-1].run())
        await asyncio.to_thread(flood, lab, parts)
        for agent in agents:
            agent.stop()


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name)).chmod(0o755)  # PostgreSQL may run as another user.
        with open_lab(folder, free_port()) as lab:
            lab.wait_for(set(), server := lab.serve())
            for job in (RETINAFACE, TRIVIAL):
                lab.client.upload_model(model(str(job["model"])))
            against_embedded(lab, lab.agent_token())
            pids = {"server": server.pid, "Temporal": lab.temporal.pid, "PostgreSQL": lab.postgres.pid}
            asyncio.run(
                with_stand_ins(lab, {name: psutil.Process(pid) for name, pid in pids.items()}, folder)
            )


if __name__ == "__main__":
    main()
