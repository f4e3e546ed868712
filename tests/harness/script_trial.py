"""Runs a scenario of script_generator.py with its interruptions, and compares it with a plain run.

The test never interrupts a script between two steps, where running it again is right. It holds the step in
question, at the latest after its last action, until the event has happened.
"""

import difflib
import itertools
import os
import re
import shutil
import signal
import stat
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Iterator, Optional

from .build import Build
from .flaky_disk import FlakyDisk
from .launch import Process
from .script_generator import SHARED, Event, JobScript, Scenario, generate
from .scripts import Script
from .victims import confine_shared_memory
from .waiting import Failure, Overdue, require, wait_until

PACE = 3000  # microseconds after each action, while an event is to meet the program at work
STORE_INSIDE = "ckpt."
RELAUNCH = "; relaunch "

Action = tuple[str, str]  # a step's name and the action's number


class InterruptedScript(Script):
    """One job of a scenario. Each kind of event is a method."""

    def __init__(self, script: JobScript, work: Optional[Path], **options: Any) -> None:
        super().__init__("\n".join(script.lines), ranks=script.ranks, env=script.settings, **options)
        self.script = script
        self.work = work or self.work
        self.tally: Counter[str] = Counter()
        self._holds_set = 0
        self._marks: set[str] = set()
        self._unsaved: set[Action] = set()  # done since the last interruption
        self._saved: set[Action] = set()  # must never be done again
        self._disk: Optional[FlakyDisk] = None
        self._failures_before_attempt = 0
        self._tmpdir = self.root / "tmp" / "0"
        confine_shared_memory(self)
        if script.store == "inside":
            self.dir = self.work / (STORE_INSIDE + script.steps[0].name)
        if script.store == "flaky" and self.preload:
            self._disk = FlakyDisk(self, options["build"])
            self.dir = self._disk.path / "ckpt"

    def run_plan(self) -> None:
        for event in self.script.plan:
            self._hold(event, event.after)
            self._go_on_until((self._board / f"held {self._holds_set}").exists)
            self._check_progress()
            self._saved |= {action for action in self._unsaved if action[0] != event.step.name}
            if event.delay is not None:
                self._hold(event, event.step.actions, PACE)
                time.sleep(event.delay)  # chooses the moment; nothing depends on it
            getattr(self, f"_{event.kind}")(event)
            self.tally[event.kind] += 1
            if self.launch.status is not None and event.crash_again is not None:
                self._attempt()
                time.sleep(event.crash_again)  # likewise
                self._crash(event)
        (self._board / "hold at").unlink()
        self._go_on_until(lambda: self.launch.status == 0)
        self.launch.expect_no_process()
        self._check_progress()
        self.tally.update({"attempts": len(self.launches), "actions not redone": len(self._saved)})

    def _disk_failures(self) -> int:
        return self._disk.failures() if self._disk else 0

    def _hold(self, event: Event, after: int, pace: int = 0) -> None:
        """See report_progress() in tests/programs/script_step.c."""
        self._holds_set += 1
        (self._board / "next").symlink_to(f"{event.step.name} {after} {pace} {self._holds_set}")
        (self._board / "next").replace(self._board / "hold at")

    def _attempt(self) -> None:
        """As in a new allocation, whose $TMPDIR is another."""
        shutil.rmtree(self._tmpdir, ignore_errors=True)
        self._tmpdir = self._tmpdir.with_name(str(len(self.launches)))
        self._tmpdir.mkdir()
        shutil.chown(self._tmpdir, self.root.stat().st_uid)
        self._failures_before_attempt = self._disk_failures()
        env = {"TMPDIR": str(self._tmpdir)}
        if any(event.kind == "term_all" for event in self.script.plan):
            env["OMPI_MCA_odls_base_sigkill_timeout"] = "1"  # the default, which the harness shortens
        self.start_script(env=env)

    def _go_on_until(self, probe: Any) -> None:
        """An attempt may fail by itself only if the disk has failed in it."""
        while True:
            if not self.launches or self.launch.status is not None:
                self._attempt()
            wait_until(lambda: self.launch.status is not None or probe(), "the script to get on",
                       longest_pause=0.005)
            if probe():
                return
            require(self.launch.status != 0 and self._disk_failures() > self._failures_before_attempt,
                    f"the script ended with {self.launch.status} by itself")
            self.tally["attempts lost to the disk"] += 1
            self._await_end()

    def _check_progress(self) -> None:
        marks = {mark for mark in os.listdir(self._board) if mark.startswith("did ")}
        done = {(mark.split()[1], mark.split()[2]) for mark in marks - self._marks}
        again = sorted((step, int(number)) for step, number in done & self._saved)
        require(not again, f"work that was saved or finished has been done again: {again}")
        self._marks = marks
        self._unsaved |= done

    @contextmanager
    def _saving(self) -> Iterator[None]:
        """What has been done before this must be in a checkpoint afterwards, unless the disk fails."""
        self._check_progress()
        done = set(self._unsaved)
        failures = self._disk_failures()
        yield
        if self._disk_failures() == failures:
            self._saved |= done

    def _forget_unsaved(self) -> None:
        self._check_progress()
        self._unsaved.clear()

    def _await_end(self) -> None:
        self.launch.wait()
        self.launch.expect_no_process()
        self._forget_unsaved()

    def _request(self, *options: str) -> bool:
        with self._saving():
            failures = self._disk_failures()
            status = self.command("checkpoint", *options).wait()
            require(status == 0 or self._disk_failures() > failures, "a checkpoint has failed")
        return status == 0

    def _programs(self) -> list[Process]:
        """The ranks, or their shepherds after a restart."""
        first = {process.rank: process for process in reversed(self.launch.processes())
                 if process.read("comm") != b"sh\n"}
        return [first[rank] for rank in range(self.ranks) if rank in first]

    def _end_ranks(self, ranks: list[Process], number: int) -> None:
        """Returns once the attempt has ended, or `ckptpmpi run` launches the step again."""
        relaunches = self.launch.output.count(RELAUNCH)
        for process in ranks:
            process.signal(number)
        wait_until(lambda: self.launch.status is not None or self.launch.output.count(RELAUNCH) > relaunches,
                   "the step to end")
        if self.launch.status is not None:
            self.launch.expect_no_process()
        self._forget_unsaved()

    # Events

    def _checkpoint(self, _: Event) -> None:
        self._request()

    def _stop(self, event: Event) -> None:
        if self._request("--stop"):
            self._await_end()
        else:
            self._crash(event)

    def _crash(self, _: Event) -> None:
        self.crash()
        self._forget_unsaved()

    def _crash_in_checkpoint(self, event: Event) -> None:
        request = self.command("checkpoint")
        time.sleep(event.number * 0.005)  # chooses the moment; nothing depends on it
        self._crash(event)
        request.close()

    def _kill_rank(self, event: Event) -> None:
        programs = self._programs()
        self._end_ranks([programs[event.number % len(programs)]], signal.SIGKILL)

    def _term_ranks(self, _: Event) -> None:
        with self._saving():
            self._end_ranks(self._programs(), signal.SIGTERM)

    def _term_all(self, event: Event) -> None:
        """A step that is at work may have a child, which dies of it too."""
        with self._saving() if event.step.is_saved_by_sigterm and event.delay is None else ExitStack():
            for process in self.launch.processes():
                process.signal(signal.SIGTERM)
            self._await_end()

    def _disk_error(self, event: Event) -> None:
        assert self._disk is not None
        self._disk.fail_once(after=event.number)

    def _disk_outage(self, event: Event) -> None:
        assert self._disk is not None
        self._disk.go_out(seconds=0.01 * (1 + event.number))


