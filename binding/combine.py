"""Makes the objects of several families fit into one library, and writes the stubs that it exports.

Each family's objects come from the same sources, so they define the same names. Every name that the rest of
the library does not define too gets the family's as a suffix. References to what MPI defines become weak,
since the library links no MPI. binding.hpp says what happens at run time.
"""

import argparse
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

OF_MPI = re.compile(r"P?MPI|p?mpi|ompi_|OMPI_")
# A linker keeps a program's MPI library, although ours has all of its functions, because ours seems to need
# this one. Its definition has a version that only the loader accepts: see platform/glibc/symbols.hpp.
ANCHOR = "PMPI_Pcontrol"


@dataclass(frozen=True)
class Symbol:
    name: str
    is_defined: bool
    is_weak: bool
    is_exported: bool


@dataclass(frozen=True)
class Tools:
    readelf: str
    objcopy: str
    ar: str

    def symbols(self, path: Path) -> list[Symbol]:
        listing = subprocess.run([self.readelf, "--wide", "--symbols", path], check=True, text=True,
                                 capture_output=True).stdout
        rows = (row[3:] for row in map(str.split, listing.splitlines()) if len(row) == 8)
        # A local name without a type is the signature of a group of constructors or destructors.
        return [Symbol(name, section != "UND", binding == "WEAK",
                       kind == "FUNC" and visibility == "DEFAULT" and not name.startswith("_Z"))
                for kind, binding, visibility, section, name in rows
                if binding in ("GLOBAL", "WEAK", "UNIQUE") or (kind == "NOTYPE" and name.startswith("_Z"))]

    def copy(self, source: Path, target: Path, symbols: list[Symbol], renamed: dict[str, str]) -> None:
        names, weak = target.with_suffix(".names"), target.with_suffix(".weak")
        names.write_text("# old new\n" + "".join(f"{old} {new}\n" for old, new in renamed.items()))
        weak.write_text("# name\n" + "".join(
            f"{one.name}\n" for one in symbols if not one.is_defined and OF_MPI.match(one.name)))
        subprocess.run([self.objcopy, f"--redefine-syms={names}", f"--weaken-symbols={weak}", source, target],
                       check=True)


def read_list(path: Path) -> list[Path]:
    return [Path(line) for line in path.read_text().splitlines() if line]


def pack(tools: Tools, objects: list[Path], archive: Path, suffix: str, shared: set[str]) -> list[Symbol]:
    """Returns the exported functions. Calls of those from other objects keep going through the stubs."""
    tables = [tools.symbols(path) for path in objects]
    defined = [symbol for table in tables for symbol in table if symbol.is_defined]
    private = {symbol.name for symbol in defined if not symbol.is_exported} - shared
    folder = archive.with_suffix(".objects")
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    copies = [folder / f"{number}-{path.name}" for number, path in enumerate(objects)]
    for source, copy, table in zip(objects, copies, tables):
        own = (one.name for one in table if one.name in private or (one.is_exported and one.is_defined))
        tools.copy(source, copy, table, {name: name + suffix for name in own if suffix})
    archive.unlink(missing_ok=True)
    subprocess.run([tools.ar, "rcsD", archive, *copies], check=True)
    shutil.rmtree(folder)
    return [symbol for symbol in defined if symbol.is_exported]


def stubs(exports: dict[str, list[Symbol]]) -> str:
    is_weak = {symbol.name: symbol.is_weak for symbols in exports.values() for symbol in symbols}
    names = sorted(is_weak)
    lines = ['.include "entry_stubs.inc"', '.section .note.GNU-stack, "", %progbits', ".text",
             "enter_unresolved", ".cfi_startproc"]
    for index, name in enumerate(names):
        label = "ckpt_anchor" if name == ANCHOR else name
        lines += [f".{'weak' if is_weak[name] else 'globl'} {label}", f"stub {label}, {index}"]
    for index in range(len(names)):
        lines += [f".Lfirst{index}:", f"first_call {index}"]
    lines += [".cfi_endproc", f".symver ckpt_anchor, {ANCHOR}@GLIBC_2.2.5, remove"]

    def table(name: str, rows: list[str]) -> None:
        lines.extend([f".globl {name}", f".hidden {name}", ".balign 8", f"{name}:", *rows])

    def offset(name: str) -> str:
        return f".hidden {name}\n.long {name} - ."

    lines.append(".data")
    table("ckpt_entry_slots", [*(f".quad .Lfirst{index}" for index in range(len(names))), f".quad {ANCHOR}"])
    lines.append(".section .rodata")
    table("ckpt_entry_count", [f".long {len(names)}"])
    table("ckpt_entry_names", [f".long .Lname{index} - ." for index in range(len(names))])
    table("ckpt_family_count", [f".long {len(exports)}"])
    table("ckpt_family_entries",
          [f"{offset(f'ckpt_family_layer.{family}')}\n.long ckpt_entries_{family} - ." for family in exports])
    for family, symbols in exports.items():
        own = {symbol.name for symbol in symbols}
        table(f"ckpt_entries_{family}",
              [offset(f"{name}.{family}") if name in own else ".long 0" for name in names])
    lines += [f'.Lname{index}: .asciz "{name}"' for index, name in enumerate(names)]
    return "\n".join(lines) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tools", nargs=3, required=True, metavar=("READELF", "OBJCOPY", "AR"))
    parser.add_argument("--guest", nargs=2, type=Path, metavar=("LIST", "ARCHIVE"),
                        help="only make the references of these objects weak")
    parser.add_argument("--folder", type=Path, help="has shared.txt and FAMILY.txt, which list files")
    parser.add_argument("--families", nargs="*", default=[])
    given = parser.parse_args()
    tools = Tools(*given.tools)
    if given.guest:
        pack(tools, read_list(given.guest[0]), given.guest[1], "", set())
        return
    folder: Path = given.folder
    shared = {symbol.name for path in read_list(folder / "shared.txt") for symbol in tools.symbols(path)
              if symbol.is_defined}
    exports = {family: pack(tools, read_list(folder / f"{family}.txt"), folder / f"{family}.a", f".{family}",
                            shared) for family in given.families}
    (folder / "stubs.s").write_text(stubs(exports))


if __name__ == "__main__":
    main()
