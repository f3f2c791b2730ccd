"""Stands in for `adb`. A phone is a folder under $PHONES, in which its commands run in a real shell."""

import os
import select
import shutil
import subprocess
import sys
from pathlib import Path

PHONES = Path(os.environ["PHONES"])


def state(phone):
    return (phone / "state").read_text() if phone.is_dir() else ""


def inside(phone, text):
    for folder in ("/data/local/", "/sys/devices/"):
        text = text.replace(folder, f"{phone}{folder}")
    return text


def shell(phone, script):
    """As adbd does, it closes the command's input when its own closes or the cable is pulled, and kills nothing."""
    environment = {"PATH": f"{phone}/bin:/usr/bin:/bin", "PHONE": str(phone)}
    command = ["sh", "-c", inside(phone, script)]
    process = subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment, cwd=phone
    )
    sources = [process.stdout, sys.stdin]
    while state(phone) == "device":
        ready = select.select(sources, [], [], 0.05)[0]
        if sys.stdin in ready:
            process.stdin.close()
            sources.remove(sys.stdin)
        if process.stdout in ready:
            if not (output := os.read(process.stdout.fileno(), 65536)):
                return process.wait()
            os.write(1, output)
    return 0  # A real adb can end so too, with no word.


def main(arguments):
    if arguments == ["devices"]:
        listed = (f"{phone.name}\t{state(phone)}\n" for phone in sorted(PHONES.iterdir()) if state(phone))
        return print("List of devices attached\n" + "".join(listed))
    _, serial, command, *rest = arguments
    if state(phone := PHONES / serial) != "device":
        return f"adb: device '{serial}' not found"
    if command == "shell":
        return shell(phone, *rest)
    shutil.copyfile(rest[0], target := inside(phone, rest[1]))
    with (phone / "pushes").open("a") as pushes:
        print(Path(target).stat().st_size, file=pushes)
    if (phone / "bad-cable").exists():
        Path(target).write_bytes(b"noise")


sys.exit(main(sys.argv[1:]))
