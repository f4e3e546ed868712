"""The program inside wrapper.sh."""

import os
import sys

import points
import world

for point in (2, 3):
    print(world.allreduce(point + world.rank))
    print(f"@at {point} {os.environ['BIRTHMARK']}\n", end="", file=sys.stderr, flush=True)
    points.await_release(point)
