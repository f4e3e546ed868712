#!/usr/bin/env python3
"""Runs one program of tests/mpi/ and does at each of its points what the mode calls for."""

import argparse
import itertools
import random
import re
import sys
import time
from pathlib import Path
from typing import Callable

from harness import Build, Failure, Job, require
from harness.job import Announcement
from harness.options import read_options
from harness.waiting import DEADLINE

MODES = ("plain", "continue", "restart", "cross")
STORM_CHECKPOINTS = {"plain": 0, "continue": 4, "restart": 2, "cross": 2}


class Run:
    def __init__(self, job: Job, mode: str, deadline: float) -> None:
        self.job = job
        self.mode = mode
        self.deadline = deadline
        self.restarts = mode in ("restart", "cross")
        self.outcome = "restarted" if self.restarts else "continued"
        self.checkpoints = 0
        self.saved_point = 0

    def drive(self) -> None:
        self.job.start()
        for point in itertools.count(1):
            announcement = self.job.wait_at(point, self.deadline)
            if announcement.kind == "end":
                break
            if self.mode == "plain" and announcement.kind != "storm":
                self.job.release(point, "plain")
            else:
                getattr(self, f"at_{announcement.kind}")(announcement)
        self.job.launch.expect_exit(0)
        self.job.expect_one_life()
        require(not self.restarts or len(self.job.launches) > 1, "the program has no point to restart at")

    def relaunch(self) -> None:
        if self.mode == "cross":
            self.job.build = self.job.build.other()
            self.job.restart()
        else:
            self.job.start()

    def take_checkpoint(self) -> None:
        """A job that is to be restarted ends by a kill and by a stop in turn."""
        self.checkpoints += 1
        if self.restarts and self.checkpoints % 2 == 0:
            self.job.stop()
        else:
            self.job.checkpoint()
        if self.restarts:
            self.job.kill()
            self.relaunch()
            self.job.wait_until_running()

    def at_checkpoint(self, here: Announcement) -> None:
        self.take_checkpoint()
        self.job.release(here.point, self.outcome)

    def at_storm(self, here: Announcement) -> None:
        for _ in range(STORM_CHECKPOINTS[self.mode]):
            time.sleep(random.uniform(0, 0.03))  # chooses the moment; nothing depends on it
            self.take_checkpoint()
        self.job.release(here.point)

    def at_refused(self, here: Announcement) -> None:
        before = self.job.checkpoints()
        self.job.command("checkpoint").expect_failure(here.detail)
        self.job.launch.wait_for(r"^(?!@test).*" + re.escape(here.detail))
        require(self.job.checkpoints() == before, "a refused checkpoint changed the list")
        self.job.release(here.point)

    def at_meet(self, here: Announcement) -> None:
        self.job.release(here.point)

    def at_save(self, here: Announcement) -> None:
        self.job.checkpoint()
        self.saved_point = here.point
        self.job.release(here.point)

    def at_crash(self, here: Announcement) -> None:
        if self.restarts:
            self.job.kill()
            self.job.release(self.saved_point, "restarted")
            self.relaunch()
        self.job.release(here.point, self.outcome)


def variables(words: str) -> dict[str, str]:
    return {name: value for name, _, value in (word.partition("=") for word in words.split())}


def is_linked(source: Path) -> bool:
    return re.search(r"<ckptpmpi/|use +ckptpmpi", source.read_text()) is not None


def run_once(build: Build, source: Path, mode: str, ranks: int, more_variables: str = "",
             new_job: Callable[..., Job] = Job) -> None:
    options = read_options(source)
    with new_job(source.stem, ranks=ranks, build=build, preload=mode != "plain" and not is_linked(source),
                 env=variables(f"{options.get('env', '')} {more_variables}")) as job:
        if mode == "plain":
            job.env["CKPT_DIR"] = None
        Run(job, mode, max(DEADLINE, float(options.get("deadline", 0)))).drive()
        if mode != "plain" and "expect" in options:
            require(re.search(options["expect"], job.output), f"no output matches {options['expect']}")


def run_all(build: Build, source: Path, mode: str, ranks: list[int]) -> None:
    options = read_options(source)
    counts = ranks or [int(word) for word in options.get("ranks", "3").split()]
    runs = [(count, "") for count in (counts if mode == "restart" or ranks else counts[:1])]
    if "also-with" in options and mode == "restart":
        runs += [(counts[0], more.strip()) for more in options["also-with"].split("|")]
    for count, more in runs:
        print(f"{source.stem}: {mode} on {count} ranks of {build.mpi} {more}", flush=True)
        run_once(build, source, mode, count, more)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="such as build/mpich")
    parser.add_argument("source", type=Path, help="such as tests/mpi/p2p_blocked.c")
    parser.add_argument("modes", nargs="+", choices=MODES)
    parser.add_argument("--ranks", type=int, nargs="+", default=[], help="instead of the program's own")
    arguments = parser.parse_args()
    try:
        for mode in arguments.modes:
            run_all(Build.at(arguments.build), arguments.source, mode, arguments.ranks)
    except Failure as failure:
        sys.exit(f"FAILED: {failure}")


if __name__ == "__main__":
    main()
