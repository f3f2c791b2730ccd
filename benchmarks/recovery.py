"""How long a lab takes to recover from each fault, with its default settings: python -m benchmarks.recovery"""

import contextlib
import signal
import tempfile
import time
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

from benchd import BenchdError, LatencyResult, Report
from benchmarks.harness import model
from scripts.lab import Lab, open_lab
from scripts.services import free_port

JOB = {"model": "add_trivial.tflite", "pool": "rack", "iterations": 30, "warmup": 0, "delay_ms": 100}


class Drill:
    def __init__(self, lab: Lab, folder: Path) -> None:
        self._lab, self._client, self._folder = lab, lab.client, folder
        self._server, self._token = lab.serve(), lab.agent_token()
        self._agents = {name: lab.agent("rack", name, self._token, **self._own(name)) for name in "ab"}
        lab.wait_for({"a", "b"}, self._server, *self._agents.values())
        self._client.upload_model(model("add_trivial.tflite"))

    def _own(self, name: str) -> dict[str, str]:
        return {"BENCHD_LOCK_FILE": str(self._folder / f"{name}.lock"), "BENCHD_SETTLE_S": "0"}

    def _in_mid_run(self) -> Report:
        report = self._client.submit(JOB | {"iterations": 50})
        while not report.progress:
            time.sleep(0.05)
            report = self._client.report(report.id)
        return report

    def _ends_once(self, job_id: str) -> Report:
        report = self._client.wait(job_id)
        assert isinstance(report.result, LatencyResult), report.reason()
        assert len(report.result.iteration_ms or ()) == report.result.iterations
        assert self._client.log(job_id).count("] succeeded") == 1
        return report

    def _say(self, what: str, since: datetime, job_id: str) -> None:
        report = self._ends_once(job_id)
        assert report.started_at
        print(f"{what} after {(report.started_at - since).total_seconds():.1f} s", flush=True)

    def lose_agent(self, fault: signal.Signals) -> None:
        report = self._in_mid_run()
        assert report.machine
        agent, since = self._agents[name := report.machine.name], datetime.now(UTC)
        agent.send_signal(fault)
        self._say(f"{fault.name} of an agent: its job starts again", since, report.id)
        if fault == signal.SIGSTOP:
            agent.send_signal(signal.SIGCONT)
        else:
            self._agents[name] = self._lab.agent("rack", name, self._token, **self._own(name))
        self._lab.wait_for({"a", "b"})
        assert self._ends_once(report.id).attempts == 2

    def restart(self, what: str, stop: Callable[[], object], start: Callable[[], object]) -> None:
        running, since = self._in_mid_run(), datetime.now(UTC)
        stop()
        start()
        while True:
            with contextlib.suppress(BenchdError):
                new = self._client.submit(JOB, idempotency_key=what)
                break
            time.sleep(0.05)
        self._say(f"{what}, started again at once: a new job starts", since, new.id)
        print(f"  the job that was running took {self._ends_once(running.id).attempts} attempts")

    def cancel(self) -> None:
        running = [self._in_mid_run() for _ in self._agents]
        waiting = self._client.submit(JOB)
        time.sleep(0.5)
        since = datetime.now(UTC)
        self._client.cancel(running[0].id)
        self._say("a cancelled job's machine starts the next", since, waiting.id)

    def run(self) -> None:
        self.lose_agent(signal.SIGKILL)
        self.lose_agent(signal.SIGSTOP)
        self.restart("kill -9 of the server", self._server.kill, self._lab.serve)
        self.restart("kill -9 of Temporal", self._lab.temporal.close, self._lab.temporal.start)
        self.restart("PostgreSQL stopped", self._lab.postgres.stop, self._lab.postgres.start)
        self.cancel()


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name)).chmod(0o755)  # PostgreSQL may run as another user.
        with open_lab(folder, free_port(), BENCHD_RUN_JOBS="false") as lab:
            Drill(lab, folder).run()


if __name__ == "__main__":
    main()
