"""Ways to damage a stored file in place, so that every hard link to it sees the damage."""

import os
from pathlib import Path


def flip_bit(path: Path) -> None:
    """A third of the way in. Flipping again mends it."""
    data = bytearray(path.read_bytes())
    data[len(data) // 3] ^= 1
    path.write_bytes(data)


def truncate(path: Path) -> None:
    os.truncate(path, path.stat().st_size // 2)
