"""Writes the C entry points: entry_points.py PREPROCESSED_MPI_H OUTPUT_FOLDER BODY_HEADER..."""

import sys
from pathlib import Path

from prototypes import Parameter, read_functions
from table import Entry, Table


class Wrapper:
    """The C++ text of one entry point."""

    def __init__(self, entry: Entry, table: Table) -> None:
        self.function = entry.function
        self.row = entry.row
        self.form = entry.form
        self.handles = table.handles
        self.parameters = entry.function.parameters

    def first(self, base: str, depth: int = 0) -> str | None:
        return next((p.name for p in self.parameters if p.base == base and p.depth == depth), None)

    def real(self, parameter: Parameter) -> str:
        """The argument that MPI gets for an input."""
        if parameter.depth != 0 or parameter.base not in self.handles:
            return parameter.name
        if parameter.base == "MPI_Op" and self.first("MPI_Datatype"):
            return f"handles::real_op({parameter.name}, {self.first('MPI_Datatype')})"
        return f"handles::real_of<{self.handles[parameter.base].cpp}>({parameter.name})"

    def outputs(self) -> list[Parameter]:
        return [p for p in self.parameters if p.base in self.handles and p.depth == 1 and not p.is_array]

    def arrays(self) -> dict[str, str]:
        """The arrays that the table gives a length, each with the expression for it."""
        arrays = [p for p in self.parameters if p.is_array]
        if self.row.lengths and len(arrays) != len(self.row.lengths):
            raise SystemExit(f"{self.function.symbol} has {len(arrays)} arrays, unlike its row")
        names = {p.name for p in self.parameters}
        return {p.name: length if length in names else f"extent.{length}()"
                for p, length in zip(arrays, self.row.lengths) if length != "-"}

    def call(self, replaced: dict[str, str], name: str = "", without: tuple[str, ...] = ()) -> str:
        arguments = [replaced.get(p.name, self.real(p)) for p in self.parameters if p.base not in without]
        return f"mpi.{name or self.function.name}({', '.join(arguments)})"

    def type_arrays(self) -> tuple[list[str], dict[str, str]]:
        """Statements that translate the arrays of datatypes, and the arguments that then stand for them."""
        types = {p.name for p in self.parameters if p.base == "MPI_Datatype"}
        arrays = {name: length for name, length in self.arrays().items() if name in types}
        return ([f"TypeArray real_{name}({name}, {length});" for name, length in arrays.items()],
                self.keeping_aliases({name: f"real_{name}" for name in arrays}))

    def keeping_aliases(self, copies: dict[str, str]) -> dict[str, str]:
        """The arguments for copied arrays. MPICH finds aliased buffers only if their arrays are too."""
        arguments = {name: f"{copy}.get()" for name, copy in copies.items()}
        for sent, received in (("sendcounts", "recvcounts"), ("sendtypes", "recvtypes")):
            if self.arrays().get(sent) == "extent.sent()" and sent in copies:
                arguments[sent] = f"copy_unless_alias({copies[sent]}, {copies[received]})"
        return arguments

    def extent(self) -> str:
        names = {p.name for p in self.parameters}
        root = "root" if "root" in names else "0"
        sendbuf = "sendbuf" if "sendbuf" in names else "nullptr"
        return f"const Extent extent{{on, {root}, {sendbuf}}};"

    def local(self) -> list[str]:
        lines, replaced = self.type_arrays()
        adoptions = []
        for p in self.outputs():
            lines.append(f"Output<{self.handles[p.base].cpp}> real_{p.name}({p.name});")
            replaced[p.name] = f"real_{p.name}.get()"
            adoptions.append(f'real_{p.name}.adopt("{self.function.symbol}");')
        if self.row.kind == "unsaved":
            return [f'enter_unsaved("{self.function.symbol}");', *lines,
                    f"natively([&] {{ return {self.call(replaced)}; }});", *adoptions]
        return [*lines, f"check({self.call(replaced)});", *adoptions]

    def effects(self) -> str:
        """The expression for a collective's drain::Effects, given its communicator as `on`."""
        names = [p.name for p in self.parameters if p.base not in ("MPI_Comm", "MPI_Info", "MPI_Request")]
        return f"effects::{self.row.options.get('effects', self.row.name)}({', '.join(['on', *names])})"

    def blocking_collective(self) -> list[str]:
        comm = self.first("MPI_Comm")
        lines, replaced = self.type_arrays()
        return [f"Comm& on = Comm::at({comm});", *([self.extent()] if lines else []), *lines,
                "drain::enter_collective(on);",
                f"check(drain::run_blocking(on, {self.effects()}, [&] {{",
                f"  return {self.call({**replaced, str(comm): 'on.real'})};", "}));"]

    def started_collective(self) -> list[str]:
        comm, request = str(self.first("MPI_Comm")), str(self.first("MPI_Request", 1))
        arrays = self.arrays()
        types = {p.name for p in self.parameters if p.base == "MPI_Datatype"}
        copies = [f"{name} = {'TypeArray' if name in types else 'Array'}({name}, {length})"
                  for name, length in arrays.items()]
        replaced = {comm: "real_comm", request: "real",
                    **self.keeping_aliases({name: name for name in arrays})}
        nonblocking = "I" + self.row.name.lower() + ("_c" if self.function.name.endswith("_c") else "")
        uses = {("MPI_Datatype", 0): "type", ("MPI_Op", 0): "op"}
        begin = "make_persistent_collective" if self.form == "persistent" else "start_collective"
        return [f"Comm& on = Comm::at({comm});", f"MPI_Request& handle = required({request});",
                *([self.extent()] if arrays else []),
                f"auto bound = drain::collective_call([{', '.join(['=', *copies])}]"
                "(MPI_Comm real_comm, MPI_Request* real) mutable {",
                f"  return {self.call(replaced, nonblocking, ('MPI_Info',))};", "});",
                f"bound->effects = {self.effects()};",
                *(f"bound->uses_{uses[p.base, p.depth]}({p.name});"
                  for p in self.parameters if (p.base, p.depth) in uses),
                f"handle = drain::{begin}(on, std::move(bound)).disown().handle();"]

    def new_comm(self) -> list[str]:
        comm, made = str(self.first("MPI_Comm")), str(self.first("MPI_Comm", 1))
        return [f"Comm& on = Comm::at({comm});", f"MPI_Comm& handle = required({made}) = MPI_COMM_NULL;",
                f'handle = hand_out(make_comm(on, "{self.function.symbol}", [&](MPI_Comm* real) {{',
                f"  return {self.call({comm: 'on.real', made: 'real'})};", "}));"]

    def io(self) -> list[str]:
        file, request = str(self.first("MPI_File")), self.first("MPI_Request", 1)
        lines = [f"handles::File& open = handles::File::at({file});"]
        if "shared" in self.row.options:
            lines.append("open.shared_pointer_used = true;")
        if "collective" in self.row.options:
            lines.append("drain::enter_together(*open.comm);")
        if "as" not in self.row.options:
            return [*lines, f"natively([&] {{ return {self.call({file: 'open.real'})}; }});"]
        blocking = self.row.options["as"] + ("_c" if self.function.name.endswith("_c") else "")
        call = self.call({file: "open.real"}, blocking, ("MPI_Request",)).removesuffix(")") + ", &status)"
        keep = (f"required({request}) = hand_out(drain::Request::done(nullptr, status));" if request
                else "open.split_status = status;")
        return [*lines, "MPI_Status status = drain::empty_status();",
                f"natively([&] {{ return {call}; }});", keep]

    def body(self) -> list[str]:
        if self.row.kind == "own":
            name = self.row.options.get("as", self.row.name)
            return [f"body::{name}({self.function.arguments});"]
        if self.row.kind == "collective":
            return self.blocking_collective() if self.form == "blocking" else self.started_collective()
        if self.row.kind == "new-comm":
            return self.new_comm()
        if self.row.kind == "io":
            return self.io()
        if self.row.kind == "unsupported":
            return ["handles::fail(MPI_ERR_UNSUPPORTED_OPERATION);"]
        return self.local()

    def culprit(self) -> tuple[str, str]:
        """The class and the handle of the object whose error handler is due."""
        default = ("Comm", "MPI_COMM_NULL")
        if "raises" in self.row.options:
            kind = self.handles[self.row.options["raises"]].cpp
            return kind, f"{kind}::null()"
        with_handlers = [p for p in self.parameters
                         if p.base in self.handles and self.handles[p.base].has_errhandler]
        for p in with_handlers:
            if p.depth == 0:
                return self.handles[p.base].cpp, p.name
        if len(self.parameters) == 1 and with_handlers and "frees" in self.row.options:
            p, kind = with_handlers[0], self.handles[with_handlers[0].base].cpp
            return kind, f"{p.name} != nullptr ? *{p.name} : {kind}::null()"
        return default

    def conversion(self) -> str:
        parameter, real = self.parameters[0], f"mpi.{self.function.name}"
        if parameter.base in self.handles:
            return f"to_integer<{self.handles[parameter.base].cpp}>({parameter.name}, {real})"
        if self.function.result in self.handles:
            return f"from_integer<{self.handles[self.function.result].cpp}>({parameter.name}, {real})"
        return f"{real}({parameter.name})"

    def statements(self) -> list[str]:
        reads = "reads" in self.row.options or (self.row.kind == "local" and not self.outputs()
                                                and not self.row.lengths)
        scope = f"const Call call(Access::{'Reads' if reads or self.row.kind == 'convert' else 'Writes'});"
        if self.row.kind == "convert":
            return [scope, f"return {self.conversion()};"]
        if self.function.result != "int" or "value" in self.row.options:
            value = self.body()[0].rstrip(";") if self.row.kind == "own" else self.call({})
            return [scope, f"return {value};"]
        kind, handle = self.culprit()
        raised = f'raise<{kind}>(fault, "{self.function.symbol}", {handle})'
        return ["Fault fault;", "try {", f"  {scope}", *(f"  {line}" for line in self.body()),
                "  return MPI_SUCCESS;", "} catch (const std::exception& error) {",
                "  fault = fault_of(error);", "}",
                f"return {'fault.code' if self.function.name.startswith('T_') else raised};"]

    def shortcut(self, general: str) -> list[str]:
        f = self.function
        if self.row.kind != "collective":
            return [f"return shortcut::{f.name}({general}, {f.arguments});"]
        unusual = [f"{self.handles[p.base].cpp}::is_virtual({p.name})"
                   for p in self.parameters[:-1] if p.base in self.handles]
        types = "".join(f", decltype({p.name})" for p in self.parameters[:-1])
        declarations = "".join(f", auto {p.name}" for p in self.parameters[:-1])
        return [f'static constexpr char kName[] = "{f.symbol}";',
                f"using EffectsOf = decltype([](const Comm& on{declarations}) {{",
                f"  return {self.effects()};", "});",
                f"return shortcut::Collective<&backend::Functions::{f.name}, kName, EffectsOf{types}>::run(",
                f"    {general}, {' || '.join(unusual) or 'false'}, {f.arguments});"]

    def text(self) -> str:
        f = self.function
        options = self.row.options if self.form == "blocking" and not f.name.endswith("_c") else {}
        flat = "__attribute__((flatten)) " if "hot" in options or "shortcut" in options else ""
        exported = f"CKPT_EXPORT {flat}{f.result} P{f.symbol}"
        passing = f"if (handles::inside_mpi()) [[unlikely]] return mpi.{f.name}({f.arguments});"
        functions = {exported: [passing, *self.statements()]}
        if "shortcut" in options:
            general = f"general_{f.name}"
            functions = {f"[[gnu::noinline, gnu::flatten]] static int {general}": functions[exported],
                         exported: self.shortcut(general)}
        return "\n".join([
            f"#undef {f.symbol}", f"#undef P{f.symbol}",
            *("\n  ".join([f"{head}({f.declarations}) {{", *lines]) + "\n}"
              for head, lines in functions.items()),
            f'CKPT_EXPORT {f.result} {f.symbol}({f.declarations}) '
            f'__attribute__((weak, alias("P{f.symbol}")));',
            "", ""])


def main() -> None:
    header, folder, *bodies = map(Path, sys.argv[1:])
    table = Table()
    includes = "".join(f'#include "pmpi/bodies/{body.name}"\n' for body in bodies)
    start = f'#include "pmpi/entry/shortcuts.hpp"\n{includes}\nusing namespace pmpi;\n\n'
    texts = dict.fromkeys(("own", "collective", "local"), start)
    for entry in table.classify(read_functions(header)):
        texts[entry.row.kind if entry.row.kind in texts else "local"] += Wrapper(entry, table).text()
    for name, text in texts.items():
        (folder / f"entry_points_{name}.cpp").write_text(text)


if __name__ == "__main__":
    main()
