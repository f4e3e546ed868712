#!/usr/bin/env python3
"""Kills a random process of a job at a random moment, again and again, while it checkpoints and restarts."""

import argparse
import random
import signal
import time
from collections import Counter
from pathlib import Path
from typing import Optional

from harness import Build, Job, Process, require
from harness.victims import HELPERS, confine_shared_memory, expect_nothing_left, with_role

LONGEST_LIFE = 0.6  # seconds; a restart and a few checkpoints


def choose(job: Job, dice: random.Random) -> Optional[tuple[str, Process]]:
    """Helpers live briefly, so the role is drawn first and then waited for."""
    role = dice.choice(("launcher", "shepherd", "rank", *HELPERS))
    while job.launch.status is None:
        found = [job.launch.process] if role == "launcher" else with_role(job.launch, role)
        if role == "rank":  # a snapshot or writer that has only just been forked still has the rank's name
            found = [process for process in found if b"\nThreads:\t1\n" not in process.read("status")
                     and process.arguments]
        if found:
            return role, dice.choice(found)
        time.sleep(0.002)
    return None


def newest(job: Job) -> int:
    return int(job.checkpoints()[-1]["id"])


def soak(job: Job, kills: int, dice: random.Random) -> Counter[str]:
    confine_shared_memory(job)
    job.run()
    job.stop()
    job.env["CKPT_INTERVAL"] = "0.1s"
    durable = newest(job)
    tally: Counter[str] = Counter()
    job.start()
    while sum(tally.values()) < kills:
        time.sleep(dice.uniform(0, LONGEST_LIFE))
        victim = choose(job, dice)
        if victim is not None:
            tally[victim[0]] += 1
            victim[1].signal(signal.SIGKILL)
        if victim is not None and victim[0] in HELPERS:
            job.wait_until(lambda: job.launch.status is not None or newest(job) > durable, "a checkpoint")
        else:
            job.launch.wait()
        require(victim is not None, "the job ended by itself")
        has_ended = job.launch.status is not None
        if has_ended:
            job.launch.expect_failure()
        require(newest(job) >= durable, f"checkpoint {durable} is lost")
        durable = newest(job)
        if has_ended:
            require("cannot be used" not in job.launch.output, "a checkpoint was damaged")
            job.command("verify").expect_exit(0)
            job.start()
    job.kill()
    del job.env["CKPT_INTERVAL"]
    job.resume()
    expect_nothing_left(job)
    job.finish()
    return tally


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="such as build/mpich")
    parser.add_argument("--kills", type=int, default=500)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--ordinary-user", action="store_true")
    options = parser.parse_args()
    with Job("worker", 4, build=Build.at(options.build), ordinary_user=options.ordinary_user) as job:
        tally = soak(job, options.kills, random.Random(options.seed))
        print(f"{options.kills} kills {dict(tally)} over {len(job.launches)} launches: nothing lost")


if __name__ == "__main__":
    main()
