"""Takes a job of tests/programs/members/ through two stops and a kill, and compares it with a plain run.

Each of its ranks prints "@at POINT BIRTHMARK" at four points, and waits there for its release. The
birthmark is random, so a rank that had begun again would show a new one.
"""

import re
import shutil
import signal
from pathlib import Path
from typing import Any, Callable, Optional, Sequence

from .build import SOURCE, Build
from .job import Job, Variables, Word
from .launch import Launch
from .waiting import require

PYTHON = "/usr/bin/python3"
POINTS = range(1, 5)


def contents_of(directory: Path) -> dict[str, bytes]:
    return {str(path.relative_to(directory)): path.read_bytes()
            for path in directory.rglob("*") if path.is_file()}


class Ordeal(Job):
    """`ranks` is 0 for a job without a launcher. A word that names one of the programs becomes its path."""

    def __init__(self, *line: Word, ranks: int = 0, **options: Any) -> None:
        first = str(line[0])
        is_built = "." not in first and "/" not in first
        super().__init__(first if is_built else Path(first), ranks=max(ranks, 1), preload=False, **options)
        self.has_launcher = ranks > 0
        self.run_options: list[str] = []
        programs = Path(shutil.copytree(SOURCE / "tests/programs/members", self.root / "programs"))
        words = [programs / str(word) if (programs / str(word)).is_file() else word for word in line]
        self.line = [*self.line[:is_built], *map(str, words[is_built:])]
        self.env.update(PYTHONDONTWRITEBYTECODE="1", PYTHONPATH=str(programs))
        if (world := (options.get("build") or Build.current()).program("world.so")).exists():
            self.env.update(TEST_WORLD=str(shutil.copy(world, self.root)))

    def _launch(self, *supervisor: Word, env: Optional[Variables] = None) -> Launch:
        if self.has_launcher:
            return self.launch_with(*supervisor, *self.launch_line(env=env))
        return self.launch_with(*supervisor, *self.line, env=self.rank_variables(env))

    def go(self) -> Launch:
        """Launches or resumes it under `ckptpmpi run`. Does not wait."""
        return self._launch(self.build.command, "run", *self.run_options, "--")

    def birthmarks(self, point: object = r"\d") -> set[str]:
        return set(re.findall(rf"@at {point} (\w+)\n", self.output))

    def await_point(self, point: int) -> None:
        self.wait_until(lambda: len(self.birthmarks(point)) >= self.ranks, f"point {point}")

    def plain_results(self) -> dict[str, bytes]:
        for point in POINTS:
            self.release(point)
        self._launch(env={"CKPT_DIR": None}).expect_exit(0)
        results = contents_of(self.work)
        require(results, "the plain run has written nothing")
        for path in self.work.iterdir():
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        self.forget()
        return results

    def expect_results(self, expected: dict[str, bytes]) -> None:
        for point in POINTS:
            self.release(point)
        self.launch.expect_exit(0)
        require(len(self.birthmarks()) == self.ranks, f"ranks were born as {self.birthmarks()}: a rerun?")
        found = contents_of(self.work)
        wrong = {name: (found.get(name, b"")[:300], expected.get(name, b"")[:300])
                 for name in {*found, *expected} if found.get(name) != expected.get(name)}
        require(not wrong, f"these differ from a plain run's: {wrong}")

    def go_to(self, point: int) -> None:
        self.go()
        self.await_point(point)
        self.wait_until_running()

    def kill(self) -> None:
        self.launch.process.signal(signal.SIGKILL)  # or it would relaunch
        super().kill()

    def undergo(self, moves: Sequence[Callable[[], None]] = ()) -> None:
        """Each of `moves` is called before one restart."""
        expected = self.plain_results()
        ahead = iter(moves)

        def resume() -> None:
            next(ahead, lambda: None)()
            self.go()
            self.wait_until_running()

        self.go()
        for point in (1, 2):
            self.await_point(point)
            self.wait_until_running()
            self.stop()
            resume()
            self.release(point)
        self.await_point(3)
        self.checkpoint()
        self.release(3)
        self.await_point(4)
        self.kill()
        resume()
        self.expect_results(expected)
