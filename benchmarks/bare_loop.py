"""The loop that anyone would write, with nothing of benchd in it.

Usage: bare_loop.py MODEL RUNS CPU... It prints the median run in milliseconds.
"""

import os
import statistics
import sys
import time

from ai_edge_litert.interpreter import Interpreter


def main(path: str, runs: int, cpus: set[int]) -> None:
    os.sched_setaffinity(0, cpus)
    interpreter = Interpreter(model_path=path, num_threads=1)
    interpreter.allocate_tensors()
    for tensor in interpreter.get_input_details():
        interpreter.tensor(tensor["index"])().fill(tensor["quantization"][1])
    invoke, clock, times = interpreter.invoke, time.perf_counter_ns, []
    for _ in range(5):
        invoke()
    for _ in range(runs):
        start = clock()
        invoke()
        times.append(clock() - start)
    print(statistics.median(times) / 1e6)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), set(map(int, sys.argv[3:])))
