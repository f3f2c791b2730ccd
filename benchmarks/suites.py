"""A repository of five models on two pools of a real lab: python -m benchmarks.suites [ROUNDS]"""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from app.models.tflite.networks import conv_chain
from benchmarks.harness import PROGRAMS, model
from scripts.lab import open_lab
from scripts.services import free_port

POOLS = "left", "right"
SUITE = {
    "name": "camera",
    "pools": POOLS,
    "threshold_pct": 5,
    "thresholds_pct": {"model_bytes": 5, "peak_rss_bytes": 10, "load_ms": 25},
    "models": [
        "kws/model.tflite",
        "vww/model.tflite",
        {"model": "chain.tflite", "thresholds_pct": {"model_bytes": 50, "load_ms": 50}},
        {"model": "resnet.tflite", "budgets": {"cosine": 0.99}},
        "text/model.onnx",
    ],
}
GATE = "--baseline-latest", "branch=main"


def write_text_model(path: Path, rows: int) -> None:
    """More rows make it larger, but not slower: it reads only the first thousand."""
    graph = """<ir_version: 8, opset_import: ["" : 17]> net (float[1, 256] x) => (float[1, 256] y)
        {rows = Gather(table, used)  scores = Gemm<transB = 1>(x, rows)  y = MatMul(scores, rows)}"""
    network = onnx.parser.parse_model(graph)
    weights: dict[str, Any] = {
        "table": np.random.default_rng(0).random((rows, 256), np.float32),
        "used": np.arange(1000),
    }
    network.graph.initializer.extend(
        onnx.numpy_helper.from_array(each, name) for name, each in weights.items()
    )
    path.with_suffix(".data").unlink(missing_ok=True)
    onnx.save(network, path, save_as_external_data=True, location="model.data")


def write_main(folder: Path) -> None:
    for name in ("kws", "vww", "text"):
        (folder / name).mkdir()
    copies = {"kws/model": "tiny_kws_int8", "vww/model": "tiny_vww_96_int8", "resnet": "tiny_resnet8_f32"}
    for name, source in copies.items():
        (folder / f"{name}.tflite").write_bytes(model(f"{source}.tflite").read_bytes())
    (folder / "chain.tflite").write_bytes(conv_chain(10))
    write_text_model(folder / "text/model.onnx", 1000)
    (folder / "suite.json").write_text(json.dumps(SUITE))


def write_changes(folder: Path) -> None:
    """`chain` gets slower, `text` larger, and `resnet` wrong: the signs of some of its weights are turned."""
    from ai_edge_litert.interpreter import Interpreter

    (folder / "chain.tflite").write_bytes(conv_chain(12))
    write_text_model(folder / "text/model.onnx", 1200)
    content = (folder / "resnet.tflite").read_bytes()
    interpreter = Interpreter(model_content=content)
    last = next(each for each in interpreter.get_tensor_details() if list(each["shape"]) == [10, 64])
    weights = interpreter.get_tensor(last["index"])
    (folder / "resnet.tflite").write_bytes(content.replace(weights.tobytes(), (-weights).tobytes()))


def main() -> None:
    rounds = int(sys.argv[1]) if sys.argv[1:] else 20
    with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as stack:
        Path(name).chmod(0o755)  # PostgreSQL runs as another user.
        lab = stack.enter_context(open_lab(Path(name, "lab"), free_port()))
        (folder := Path(name, "repository")).mkdir()
        server = lab.serve()
        # Each agent has a lock of its own, so the two measure at once and disturb each other.
        agents = [
            lab.agent(
                pool, pool, lab.agent_token(), BENCHD_LOCK_FILE=f"{name}/{pool}.lock", BENCHD_SETTLE_S="0"
            )
            for pool in POOLS
        ]
        lab.wait_for(set(POOLS), server, *agents)

        def run(*command: str) -> subprocess.CompletedProcess[str]:
            environment = os.environ | {"PATH": f"{PROGRAMS}:{os.environ['PATH']}"}
            shell = ["sh", "-c", f'. {lab.exports()} && exec "$@"', "sh", *command]
            return subprocess.run(
                shell, cwd=folder, env=environment, capture_output=True, text=True, check=False
            )

        def commit() -> None:
            for words in (
                "init -q",
                "add -A",
                "-c user.name=ci -c user.email=ci@localhost commit -qm models",
            ):
                run("git", *words.split()).check_returncode()

        write_main(folder)
        commit()
        print(run("benchd", "suite", "suite.json", "--tag", "branch=main").stdout)
        write_changes(folder)
        commit()
        done = run("benchd", "suite", "suite.json", *GATE, "--format", "markdown")
        print(f"{done.stdout.partition('<details>')[0]}exit code {done.returncode}", flush=True)

        run("git", "checkout", "-q", "HEAD~").check_returncode()
        codes, began = Counter[int](), time.monotonic()
        for _ in range(rounds):
            done = run("benchd", "suite", "suite.json", *GATE, "--force")
            codes[done.returncode] += 1
            print(
                done.stdout if done.returncode else f"passed after {time.monotonic() - began:.0f} s",
                flush=True,
            )
        print(
            f"unchanged and forced: {codes[0]} of {rounds} passed; exit codes {dict(codes)}; target: all pass"
        )


if __name__ == "__main__":
    main()
