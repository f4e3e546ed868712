"""A job script whose steps run tests/programs/script_step.c."""

import shlex
import signal
from typing import Any, Optional

from .job import Job, Variables
from .launch import Launch
from .waiting import require

RUN = '"$CKPT" run --'


class Script(Job):
    """In the text, `step NAME ACTION...` launches the program.

    `$MPIRUN` is the launcher, `$STEP` the program and `$CKPT` the command. `$RUN` is `ckptpmpi run --`, or
    nothing for a job without the library.
    """

    def __init__(self, text: str = "", **options: Any) -> None:
        super().__init__("script_step", **options)
        self.text = text
        self.file_name = "job.sh"

    def start_script(self, text: Optional[str] = None, env: Optional[Variables] = None) -> Launch:
        launcher = self.launch_line("PROGRAM")[:-1]
        path = self.root / self.file_name
        path.write_text(f"MPIRUN=({shlex.join(launcher)})\nSTEP={shlex.quote(self.line[0])}\n"
                        f"CKPT={shlex.quote(str(self.build.command))}\n"
                        f"RUN=({RUN if self.preload else ''})\n"
                        'step() { "${MPIRUN[@]}" "$STEP" "$@"; }\n'
                        f"set -e -o pipefail\n{text or self.text}\n")
        return self.launch_with("bash", path, env=env)

    def reach(self, gate: str) -> None:
        self.wait_until((self._board / f"reached {gate}").exists, f"the gate {gate}")

    def open(self, *gates: str) -> None:
        for gate in gates:
            (self._board / f"open {gate}").touch()

    def stop_at(self, gate: str, text: Optional[str] = None) -> None:
        self.start_script(text)
        self.reach(gate)
        self.stop()
        self.open(gate)

    def kill_at(self, gate: str, saved_at: Optional[str] = None, printed: tuple[str, str] = ("", "")) -> None:
        """printed: a file, and a text that must have reached it by then."""
        self.start_script()
        if saved_at is not None:
            self.reach(saved_at)
            self.checkpoint()
            self.open(saved_at)
        self.reach(gate)
        if printed[0]:
            self.wait_until(lambda: printed[1] in self.read(printed[0]), f"{printed[1]!r} in {printed[0]}")
        self.crash()
        self.open(gate)

    def crash(self) -> None:
        """Kills every process at once, as the failure of a host does."""
        processes = self.launch.processes()
        for number in (signal.SIGSTOP, signal.SIGKILL):  # so that none sees another die
            for process in processes:
                process.signal(number)
        self.launch.close()

    def complete(self, text: Optional[str] = None, env: Optional[Variables] = None) -> str:
        return self.start_script(text, env).expect_exit(0)

    def read(self, name: str) -> str:
        return (self.work / name).read_text()

    def lives(self, kind: str = "began") -> list[str]:
        """The name of each step, as often as it has begun or ended."""
        return sorted(entry.name.split()[1] for entry in self._board.glob(f"{kind} *"))

    def expect_lives(self, *names: str) -> None:
        """Each of these steps has begun once, and so was resumed or skipped rather than run again."""
        for kind in ("began", "ended"):
            require(self.lives(kind) == sorted(names), f"the steps that {kind} are {self.lives(kind)}")
