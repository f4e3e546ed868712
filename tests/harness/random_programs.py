"""Runs tests/programs/random_program.cpp under constant checkpoints and restarts, and then plain."""

import random
import re
import time
from dataclasses import dataclass
from typing import Optional

from .build import Build
from .job import Job
from .waiting import DEADLINE, require

RESULT = re.compile(r"rank (\d+) made (\d+) rounds with digest (\w+)")
OVERHANG = re.compile(r"was saved in (\d+) collectives, and replays (\d+)")
CHECKPOINTS_PER_RESTART = 10


@dataclass
class Tally:
    programs: int = 0
    checkpoints: int = 0
    restarts: int = 0
    rounds: int = 0
    left: int = 0  # native collectives that a restart has issued again
    replayed: int = 0


def durable(job: Job) -> int:
    """In the newest launch. No checkpoint of a correct program may be given up."""
    output = job.launch.output
    require("given up" not in output, "a checkpoint was given up")
    return output.count("is durable")


def weather(job: Job, restarts: int, dice: random.Random, tally: Tally) -> None:
    for launch in range(restarts + 1):
        wanted = dice.randrange(1, 2 * CHECKPOINTS_PER_RESTART)
        job.start()
        for count in range(wanted):
            job.wait_until(lambda: durable(job) > count, "the next checkpoint")
        time.sleep(dice.uniform(0, 0.05))  # chooses the moment; nothing depends on it
        tally.checkpoints += durable(job)
        for left, replayed in OVERHANG.findall(job.launch.output):
            tally.left += int(left)
            tally.replayed += int(replayed)
        if launch == restarts:
            job.finish()
        elif dice.random() < 0.3:
            job.stop()
        else:
            job.kill()
    tally.restarts += restarts


def try_program(build: Build, seed: int, restarts: int, tally: Tally, ranks: Optional[int] = None) -> None:
    """The seed also chooses the number of ranks and the protocol."""
    dice = random.Random(seed)
    ranks = dice.choice((2, 3, 3, 4, 5)) if ranks is None else ranks
    settings = {"CKPT_INTERVAL": "0.01s", "CKPT_TIMEOUT": str(DEADLINE / 2), "CKPT_LOG": "debug",
                "CKPT_PROTOCOL": "two-phase" if seed % 4 == 0 else "hybrid"}
    print(f"seed {seed} on {ranks} ranks of {build.mpi}, {settings['CKPT_PROTOCOL']}", flush=True)
    began = time.monotonic()
    with Job("random_program", seed, ranks=ranks, build=build, env=settings) as job:
        job.prefix = ["chrt", "--idle", "0"]  # or spinning ranks would leave the image writers little time
        weather(job, restarts, dice, tally)
        results = sorted(RESULT.findall(job.launch.output))
        require(len(results) == ranks, "a rank printed no result")
    rounds = int(results[0][1])
    with Job("random_program", seed, rounds, ranks=ranks, build=build, preload=False) as plain:
        expected = sorted(RESULT.findall(plain.start().expect_exit(0, DEADLINE + time.monotonic() - began)))
        require(results == expected, f"the results are {results}, and without checkpoints {expected}")
    tally.programs += 1
    tally.rounds += rounds
