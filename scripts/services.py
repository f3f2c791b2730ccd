"""PostgreSQL and Temporal on loopback, for `make lab`, the tests and the benchmarks."""

import contextlib
import os
import shutil
import socket
import subprocess
import time
from pathlib import Path

_TOOLS = Path(__file__).parents[1] / ".venv-tools" / "bin"


def find(program: str, package: str) -> Path:
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    folders = os.pathsep.join(map(str, [os.environ["PATH"], _TOOLS, "/usr/sbin", *debian]))
    if not (found := shutil.which(program, path=folders)):
        raise FileNotFoundError(f"{program} is not installed; conda-forge has it as {package}")
    return Path(found).resolve()


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


class Postgres:
    """A cluster whose one user needs no password, unless it is given one. It is made if the folder has none."""

    def __init__(self, folder: Path, port: int, *, password: str = "", options: str = "") -> None:
        self._bin, self._folder, self.port = find("initdb", "postgresql").parent, folder, port
        self._password, self._options = password, options
        self._user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root.
        folder.mkdir(parents=True, exist_ok=True)
        if self._user:
            shutil.chown(folder, self._user)
        if not (folder / "data").exists():
            access = ["-A", "scram-sha-256", "--pwfile", "password"] if password else ["-A", "trust"]
            (folder / "password").write_text(password)
            self.run("initdb", "-D", "data", "-U", "benchd", *access, "-E", "UTF8", "--no-locale", "-N")
            (folder / "password").unlink()
        self.start()

    def run(self, program: str, *arguments: str) -> None:
        target = {
            "PGHOST": "127.0.0.1",
            "PGPORT": str(self.port),
            "PGUSER": "benchd",
            "PGPASSWORD": self._password,
        }
        command = [str(self._bin / program), *arguments]
        done = subprocess.run(
            command,
            cwd=self._folder,
            user=self._user,
            env=os.environ | target,
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise ChildProcessError(f"{program} failed in {self._folder}: {done.stderr.strip()}")

    def start(self) -> None:
        options = f"-p {self.port} -h 127.0.0.1 -k '' {self._options}"
        self.run("pg_ctl", "start", "-w", "-D", "data", "-l", "log", "-o", options)

    def stop(self) -> None:
        self.run("pg_ctl", "stop", "-w", "-D", "data", "-m", "fast")

    @property
    def pid(self) -> int:
        return int((self._folder / "data" / "postmaster.pid").read_text().split()[0])

    def url(self, database: str = "postgres") -> str:
        password = f":{self._password}" if self._password else ""
        return f"postgresql://benchd{password}@127.0.0.1:{self.port}/{database}"

    def close(self) -> None:
        with contextlib.suppress(ChildProcessError):
            self.stop()


class Temporal:
    """The development server, with its state in a file."""

    def __init__(self, folder: Path, port: int) -> None:
        self._program, self._folder, self._port = find("temporal", "temporalio-cli"), folder, port
        self.address = f"127.0.0.1:{port}"
        folder.mkdir(parents=True, exist_ok=True)
        self.start()

    def run(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        command = [str(self._program), *arguments, "--address", self.address]
        return subprocess.run(command, capture_output=True, text=True)

    def start(self) -> None:
        options = [
            "--headless",
            "--ip",
            "127.0.0.1",
            "--port",
            str(self._port),
            "--db-filename",
            "temporal.db",
        ]
        for way in ("Read", "Write"):  # Priorities hold only within a partition.
            options += ["--dynamic-config-value", f"matching.numTaskqueue{way}Partitions=1"]
        with (self._folder / "log").open("a") as log:
            self._process = subprocess.Popen(
                [self._program, "server", "start-dev", *options],
                cwd=self._folder,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self.pid = self._process.pid
        while self.run("operator", "namespace", "describe", "--namespace", "default").returncode:
            if self._process.poll() is not None:
                raise ChildProcessError(f"Temporal did not start; see {self._folder / 'log'}")
            time.sleep(0.1)

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
