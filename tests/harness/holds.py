"""The test's end of base/hold_point.hpp."""

import socket
import threading
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Callable, Optional

from .launch import Process
from .waiting import DEADLINE, wait_until


@dataclass
class Held:
    """A process that waits at a hold point."""

    name: str
    rank: int
    process: Process
    connection: socket.socket

    def release(self) -> None:
        self.connection.close()


class Holds:
    """Holds each process that reaches one of `names`, unless `only` is set and says no to it."""

    def __init__(self, path: Path, names: tuple[str, ...]) -> None:
        self.variables = {"CKPT_TEST_HOLD_AT": ",".join(names), "CKPT_TEST_HOLD_SOCKET": str(path)}
        self.only: Optional[Callable[[Held], bool]] = None
        self.seen: list[Held] = []  # every arrival, held or not, in order
        self._unclaimed: list[Held] = []
        self._lock = threading.Lock()
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(str(path))
        path.chmod(0o666)
        self._listener.listen(256)
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def _serve(self) -> None:
        with suppress(OSError):  # close() has shut the listener down
            while True:
                self._admit(self._listener.accept()[0])

    def _admit(self, connection: socket.socket) -> None:
        words = connection.recv(256).split()
        if len(words) != 3:  # killed before it could say where it is
            connection.close()
            return
        held = Held(words[0].decode(), int(words[1]), Process(int(words[2])), connection)
        with self._lock:
            self.seen.append(held)
            if self.only is None or self.only(held):
                self._unclaimed.append(held)
            else:
                held.release()

    def wait(self, name: str, rank: Optional[int] = None, seconds: float = DEADLINE) -> Held:
        """The next process held at `name`. It stays there until it is released."""
        def claim() -> Optional[Held]:
            with self._lock:
                for held in self._unclaimed:
                    if held.name == name and rank in (None, held.rank):
                        self._unclaimed.remove(held)
                        return held
            return None

        return wait_until(claim, f"{'a rank' if rank is None else f'rank {rank}'} to reach {name}", seconds)

    def release_all(self) -> None:
        """Releases everyone, and holds nobody more until `only` is set again."""
        with self._lock:
            self.only = lambda held: False
            self._unclaimed.clear()
            for held in self.seen:
                held.release()

    def close(self) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)
        self._thread.join(DEADLINE)
        self._listener.close()
        self.release_all()
