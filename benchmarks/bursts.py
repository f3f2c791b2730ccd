"""A neighbour that is busy for 20 to 300 ms at a time, half of the time. It runs until its input closes."""

import random
import select
import sys
import time

if __name__ == "__main__":
    while not select.select([sys.stdin], [], [], random.uniform(0.02, 0.3))[0]:
        until = time.monotonic() + random.uniform(0.02, 0.3)
        while time.monotonic() < until:
            pass