@contextmanager
def other_writer(path: Path) -> Iterator[list[str]]:
    """Appends lines until the block ends. Gives the list of them."""
    lines: list[str] = []
    has_ended = threading.Event()

    def write() -> None:
        while not has_ended.wait(0.01):
            lines.append(f"other {len(lines)}\n")
            with path.open("a") as file:
                file.write(lines[-1])

    writer = threading.Thread(target=write)
    writer.start()
    try:
        yield lines
    finally:
        has_ended.set()
        writer.join()


def voice(line: str, is_shared: bool) -> tuple[str, str]:
    """Lines of one voice have an order: one rank's standard output, its standard error, or one job's rank."""
    rank = re.search(r" of (\d)$", line)
    return (line[:1] if is_shared else "errors" * line.startswith("warning"), rank[1] if rank else "0")


def contents_of(work: Path) -> list[str]:
    """One line for each name, and for each line of a file."""
    rows = []
    for path in sorted(work.rglob("*")):
        name, status = str(path.relative_to(work)), path.lstat()
        if name.startswith(STORE_INSIDE):
            continue
        rows.append(f"{name} is {stat.filemode(status.st_mode)}")
        if path.is_symlink():
            rows.append(f"{name} -> {os.readlink(path)}")
        elif path.is_file():
            lines = path.read_bytes().decode("latin-1").split("\n")
            if name == SHARED or ".log" in name:
                lines.sort(key=lambda line: voice(line, name == SHARED))
            for line, same in itertools.groupby(lines):
                rows.append(f"{name}: {len(list(same))} x {line!a}")
    return rows


