"""Writes the Fortran entry points that entry_points.txt lists."""

import argparse
from dataclasses import dataclass
from pathlib import Path

from prototypes import Function, Parameter, read_functions
from table import Entry, Table

LIST = Path(__file__).resolve().parent / "entry_points.txt"


@dataclass(frozen=True)
class Choice:
    body: str | None  # in the namespace fortran; None for the C function
    with_f08: bool


@dataclass(frozen=True)
class Family:
    """What backend/family/NAME.cmake says of an MPI's Fortran bindings."""

    groups: list[str]
    names: list[str]
    f08_names: list[str]


def read_choices(family: Family) -> dict[str, Choice]:
    choices = {}
    group, marks = "", list[str]()
    for line in LIST.read_text().splitlines():
        text = line.partition("#")[0].strip()
        if text.endswith(":"):
            group, *marks = text[:-1].split()
        elif group in family.groups:
            options = dict(word.partition("=")[::2] for word in text.split() if word[0].islower())
            for name in (word for word in text.split() if word[0].isupper()):
                forms = [f"I{name.lower()}", f"{name}_init", f"X_{name}_init"] if "forms" in options else []
                body = options.get("as", name if "own" in options else None)
                choices.update(dict.fromkeys([name, *forms], Choice(body, "f08" in marks)))
    return choices


def symbols(function: Function, family: Family, with_f08: bool) -> list[str]:
    """Every name by which a compiler, a profiler or the MPI's own mpi_f08 may call it, but for the bare one.

    That is too likely in C, so process/mpi_half/name_clashes.hpp binds it at run time. Only the calls that
    start MPI have it, so that --as-needed keeps the library.
    """
    name = function.symbol.lower()
    names = [form for stem in (name, f"p{name}") for form in (f"{stem}_", stem, f"{stem}__", stem.upper())]
    if name.startswith("mpi_") and function.name not in ("Init", "Init_thread", "Session_init"):
        names.remove(name)
    patterns = family.f08_names + family.names if with_f08 else family.names
    return names + [pattern.format(name=name, stem=name.partition("_")[2]) for pattern in patterns]


class Wrapper:
    """The C++ text of one entry point."""

    def __init__(self, entry: Entry, table: Table) -> None:
        self.function = entry.function
        self.handles = table.handles
        self.parameters = [p for p in entry.function.parameters if p.name not in ("argc", "argv")]
        self.lengths = dict(zip((p.name for p in self.parameters if p.is_array), entry.row.lengths))
        self.before: list[str] = []
        self.after: list[str] = []

    def first(self, base: str) -> str:
        return next(p.name for p in self.parameters if p.base == base)

    def handle(self, p: Parameter) -> str:
        if p.depth == 0:
            return f"to_c<{p.base}>({p.name})"
        if p.base == "MPI_Datatype" and p.is_array:
            comm, send_buffer = self.first("MPI_Comm"), self.first("void")
            length = f"extent_of({comm}, {send_buffer}, &Extent::{self.lengths[p.name]})"
            self.before.append(f"HandleArray<{p.base}> c_{p.name}({p.name}, {length});")
        elif p.is_array or p is self.parameters[0]:  # requests, which are read and written
            length = f"by_value<int>({self.first('int')})" if p.is_array else "1"
            self.before.append(f"HandleArray<{p.base}> c_{p.name}({p.name}, {length});")
            self.after.append(f"c_{p.name}.write_back();")
        else:
            self.before.append(f"{p.base} c_{p.name}{{}};")
            self.after.append(f"if (code == MPI_SUCCESS) to_fortran(c_{p.name}, {p.name});")
            return f"&c_{p.name}"
        return f"c_{p.name}.get()"

    def argument(self, p: Parameter, own: bool) -> str:
        if p.base in self.handles:
            return self.handle(p)
        if p.base == "MPI_Status":
            return f"statuses({p.name})"
        if p.base == "char":
            return f"Text({p.name}, {p.name}_length)"
        if p.base == "void" and not own:
            return f"buffer({p.name})"
        return f"by_value<{p.base}>({p.name})" if p.depth == 0 else f"Reference{{{p.name}}}"

    def text(self, choice: Choice, family: Family) -> str:
        arguments = ", ".join(self.argument(p, choice.body is not None) for p in self.parameters)
        target = f"fortran::{choice.body}" if choice.body else f"CKPT_FROM_FORTRAN({self.function.symbol})"
        declarations = ", ".join([*(f"void* {p.name}" for p in self.parameters), "MPI_Fint* ierror",
                                  *(f"int {p.name}_length" for p in self.parameters if p.base == "char")])
        name, *aliases = symbols(self.function, family, choice.with_f08)
        statements = [*self.before, f"const int code = {target}({arguments});", *self.after,
                      "if (ierror != nullptr) *ierror = code;"]
        return "\n".join([
            f"CKPT_EXPORT void {name}({declarations}) {{", *(f"  {line}" for line in statements), "}",
            *(f'#undef {alias}\nCKPT_EXPORT decltype({name}) {alias} __attribute__((alias("{name}")));'
              for alias in aliases), "", ""])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("header", type=Path, help="mpi.h after preprocessing")
    parser.add_argument("output", type=Path)
    for option in ("--groups", "--names", "--f08-names"):
        parser.add_argument(option, nargs="*", required=True)
    given = parser.parse_args()
    family = Family(given.groups, given.names, given.f08_names)
    table, choices = Table(), read_choices(family)
    entries = table.classify([f for f in read_functions(given.header) if f.name in choices])
    texts = [Wrapper(entry, table).text(choices[entry.function.name], family) for entry in entries]
    start = '#include "pmpi/fortran/bodies.hpp"\n\nusing namespace pmpi;\nusing namespace pmpi::fortran;\n\n'
    given.output.write_text(start + "".join(texts))


if __name__ == "__main__":
    main()
