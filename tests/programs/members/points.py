"""Where a program waits for its test: see tests/harness/ordeal.py."""

import os
import time

BIRTHMARK = os.urandom(8).hex()
POINTS = range(1, 5)


def is_released(point):
    return os.path.islink(f"{os.environ['TEST_BOARD']}/{point}")


def await_release(point):
    while not is_released(point):
        time.sleep(0.01)


def announce(point):
    os.write(1, f"@at {point} {BIRTHMARK}\n".encode())


def reach(point):
    announce(point)
    await_release(point)


def report(name, *values):
    with open(name, "a") as file:
        print(*values, file=file)
