"""A checkpoint while one rank computes, and the other waits for it in a collective."""

import time
from statistics import median
from typing import Iterator

from harness import Build, Job

from .rows import Row

CALLS = {"Barrier": "is in `MPI_Barrier`", "Bcast": "is in `MPI_Bcast`",
         "Allreduce": "is in `MPI_Allreduce`, in place", "Comm_dup": "is in `MPI_Comm_dup`",
         "Reduce": "has left `MPI_Reduce`", "Finalize": "is in `MPI_Finalize`"}


def stragglers(build: Build, repeats: int) -> Iterator[Row]:
    def seconds(call: str) -> float:
        with Job("bench_straggler", call, build=build, dedicated=True) as job:
            job.run()
            job.checkpoint()  # the first also stores the libraries
            times = []
            for _ in range(repeats):
                began = time.monotonic()
                job.checkpoint()
                times.append(time.monotonic() - began)
            return median(times)

    baseline = seconds("none")
    for call, words in CALLS.items():
        yield Row(f"request to durable, small job, while a straggler's peer {words}", "no straggler",
                  seconds(call), baseline, target=2.0)
