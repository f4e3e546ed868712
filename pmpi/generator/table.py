"""Reads the API table, pmpi/api/*.txt. pmpi/api/README.md describes its format."""

from dataclasses import dataclass
from pathlib import Path

from prototypes import Function

FOLDER = Path(__file__).resolve().parent.parent / "api"
CLASSES = ("local", "collective", "new-comm", "io", "convert", "own", "tool", "unsaved", "unsupported")


def symbol(name: str) -> str:
    return f"MPI{name}" if name.startswith("X_") else f"MPI_{name}"


@dataclass(frozen=True)
class Row:
    name: str
    kind: str
    family: str  # the file that it stands in
    options: dict[str, str]

    @property
    def lengths(self) -> list[str]:
        return self.options["lengths"].split(",") if "lengths" in self.options else []


@dataclass(frozen=True)
class HandleKind:
    cpp: str  # the class behind the handle
    has_errhandler: bool


@dataclass(frozen=True)
class Entry:
    """A function of this MPI, with the row that classifies it."""

    function: Function
    row: Row
    form: str  # blocking, nonblocking or persistent; only a collective has the last two


class Table:
    def __init__(self) -> None:
        self.rows: dict[str, Row] = {}
        self.handles: dict[str, HandleKind] = {}
        for path in sorted(FOLDER.glob("*.txt")):
            self._read(path)

    def _read(self, path: Path) -> None:
        heading = ""
        for line in path.read_text().splitlines():
            words = line.partition("#")[0].split()
            if not words:
                continue
            if words[0] == "handle":
                self.handles[words[1]] = HandleKind(words[2], "errhandler" in words[3:])
            elif words[0].endswith(":") and words[0][:-1] in CLASSES:
                heading = words[0][:-1]
            elif not heading:
                raise SystemExit(f"{path}: '{line}' stands under none of the classes {', '.join(CLASSES)}")
            else:
                options = dict(word.partition("=")[::2] for word in words if word[0].islower())
                for name in (word for word in words if not word[0].islower()):
                    if name in self.rows:
                        raise SystemExit(f"{path}: {name} is classified twice")
                    self.rows[name] = Row(name, heading, path.stem, options)

    def _find(self, function: Function) -> Entry | None:
        name = function.name.removesuffix("_c")
        if name in self.rows:
            return Entry(function, self.rows[name], "blocking")
        forms = {"persistent": name.removeprefix("X_").removesuffix("_init"),
                 "nonblocking": name.removeprefix("I").capitalize()}
        for form, blocking in forms.items():
            row = self.rows.get(blocking)
            if row is not None and row.kind == "collective":
                return Entry(function, row, form)
        return None

    def classify(self, functions: list[Function]) -> list[Entry]:
        entries = {function.symbol: self._find(function) for function in functions}
        missing = [name for name, entry in entries.items() if entry is None]
        if missing:
            raise SystemExit(f"mpi.h declares functions that {FOLDER} does not classify: "
                             f"{' '.join(missing)}. Add each; as 'unsaved' it works and refuses checkpoints.")
        return [entry for entry in entries.values() if entry is not None]
