"""The worker, its libraries and a job's files on a remote machine."""

import contextlib
import re
import secrets
import shlex
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from app.errors import MachineLostError, ServiceError
from app.host.spawning import signal_name
from app.measure.processes import ScratchFile
from app.messages import RemoteSetup
from app.runtimes import elf
from app.targets.remote import facts
from app.targets.remote.condition import Condition
from app.targets.remote.device_cache import DeviceCache, Item
from app.targets.remote.links import shell_of
from app.targets.remote.shell import NOT_FOUND, last_words
from app.targets.remote.worker import build
from app.targets.remote.worker.libraries import libraries_for

_CANNOT_EXECUTE, _SIGNALLED = 126, 128
_SIGKILL, _SIGALRM, _SIGTERM = 9, 14, 15
_AFTER_LOGIN = "benchd-begin"
_LARGE_SCRATCH_BYTES = 2**22
"""It sets only how long a read may take."""


class Installation:
    def __init__(self, remote: RemoteSetup) -> None:
        """Builds the worker and pushes it. Other files must wait until the worker holds the machine's lock."""
        self.remote, self.shell = remote, shell_of(remote)
        self.cache = DeviceCache(self.shell, remote.section.cache_bytes)
        self._read_sensors = facts.sensors(self.shell)
        self._libraries: dict[str, str] = {}
        self._listings: dict[PurePosixPath, list[str]] = {}
        self._built = build.build(build.compiler_for(remote.machine, remote.section), remote.builds)
        worker = Item("the worker", self._built, Item.of(self._built).sha256)
        self.cache.push_missing([worker], is_locked=False)
        self.worker = self.cache.path_of(worker.sha256)
        self.label = secrets.token_hex(8)
        """It is in the command line of these processes alone. Another user's worker has the same name."""
        start = shlex.join([*remote.section.wrapper, self.worker, f"{self.cache.home}/lock", self.label])
        libraries = shlex.quote(self.cache.libraries)
        self._scratch = f"{self.cache.home}/scratch-{self.label}"
        self._clear_scratch = f"rm -f {shlex.quote(self._scratch)}*"
        # The shell stays, to turn a signal into a status. ssh would report it as a fault of the link.
        # It also removes the scratch files of a job that fails, is cancelled or loses its link.
        self.command = self.shell.argv(
            f'echo {_AFTER_LOGIN} >&2; export LD_LIBRARY_PATH={libraries}"${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}"'
            f' ADSP_LIBRARY_PATH={libraries}";${{ADSP_LIBRARY_PATH:-/vendor/lib/rfsa/adsp;/vendor/dsp}}";'
            f" cd {shlex.quote(self.cache.home)} && {start};"
            f" status=$?; {self._clear_scratch} 2>/dev/null; exit $status"
        )
        """Starts the worker. Text from the login may come before its first bytes."""

    def library(self, runtime: str) -> str:
        """The path there of the runtime's library, which is pushed with its companions at the first call."""
        if runtime not in self._libraries:
            found = libraries_for(self.remote, runtime)
            self.cache.push_missing([], named=list(map(Item.of, found.files)))
            self._libraries[runtime] = str(PurePosixPath(self.cache.libraries, found.main))
        return self._libraries[runtime]

    def vendor_library(self, named: str) -> PurePosixPath:
        """The path there of a device's `dispatch` or `plugin`. `library` has pushed it, unless it is absolute."""
        return PurePosixPath(self.cache.libraries, named)

    def names_in(self, folder: PurePosixPath) -> list[str]:
        """It asks only once, since a login disturbs the machine."""
        if folder == PurePosixPath(self.cache.libraries):
            return [path.name for path in self.remote.section.libraries]
        if folder not in self._listings:
            listing = self.shell.ask(f"ls -1 {shlex.quote(f'{folder}/')} 2>/dev/null")
            self._listings[folder] = listing.output.splitlines()
        return self._listings[folder]

    def place(self, path: Path, sha256: str, name: str) -> str:
        """The path there of a file, which stays for the rest of the job."""
        self.cache.push_missing([Item(name, path, sha256)])
        return self.cache.path_of(sha256)

    @contextlib.contextmanager
    def scratch_file(self, suffix: str) -> Iterator[ScratchFile]:
        """One at a time. The shell reads it, since the worker's READ_FILE silently stops after a megabyte."""
        path = f"{self._scratch}-{secrets.token_hex(4)}{suffix}"

        def read() -> bytes:
            script = f"[ ! -e {shlex.quote(path)} ] || cat {shlex.quote(path)}"
            return self.shell.do(script, size_bytes=_LARGE_SCRATCH_BYTES).encode()

        yield ScratchFile(path, read)
        self.shell.do(self._clear_scratch)

    def condition(self) -> Condition:
        return self._read_sensors()

    def lost(self, code: str, words: str) -> MachineLostError:
        return self.shell.lost(words, code)

    def failure(self, status: int | None, said: str, *, had_started: bool) -> ServiceError:
        """Why `command` ended, from its status and its standard error. The status is None if it has not ended."""
        said = said.split(_AFTER_LOGIN, 1)[-1]
        if fault := self.shell.broken(status, said):
            return fault
        if status is None:
            return self.shell.lost(
                "stopped answering; check its link and its power, or raise BENCHD_STALL_TIMEOUT_S"
            )
        if status <= 0:
            return self.shell.dropped()
        words = last_words(said.replace(self.worker, "the worker")) or f"status {status}"
        if not had_started:
            return self.lost(
                "worker_failed", f"cannot start the worker ({words}); {self._advice(status, said)}"
            )
        number = status - _SIGNALLED
        if number == _SIGKILL:
            cause = "killed the worker, as it does when memory runs out; stop what else runs on it"
        elif number == _SIGALRM:
            cause = "heard nothing from this computer for too long; check the link"
        else:
            how = f"to {signal_name(number)}" if number in range(1, _SIGTERM + 1) else "by an error"
            cause = f"lost its worker {how} ({words}); run `benchd {self.shell.noun}` on it"
        return self.lost("worker_crashed", cause)

    def _advice(self, status: int, said: str) -> str:
        machine, wrapper = self.remote.machine, self.remote.section.wrapper
        architecture = build.architecture_of(machine, self.remote.section)
        built_for = elf.processor_of(self._built)
        if wrapper:
            return f"check that the device file's `wrapper`, {wrapper[0]}, runs programs for {architecture}"
        if built_for and elf.is_foreign(built_for, machine.architecture or ""):
            return (
                f"it is built for {built_for.linux}, and the {self.shell.noun} runs {machine.architecture}, so"
                " check `compiler` and `architecture` in the device file"
            )
        if status == _CANNOT_EXECUTE and "ermission denied" in said:
            return (
                f"{self.cache.home} allows no programs, as on a file system that is mounted noexec, so name another"
                " `folder` in the device file"
            )
        if status == NOT_FOUND or re.search(r"GLIBC_|No such file", said):
            return (
                "the machine lacks the loader or the C library that it is built for, so name a fitting"
                " `compiler` in the device file"
            )
        return "name a `compiler` that builds for this machine in the device file"
