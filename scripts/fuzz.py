"""Fuzzes benchd's own readers: python -m scripts.fuzz [SECONDS] [READER...]

Each runs under libFuzzer in a process of its own, with caps on memory and on the time for one input. A refusal is
fine; any other error is a finding, whose input is kept in .fuzz/READER/findings. The reader `worker` is the
parser of the worker in native/, for which clang is needed.
"""

import os
import random
import re
import shutil
import subprocess
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).parents[1]
_WORKER = "worker"
_TOTAL_S = 3600
"""All the readers share it, so that a new one does not lengthen the run."""
_CAPS = "-timeout=10", "-rss_limit_mb=2048", "-max_len=32768"
_TOKEN = re.compile(rb'"[^"\n]*"|-?\d[\d.]*|\[[^][]*\]|\{[^{}]*\}|\w+')
_EXTREMES = (
    b'0 -1 0.5 1e308 1e999 NaN 1e-320 4294967296 null true "" [] {} [[]] "\\ud800" ' + b"9" * 23
).split()


def mutated(content: bytes, most: int, seed: int) -> bytes:
    """Half the time it swaps a whole token of a text, since random bytes seldom get past a parser."""
    import atheris

    chance = random.Random(seed)
    if b"\0" in content or seed % 2 or not (tokens := list(_TOKEN.finditer(content))):
        return bytes(atheris.Mutate(content, most))
    old = chance.choice(tokens)
    new = chance.choice([chance.choice(_EXTREMES), chance.choice(tokens)[0]])
    return (content[: old.start()] + new + content[old.end() :])[:most]


def fuzz(name: str, seconds: str) -> None:
    """In the fuzzing process, which libFuzzer ends."""
    import atheris
    from PIL import Image

    # A GIF of 36 bytes can hold 85 million pixels. That is a valid image, and resizing it takes seconds.
    Image.MAX_IMAGE_PIXELS = 2**21
    with atheris.instrument_imports(include=["app", "benchd"]):
        from app.errors import ServiceError
        from benchd import InvalidJobError
        from tests.support.readers import READERS

    folder, reader = ROOT / ".fuzz" / name, READERS[name]
    for at, seed in enumerate(reader.seeds()):
        (folder / "corpus" / f"seed-{at}").write_bytes(seed)

    def one(content: bytes) -> None:
        try:
            reader.read(content)
        except (ServiceError, InvalidJobError):
            pass
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            place = next(each for each in reversed(frames) if "site-packages" not in each.filename)
            kept = folder / "findings" / f"{type(error).__name__}-{Path(place.filename).stem}-{place.lineno}"
            if not kept.exists():
                kept.write_bytes(content)

    atheris.Setup([name, *_options(folder, seconds)], one, custom_mutator=mutated)
    atheris.Fuzz()


def _options(folder: Path, seconds: str) -> list[str]:
    return [*_CAPS, f"-max_total_time={seconds}", f"-artifact_prefix={folder}/findings/", f"{folder}/corpus"]


def _worker_command(folder: Path, seconds: str) -> list[str]:
    """Builds the target in native/fuzz."""
    from tests.support.conversations import FUZZED, seeds

    for at, seed in enumerate(seeds()):
        (folder / "corpus" / f"seed-{at}").write_bytes(seed)
    checks = "-g", "-fsanitize=fuzzer,address,undefined", "-fno-sanitize-recover=all"
    subprocess.run(["clang", *FUZZED, *checks, "-o", program := str(folder / "target")], check=True)
    return [program, *_options(folder, seconds)]


def supervise(name: str, seconds: str) -> bool:
    """Returns whether it found nothing."""
    for part in ("corpus", "findings"):
        (folder := ROOT / ".fuzz" / name / part).mkdir(parents=True, exist_ok=True)
    for earlier in folder.iterdir():  # It is tried first, and comes back unless it has been mended.
        earlier.replace(folder.with_name("corpus") / earlier.name)
    with (log := folder.with_name("log")).open("w") as output:
        command = [sys.executable, "-c", f"from scripts.fuzz import fuzz; fuzz({name!r}, {seconds!r})"]
        if name == _WORKER:
            command = _worker_command(folder.parent, seconds)
        status = subprocess.run(command, cwd=ROOT, stderr=output).returncode
    done = re.findall(r"^Done (.*)", log.read_text(errors="replace"), re.MULTILINE) or [
        f"it ended early; see {log}"
    ]
    findings = sorted(path.name for path in folder.iterdir())
    print(f"{name}: {done[-1]}; findings: {', '.join(findings) or 'none'}", flush=True)
    return not (status or findings)


def main(seconds: str = "", *names: str) -> None:
    from tests.support.readers import READERS

    known = *READERS, _WORKER
    names, seconds = names or known, seconds or str(_TOTAL_S // len(known))
    if _WORKER in names and not shutil.which("clang"):
        sys.exit(
            "the worker's fuzzer needs clang and libFuzzer; on Debian: apt install clang libclang-rt-dev"
        )
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        sys.exit(not all(list(pool.map(lambda name: supervise(name, seconds), names))))


if __name__ == "__main__":
    main(*sys.argv[1:])
