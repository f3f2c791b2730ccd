"""Simulated files of /sys and /proc, which can fail as real ones do."""

import contextlib
import os
import shutil
import subprocess

from tests.support.programs import ROOT, missing

EAGAIN, EIO, UNOPENABLE = "<EAGAIN>", "<EIO>", "<unopenable>"
RUBBISH = b"\xff\x00\xc2\xb2 n/a: 1e999\n"
FAULTS = EAGAIN, EIO, UNOPENABLE, "", RUBBISH


class Kernel(contextlib.ExitStack):
    def __init__(self, root):
        super().__init__()
        self.root, self.sys, self.proc = root, root / "sys", root / "proc"

    def write(self, files):
        for name, content in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink(missing_ok=True)
            if content == EAGAIN:  # A pipe whose writer says nothing.
                os.mkfifo(path)
                self.callback(os.close, os.open(path, os.O_RDWR))
            elif content == EIO:  # The reader's own address 0, where nothing is mapped.
                path.symlink_to("/proc/self/mem")
            elif content == UNOPENABLE:  # A link to itself, since permissions do not stop root.
                path.symlink_to(path)
            else:
                path.write_bytes(os.fsencode(content))

    def join_cgroup(self, membership, *mounts):
        """Each mount is the part of the tree that it shows, its folder, its type and its options."""
        lines = ["22 1 8:1 / / rw,relatime shared:1 - ext4 /dev/sda1 rw"]
        for shown, folder, kind, options in mounts:
            paths = (
                str(path).replace("\\", r"\134").replace(" ", r"\040") for path in (shown, self.root / folder)
            )
            lines.append(f"35 22 0:30 {' '.join(paths)} rw,nosuid shared:9 - {kind} cgroup {options}")
        self.write({"proc/self/cgroup": membership, "proc/self/mountinfo": "\n".join(lines)})

    def environment(self):
        """For a process that is to find these files at their real paths."""
        if not shutil.which("cc"):
            missing("there is no C compiler")
        library, source = self.root / "simulated_files.so", ROOT / "tests/support/simulated_files.c"
        subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source], check=True)
        return {"LD_PRELOAD": str(library), "SIMULATED_ROOT": str(self.root)}
