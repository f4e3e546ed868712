"""Reads the prototypes in a preprocessed mpi.h. As a program, writes the lists behind backend/mpi.hpp."""

import re
import sys
from dataclasses import dataclass
from pathlib import Path

_PROTOTYPE = re.compile(r"(typedef\s+)?\b(\w+)\s+(MPIX?_\w+)\s*\(([^;{()]*)\)\s*(?:__attribute__[^;]*)?;")
_PARAMETER = re.compile(r"(.*?)(\w+)\s*((?:\[\w*\]\s*)*)")


@dataclass(frozen=True)
class Parameter:
    declaration: str
    name: str
    base: str  # the type without const, stars and brackets
    depth: int  # how many stars and brackets
    is_array: bool


@dataclass(frozen=True)
class Function:
    symbol: str  # MPI_Send, MPIX_Comm_agree
    result: str
    parameters: tuple[Parameter, ...]
    variadic: bool

    @property
    def name(self) -> str:
        """The member of backend::Functions: Send, X_Comm_agree."""
        return self.symbol.removeprefix("MPI").removeprefix("_")

    @property
    def declarations(self) -> str:
        return ", ".join([p.declaration for p in self.parameters] + ["..."] * self.variadic)

    @property
    def arguments(self) -> str:
        return ", ".join(p.name for p in self.parameters)


def _parse_parameter(text: str) -> Parameter:
    match = _PARAMETER.fullmatch(text)
    if match is None or not match[1]:
        raise SystemExit(f"mpi.h has a parameter that cannot be read: {text}")
    kind, name, brackets = match.groups()
    base = " ".join(word for word in kind.replace("*", " ").split() if word != "const")
    return Parameter(text, name, base, kind.count("*") + brackets.count("["), bool(brackets))


def read_functions(header: Path) -> list[Function]:
    functions = {}
    for typedef, result, symbol, listed in _PROTOTYPE.findall(header.read_text()):
        if typedef:
            continue
        texts = [" ".join(text.split()) for text in listed.split(",")]
        parameters = tuple(_parse_parameter(text) for text in texts if text not in ("", "void", "..."))
        functions[symbol] = Function(symbol, result, parameters, "..." in texts)
    return [functions[symbol] for symbol in sorted(functions)]


def main() -> None:
    header, folder = map(Path, sys.argv[1:])
    functions = read_functions(header)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "functions.inc").write_text("".join(
        f'CKPT_MPI_FUNCTION({f.name}, "{f.symbol}", {f.result}, ({f.declarations}))\n' for f in functions))
    (folder / "features.inc").write_text("".join(f"#define CKPT_HAS_{f.name} 1\n" for f in functions))


if __name__ == "__main__":
    main()
