#!/usr/bin/env python3
"""Interrupts random job scripts, runs each again until it completes, and compares with plain runs."""

import argparse
import os
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path

from harness import Build, Failure
from harness.script_trial import try_script

SCRIPTS_PER_REPORT = 25


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("builds", type=Path, nargs="+", help="such as build/mpich build/openmpi, in turn")
    parser.add_argument("--scripts", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1, help="the first")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="scripts at a time")
    parser.add_argument("--ordinary-user", action="store_true")
    options = parser.parse_args()
    builds = [Build.at(path) for path in options.builds]
    tally: Counter[str] = Counter()
    failed = []
    began = time.monotonic()
    with ProcessPoolExecutor(options.jobs) as pool:
        trials = {pool.submit(try_script, builds[seed % len(builds)], seed, options.ordinary_user): seed
                  for seed in range(options.seed, options.seed + options.scripts)}
        try:
            for count, trial in enumerate(as_completed(trials), 1):
                try:
                    tally += trial.result()
                except Failure as failure:
                    failed.append(trials[trial])
                    print(f"FAILED {failure}\n", flush=True)
                if count % SCRIPTS_PER_REPORT == 0 or count == options.scripts:
                    seconds = time.monotonic() - began
                    print(f"{count} scripts in {seconds:.0f} s, {len(failed)} failed", flush=True)
        finally:
            pool.shutdown(cancel_futures=True)
    print(", ".join(f"{what}: {count}" for what, count in sorted(tally.items())))
    if failed:
        sys.exit(f"the seeds that failed are {sorted(failed)}")


if __name__ == "__main__":
    main()
