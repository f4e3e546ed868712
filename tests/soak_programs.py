#!/usr/bin/env python3
"""Runs random correct MPI programs under constant checkpoints and restarts, and compares with plain runs."""

import argparse
import itertools
import sys
from pathlib import Path

from harness import Build, Failure
from harness.random_programs import Tally, try_program

RESTARTS_PER_PROGRAM = 8


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("builds", type=Path, nargs="+", help="such as build/mpich build/openmpi")
    parser.add_argument("--checkpoints", type=int, default=5000)
    parser.add_argument("--restarts", type=int, default=500)
    parser.add_argument("--seed", type=int, default=1, help="the first")
    options = parser.parse_args()
    builds = [Build.at(path) for path in options.builds]
    tally = Tally()
    for seed in itertools.count(options.seed):
        for build in builds:
            try:
                try_program(build, seed, min(RESTARTS_PER_PROGRAM, options.restarts), tally)
            except Failure as failure:
                sys.exit(f"FAILED with --seed {seed} on {build.mpi}: {failure}")
            print(f"  all right so far: {tally}", flush=True)
        if tally.checkpoints >= options.checkpoints and tally.restarts >= options.restarts:
            break


if __name__ == "__main__":
    main()
