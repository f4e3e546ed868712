"""Ways to damage a stored file in place, so that every hard link to it sees the damage."""

import os
from pathlib import Path


def flip_bit(path: Path) -> None:
    """A third of the way in. Flipping again mends it."""
    data = bytearray(path.read_bytes())
    data[len(data) // 3] ^= 1
    path.write_bytes(data)


def rot(path: Path, size: int) -> None:
    """Zeros from a third of the way in, as a failing disk leaves them: the file's times stay."""
    before = path.stat()
    with path.open("r+b") as file:
        file.seek(before.st_size // 3)
        file.write(bytes(size))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def truncate(path: Path) -> None:
    os.truncate(path, path.stat().st_size // 2)