def set_up(scenario: Scenario, stack: ExitStack, **options: Any) -> list[InterruptedScript]:
    jobs: list[InterruptedScript] = []
    for script in scenario.jobs:
        jobs.append(InterruptedScript(script, jobs[0].work if jobs else None, **options))
        stack.callback(jobs[-1].close)
    for name, text in scenario.files.items():
        (jobs[0].work / name).write_text(text)
        shutil.chown(jobs[0].work / name, jobs[0].root.stat().st_uid, jobs[0].root.stat().st_gid)
    return jobs


def compare(scenario: Scenario, jobs: list[InterruptedScript], plain: list[InterruptedScript]) -> None:
    for job in plain:
        job.complete()
    with ExitStack() as company, ThreadPoolExecutor() as threads:
        others = company.enter_context(other_writer(jobs[0].work / SHARED)) if scenario.has_writer else []
        list(threads.map(InterruptedScript.run_plan, jobs))
    with (plain[0].work / SHARED).open("a") as shared:
        shared.writelines(others)
    difference = difflib.unified_diff(contents_of(plain[0].work), contents_of(jobs[0].work), "plain run",
                                      "interrupted run", n=1, lineterm="")
    shown = [row[:160] for row in itertools.islice(difference, 60)]
    require(not shown, "\n".join(["the directories differ", *shown]))


def try_script(build: Build, seed: int, ordinary_user: bool = False) -> Counter[str]:
    """Returns what has happened, or raises a Failure that tells all."""
    scenario = generate(seed)
    if any(job.store == "flaky" for job in scenario.jobs) and not FlakyDisk.is_available():
        return Counter(["scripts skipped for want of root and FUSE"])
    with ExitStack() as stack:
        plain = set_up(scenario, stack, build=build, preload=False)
        jobs = set_up(scenario, stack, build=build, ordinary_user=ordinary_user)
        try:
            compare(scenario, jobs, plain)
        except Failure as failure:
            failed = jobs if jobs[0].launches else plain
            reports = [job.report(backtraces=isinstance(failure, Overdue)) for job in failed]
            again = f"tests/soak_scripts.py {build.directory} --seed {seed} --scripts 1"
            raise Failure("\n\n".join([f"seed {seed} on {build.mpi}: {failure}", str(scenario), *reports,
                                       f"again: {again}{' --ordinary-user' * ordinary_user}"])) from None
        return sum((job.tally for job in jobs), Counter())
