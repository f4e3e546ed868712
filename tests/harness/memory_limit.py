"""A real limit on a job's memory: a cgroup of its own, inside the one that the test runs in."""

import os
import re
import unittest
from contextlib import suppress
from pathlib import Path
from types import TracebackType
from typing import Optional

from .job import Job
from .waiting import wait_until


def _own_cgroup() -> Path:
    paths = {line.split(":")[1]: line.split(":", 2)[2]
             for line in Path("/proc/self/cgroup").read_text().splitlines()}
    return Path(f"/sys/fs/cgroup/memory{paths['memory']}" if "memory" in paths
                else f"/sys/fs/cgroup{paths.get('', '/')}")


class MemoryLimit:
    """Raises SkipTest where no such cgroup can be made. Close it after its jobs."""

    def __init__(self, mib: int) -> None:
        self.path = _own_cgroup() / f"ckpt-test-{os.getpid()}"
        try:
            self.path.mkdir()
        except OSError as error:
            raise unittest.SkipTest(f"cannot make a cgroup: {error}") from error
        if not self._set(("memory.limit_in_bytes", "memory.max"), mib << 20):
            self.close()
            raise unittest.SkipTest("a new cgroup has no memory controller here")
        self._set(("memory.memsw.limit_in_bytes",), mib << 20)
        self._set(("memory.swap.max", "memory.oom_control"), 0)  # the second lets the kernel kill

    def _set(self, names: tuple[str, ...], value: int) -> bool:
        found = [self.path / name for name in names if (self.path / name).exists()]
        for path in found:
            path.write_text(str(value))
        return bool(found)

    def confine(self, job: Job) -> None:
        job.prefix = ["sh", "-c", 'echo $$ > "$0" && exec "$@"', str(self.path / "cgroup.procs"), *job.prefix]

    @property
    def kills(self) -> int:
        """How many processes the kernel has killed for lack of memory."""
        events = next(path for name in ("memory.oom_control", "memory.events")
                      if (path := self.path / name).exists())
        return int(re.findall(r"^oom_kill (\d+)", events.read_text(), re.MULTILINE)[0])

    def close(self) -> None:
        def is_removed() -> bool:
            with suppress(OSError):  # its last process is still dying
                self.path.rmdir()
            return not self.path.exists()

        wait_until(is_removed, "the cgroup to be empty")

    def __enter__(self) -> "MemoryLimit":
        return self

    def __exit__(self, kind: Optional[type], error: Optional[BaseException],
                 traceback: Optional[TracebackType]) -> None:
        self.close()
