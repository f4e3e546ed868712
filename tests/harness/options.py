"""The `test-NAME: words` lines in the opening comment of a test. tests/CMakeLists.txt reads them too."""

import re
from pathlib import Path

OPTION = re.compile(r"^\W*test-([a-z-]+): *(.*?)(?: *\*/)?$", re.MULTILINE)
NAMES = {"ranks", "modes", "env", "alone", "bindings", "also-with", "expect", "mpi",
         "mpi-version", "flags", "deadline"}


def read_options(source: Path) -> dict[str, str]:
    text = source.read_text()
    options = dict(OPTION.findall(text))
    if len(re.findall(r"\btest-[a-z-]+:", text)) != len(options):
        raise SystemExit(f"{source}: each option must stand once, on a line of its own")
    if unknown := options.keys() - NAMES:
        raise SystemExit(f"{source}: unknown options {sorted(unknown)}; there are {sorted(NAMES)}")
    return options
