"""A lab on this machine: PostgreSQL, Temporal, the service and two agents. `make lab` runs it."""

import argparse
import contextlib
import os
import secrets
import shlex
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from benchd import Client, UnreachableError
from benchd.machines import MachineState
from scripts.services import Postgres, Temporal, free_port

BENCHD = Path(sys.executable).with_name("benchd")
POOL = "lab"


def _kept(path: Path) -> str:
    """A secret that outlasts a restart."""
    if not path.exists():
        path.touch(mode=0o600)
        path.write_text(secrets.token_urlsafe(32))
    return path.read_text()


class Lab:
    def __init__(
        self, stack: contextlib.ExitStack, folder: Path, port: int, settings: dict[str, str]
    ) -> None:
        self._stack, self._folder, self._port = stack, folder, port
        self._logs: dict[subprocess.Popen[bytes], Path] = {}
        folder.mkdir(parents=True, exist_ok=True)
        self.postgres = Postgres(
            folder / "postgres", free_port(), password=_kept(folder / "database-password")
        )
        stack.callback(self.postgres.close)
        self.temporal = stack.enter_context(contextlib.closing(Temporal(folder / "temporal", free_port())))
        self._token = _kept(folder / "admin-token")
        self.client = stack.enter_context(Client(f"http://127.0.0.1:{port}", self._token))
        self._environment = {
            name: value for name, value in os.environ.items() if name != "BENCHD_DATABASE_URL"
        }
        self._environment |= {"BENCHD_DATA_DIR": str(folder / "data"), **settings}
        self._of_server = self._environment | {
            "BENCHD_DATABASE_URL": self.postgres.url(),
            "BENCHD_TEMPORAL_ADDRESS": self.temporal.address,
            "BENCHD_ADMIN_TOKEN": self._token,
        }

    def exports(self) -> Path:
        """A file for `source`, after which every command works on this lab."""
        values = {"BENCHD_URL": self.client.url, "BENCHD_TOKEN": self._token}
        values |= {name: self._of_server[name] for name in ("BENCHD_DATA_DIR", "BENCHD_DATABASE_URL")}
        (path := self._folder / "exports").touch(mode=0o600)
        path.write_text("".join(f"export {name}={shlex.quote(value)}\n" for name, value in values.items()))
        return path

    def _start(self, log_name: str, environment: dict[str, str], *arguments: str) -> subprocess.Popen[bytes]:
        with (self._folder / f"{log_name}.log").open("a") as log:
            process = subprocess.Popen(
                [BENCHD, *arguments], env=environment, stdout=log, stderr=log, start_new_session=True
            )
        self._logs[process] = Path(log.name)
        self._stack.callback(process.wait)  # Its job may drain, and needs what was started before.
        self._stack.callback(process.terminate)
        return process

    def serve(self) -> subprocess.Popen[bytes]:
        return self._start("service", self._of_server, "serve", "--port", str(self._port))

    def agent_token(self) -> str:
        command = [str(BENCHD), "token", "create", f"agents-{secrets.token_hex(4)}", "--scope", "agent"]
        return subprocess.run(
            command, env=self._of_server, check=True, stdout=subprocess.PIPE, text=True
        ).stdout.strip()

    def agent(self, pool: str, name: str, token: str, **settings: str) -> subprocess.Popen[bytes]:
        environment = self._environment | {"BENCHD_URL": self.client.url, "BENCHD_TOKEN": token, **settings}
        return self._start(name, environment, "agent", "--pool", pool, "--name", name)

    def wait_for(self, names: set[str], *processes: subprocess.Popen[bytes]) -> None:
        """Until these machines are there."""
        while not (ended := [self._logs[each] for each in processes if each.poll() is not None]):
            with contextlib.suppress(UnreachableError):
                if names <= {each.name for each in self.client.machines() if each.state != MachineState.LOST}:
                    return
            time.sleep(0.2)
        last_words = "".join(ended[0].read_text().splitlines()[-1:])
        raise ChildProcessError(f"a part has ended; {ended[0]} says: {last_words}")


@contextlib.contextmanager
def open_lab(folder: Path, port: int, **settings: str) -> Iterator[Lab]:
    """With PostgreSQL and Temporal running. All that was started ends with the block."""
    with contextlib.ExitStack() as stack:
        yield Lab(stack, folder.absolute(), port, settings)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=Path(".lab"))
    parser.add_argument("--port", type=int, default=8000)
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        socket.create_server(("127.0.0.1", options.port)).close()
    except OSError as error:
        sys.exit(f"make lab: {error.strerror}; stop what uses it, or run `make lab PORT=…`")
    try:
        with open_lab(options.folder, options.port) as lab:
            server, token, names = lab.serve(), lab.agent_token(), {"one", "two"}
            lab.wait_for(names, server, *(lab.agent(POOL, name, token) for name in names))
            print(
                f"The lab is up, with two agents in the pool `{POOL}`. Ctrl-C stops it. In another shell:",
                f"  source {lab.exports()}",
                f"  {BENCHD} run MODEL --pool {POOL}",
                sep="\n",
                flush=True,
            )
            server.wait()
    except KeyboardInterrupt:
        pass
    except OSError as error:
        sys.exit(f"make lab: {error}")


if __name__ == "__main__":
    main()
