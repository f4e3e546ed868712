"""coverage.py [--check] PAGE: writes docs/coverage.md from the API table, or fails if it is out of date."""

import sys
import textwrap
from collections.abc import Iterable
from pathlib import Path

from table import Row, Table, symbol

INTRODUCTION = """\
# MPI coverage

This page is generated from the API table by `cmake --build BUILD --target coverage_page`. The build fails
if `mpi.h` declares a function that the table does not classify, so each function of a supported MPI is
below. A name stands for its large-count form too, and for its Fortran bindings. [Limits](limits.md) lists
where behaviour differs from plain MPI.
"""


def symbols(row: Row) -> list[str]:
    names = [row.name]
    if row.kind == "collective" and not row.name.startswith("X_"):
        names += [f"I{row.name.lower()}", f"{row.name}_init"]
    return [symbol(name) for name in names]


def section(title: str, remark: str, rows: Iterable[Row]) -> str:
    names = ", ".join(sorted(f"`{name}`" for row in rows for name in symbols(row)))
    return "\n".join(["", title, "", *([remark, ""] if remark else []), textwrap.fill(names, 120), ""])


def page(table: Table) -> str:
    rows = list(table.rows.values())
    in_use = [row for row in rows if "refuses" in row.options or row.name.startswith("T_")]
    saved = [row for row in rows if row not in in_use and row.kind not in ("unsaved", "unsupported")]
    return "".join([
        INTRODUCTION,
        section("## Refuse a checkpoint while in use",
                "Dynamic processes and the tool interface work. While a communicator to another job, a port,"
                "\na published name or MPI_T is open, a checkpoint is refused by the function's name.",
                in_use),
        section("## Refuse every later checkpoint",
                "These work, and leave state in MPI that cannot be saved.",
                (row for row in rows if row.kind == "unsaved")),
        section("## Not supported",
                "These extensions of MPICH 5 and Open MPI 5 raise `MPI_ERR_UNSUPPORTED_OPERATION`.",
                (row for row in rows if row.kind == "unsupported")),
        "\n## Survive a restart\n",
        *(section(f"### {family.replace('_', ' ').capitalize()}", "",
                  (row for row in saved if row.family == family))
          for family in sorted({row.family for row in saved}))])


def main() -> None:
    path, text = Path(sys.argv[-1]), page(Table())
    if "--check" not in sys.argv:
        path.write_text(text)
    elif path.read_text() != text:
        raise SystemExit(f"{path} does not match the API table. Build the target coverage_page.")


if __name__ == "__main__":
    main()
