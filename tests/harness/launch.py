"""One command, its output, and all the processes that it starts."""

import os
import re
import shutil
import signal
import socket
import struct
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Iterator, Mapping, Optional, Sequence

from .waiting import DEADLINE, Failure, Overdue, require, wait_until

RANK_VARIABLE = re.compile(rb"(?:^|\0)(?:OMPI_COMM_WORLD_RANK|PMIX?_RANK)=(\d+)")


@dataclass(frozen=True)
class Process:
    pid: int

    def read(self, name: str) -> bytes:
        """/proc/PID/NAME, or nothing once the process is gone."""
        try:
            return Path(f"/proc/{self.pid}/{name}").read_bytes()
        except OSError:
            return b""

    @property
    def arguments(self) -> list[str]:
        return os.fsdecode(self.read("cmdline")).split("\0")[:-1]

    @property
    def rank(self) -> Optional[int]:
        match = RANK_VARIABLE.search(self.read("environ"))
        return int(match[1]) if match else None

    def children(self) -> list["Process"]:
        try:
            threads = os.listdir(f"/proc/{self.pid}/task")
        except OSError:
            return []
        return [Process(int(pid)) for tid in threads for pid in self.read(f"task/{tid}/children").split()]

    def descendants(self) -> Iterator["Process"]:
        """Parents come before their children."""
        for child in self.children():
            yield child
            yield from child.descendants()

    def signal(self, number: int) -> None:
        with suppress(ProcessLookupError):
            os.kill(self.pid, number)

    def backtrace(self) -> str:
        if shutil.which("gdb") is None:
            return ""
        line = ["timeout", "20", "gdb", "-batch", "-p", str(self.pid), "-ex", "thread apply all bt 16"]
        text = subprocess.run(line, capture_output=True, text=True, errors="replace", check=False).stdout
        return "\n".join(row[:200] for row in text.splitlines() if row.startswith(("#", "Thread")))

    def __str__(self) -> str:
        state = self.read("stat").rpartition(b") ")[2][:1].decode()
        return f"{self.pid} {state} {self.read('wchan').decode()} {' '.join(self.arguments)[:160]}"


class Launch:
    """Runs under tests/support/keeper.c, so nothing outlives close() or the test's own death."""

    def __init__(self, keeper: Path, line: Sequence[str], directory: Path, environment: Mapping[str, str],
                 log: Path) -> None:
        self.line = list(line)
        self._log = log
        self._status: Optional[int] = None
        self._socket, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs, log.open("ab") as output:
            self._keeper = subprocess.Popen([keeper, *line], cwd=directory, env=environment,
                                            stdin=theirs.fileno(), stdout=output, stderr=output,
                                            start_new_session=True)
        self.process = Process(self._receive())
        self._socket.setblocking(False)

    def _receive(self) -> int:
        return int(struct.unpack("i", self._socket.recv(4))[0])

    @property
    def output(self) -> str:
        """Standard output and standard error so far."""
        return os.fsdecode(self._log.read_bytes())

    @property
    def status(self) -> Optional[int]:
        """The exit code, minus the signal that ended the command, or None while it runs."""
        if self._status is None and self._socket.fileno() >= 0:
            with suppress(BlockingIOError):
                self._status = os.waitstatus_to_exitcode(self._receive())
        return self._status

    def wait(self, seconds: float = DEADLINE) -> int:
        wait_until(lambda: self.status is not None, f"{Path(self.line[0]).name} to end", seconds)
        assert self._status is not None
        return self._status

    def expect_exit(self, expected: int = 0, seconds: float = DEADLINE) -> str:
        """Waits for the command and all that it started. Returns the output."""
        status = self.wait(seconds)
        require(status == expected, f"{Path(self.line[0]).name} ended with {status}, not {expected}")
        self.expect_no_process()
        return self.output

    def expect_failure(self, *texts: str) -> str:
        require(self.wait() != 0, f"{Path(self.line[0]).name} succeeded, and should have failed")
        self.expect_no_process()
        for text in texts:
            require(text in self.output, f"the output does not say {text!r}")
        return self.output

    def expect_no_process(self) -> None:
        wait_until(lambda: self._keeper.poll() is not None, "the processes left behind to end", DEADLINE / 4)

    def wait_for(self, pattern: str, seconds: float = DEADLINE) -> "re.Match[str]":
        """Waits until the output matches a regular expression."""
        def probe() -> Optional["re.Match[str]"]:
            status = self.status
            match = re.search(pattern, self.output, re.MULTILINE)
            if match is None and status is not None:
                raise Failure(f"ended with {status} before it printed {pattern!r}")
            return match

        return wait_until(probe, f"output that matches {pattern!r}", seconds)

    def processes(self) -> list[Process]:
        """Every process of this launch, orphans too."""
        return [] if self._keeper.poll() is not None else list(Process(self._keeper.pid).descendants())

    def rank(self, rank: int) -> Process:
        """The process that the launcher started for a rank: after a restart, its shepherd."""
        return wait_until(lambda: next((p for p in self.process.descendants() if p.rank == rank), None),
                          f"the process of rank {rank}")

    def kill(self) -> None:
        """SIGKILL for every process. The launcher is the last, so that it removes its shared memory."""
        for process in self.processes():
            if process != self.process:
                process.signal(signal.SIGKILL)
        with suppress(Overdue):
            self.wait(3)
        self.close()

    def close(self) -> None:
        self._status = -signal.SIGKILL if self.status is None else self._status
        self._socket.close()
        self._keeper.wait(DEADLINE)

    def describe(self, backtraces: bool) -> str:
        rows = self.output.splitlines()
        rows = rows if len(rows) <= 120 else [*rows[:30], "[...]", *rows[-90:]]
        state = "running" if self.status is None else f"ended with {self.status}"
        rows.insert(0, f"--- {' '.join(self.line)}: {state}")
        for process in self.processes():
            rows.append(f"process {process}")
            if backtraces and process.rank is not None:
                rows.append(process.backtrace())
        return "\n".join(rows).encode(errors="backslashreplace").decode()
