"""The processes that make up a job, for tests that kill them, and what must hold afterwards."""

from typing import Optional

from .job import Job
from .launch import Launch, Process
from .waiting import require, wait_until

HELPERS = ("writer", "criu", "snapshot")


def role(process: Process) -> Optional[str]:
    """"shepherd", "rank" or one of HELPERS. A rank that is half restored still counts as "criu"."""
    name, command = process.read("comm"), process.arguments[1:2]
    if name == b"criu\n":
        return "criu"
    if name.startswith(b"ckpt-snapshot"):
        return "snapshot"
    if name == b"ckptpmpi\n":
        return {"internal-write-image": "writer", "internal-shepherd": "shepherd"}.get("".join(command))
    return "rank" if name == b"worker\n" else None


def with_role(launch: Launch, *roles: str) -> list[Process]:
    return [process for process in launch.processes() if role(process) in roles]


def expect_nothing_left(job: Job) -> None:
    """For a job that runs, with no checkpoint under way."""
    wait_until(lambda: not with_role(job.launch, *HELPERS), "the checkpoint's helpers to end")
    wait_until(lambda: not list(job.dir.glob("*.partial")), "partial checkpoints to be removed")
    require(not list(job.dir.glob("*/launches/*")), "the notes of a restart are left behind")


def confine_shared_memory(job: Job) -> None:
    """A launcher that is killed cannot remove its ranks' segments, so they go where the job's files go."""
    for variable in ("OMPI_MCA_btl_vader_backing_directory", "OMPI_MCA_btl_sm_backing_directory"):
        job.env[variable] = str(job.root / "tmp")
