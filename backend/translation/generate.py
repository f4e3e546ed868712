"""Writes the list of constants and the translation of each function: generate.py PREPROCESSED_MPI_H FOLDER

A parameter's translation follows from its C type and, for an int or a text, from its name. A function with a
parameter that fits no rule raises MPI_ERR_UNSUPPORTED_OPERATION under a guest, unless special.cpp has it.
"""

import re
import sys
from pathlib import Path

from prototypes import Function, Parameter, read_functions

HANDLES = {f"MPI_{kind}": kind
           for kind in "Comm Group Request Message Win File Info Errhandler Op Datatype".split()}
PLAIN = ("int", "char", "void", "double", "MPI_Aint", "MPI_Count", "MPI_Offset")
# The ints that may hold a constant, by their names in either header, alone or after their function.
NUMBERS = {name: kind for kind, names in {
    "Rank": "source dest root target_rank rank_source rank_dest ranks1 ranks2 Win_lock.rank Win_unlock.rank "
            "Win_flush.rank Win_flush_local.rank Win_shared_query.rank",
    "Topology": "Topo_test.status", "Split": "split_type", "Combiner": "combiner", "Order": "order",
    "Distribution": "array_of_distribs distrib_array", "DistributionArgument": "array_of_dargs darg_array",
    "TypeClass": "typeclass", "Lock": "lock_type", "Whence": "whence", "Assertion": "assert",
    "AccessMode": "amode", "Error": "Error_class.errorcode Error_class.errorclass Error_string.errorcode",
}.items() for name in names.split()}
# The texts that MPI returns into a buffer of a size that mpi.h fixes.
TEXTS = {"Get_processor_name.name": "PROCESSOR_NAME", "Error_string.string": "ERROR_STRING",
         "Get_library_version.version": "LIBRARY_VERSION_STRING", "Info_get_nthkey.key": "INFO_KEY",
         "comm_name": "OBJECT_NAME", "type_name": "OBJECT_NAME", "win_name": "OBJECT_NAME",
         "port_name": "PORT_NAME", "datarep": "DATAREP_STRING"}
HOT = "Isend Irecv Test Testall Request_get_status Barrier Bcast Reduce Allreduce".split()
LENGTHS = ("count", "incount", "ndims", "n")
# The layer keeps attributes and error codes itself. The others are particular to one MPI.
NEVER = re.compile(r"[TX]_.*|.*(_attr|[Kk]eyval.*|_c2f|_f2c|_toint|_fromint)|"
                   r"Attr_.*|Add_error_.*|Status_.et_error")
# MPI_Pcontrol does nothing, and a job that was saved has no use for a GPU.
ZERO = re.compile(r"Pcontrol|X_Query_.*_support")


class Untranslatable(Exception):
    pass


def look_up(table: dict[str, str], function: Function, parameter: Parameter) -> str | None:
    return table.get(f"{function.name.removesuffix('_c')}.{parameter.name}", table.get(parameter.name))


def is_list(parameter: Parameter) -> bool:
    return parameter.is_array or parameter.name.startswith("array_of_")


def length_of(function: Function) -> str:
    names = [p.name for p in function.parameters if p.name in LENGTHS and p.depth == 0]
    if not names:
        raise Untranslatable
    return names[0]


def converted(function: Function, parameter: Parameter, convert: str) -> str:
    if parameter.depth == 0:
        return f"{convert}::there({parameter.name})"
    if is_list(parameter):
        return f"many<{convert}>({parameter.name}, {length_of(function)}).get()"
    return f"one<{convert}>({parameter.name}).get()"


def argument(function: Function, parameter: Parameter) -> str:
    name = parameter.name
    if parameter.base in HANDLES:
        return converted(function, parameter, f"Handle<Kind::{HANDLES[parameter.base]}>")
    if parameter.base == "MPI_Status":
        return converted(function, parameter, "Status")
    if parameter.base not in PLAIN:
        raise Untranslatable
    if parameter.base == "int" and (kind := look_up(NUMBERS, function, parameter)):
        return converted(function, parameter, f"Number<Kind::{kind}>")
    if parameter.base == "char" and "const" not in parameter.declaration.split():
        if size := look_up(TEXTS, function, parameter):
            length = "resultlen" if any(p.name == "resultlen" for p in function.parameters) else "nullptr"
            return f"Text({name}, MPI_MAX_{size}, {length}).get()"
    if parameter.base == "void" and name in ("sendbuf", "recvbuf"):
        return f"buffer({name})"
    return f"weight_list({name})" if name.endswith("weights") else name


def translated(function: Function) -> list[str]:
    if NEVER.fullmatch(function.name) or function.result not in PLAIN:
        raise Untranslatable
    arguments = "".join(f", {argument(function, p)}" for p in function.parameters)
    call = f"call<{function.result}>(guest.{function.name}{arguments})"
    return [f"return number_to_home<Kind::Error>({call});" if function.result == "int" else f"return {call};"]


def peer_counts(function: Function) -> str:
    """For a collective: the expression for the lengths of its arrays."""
    if "eighbor" in function.name:
        return "backend::neighbours_of(comm)"
    if "educe_scatter" in function.name:
        return "members_of(comm)"
    has_root = any(p.name == "root" for p in function.parameters)
    return "peers_of_root(comm, root)" if has_root else "peers_of(comm)"


def narrowed(function: Function, small: Function) -> list[str]:
    """A large-count function, by way of the one with ints."""
    if len(function.parameters) != len(small.parameters):
        raise Untranslatable
    checks, arguments, arrays = [], [], []
    is_collective = any(p.name == "sendbuf" for p in function.parameters)
    for wide, narrow in zip(function.parameters, small.parameters):
        if wide.base == narrow.base:
            arguments.append(wide.name)
        elif wide.base not in PLAIN:
            raise Untranslatable
        elif narrow.base != "int":  # the same size under another name
            arguments.append(f"({narrow.base}{'*' * wide.depth}){wide.name}")
        elif is_collective and is_list(wide):
            side = "out" if wide.name.startswith("s") or "catterv" in function.name else "in"
            arrays.append(f"const int* small_{wide.name} = arrays.narrowed({wide.name}, arrays.{side});")
            arguments.append(f"small_{wide.name}")
        else:
            arguments.append(converted(function, wide, "Narrow"))
            if wide.depth == 0:
                checks.append(f"Narrow::fits({wide.name})")
            elif is_list(wide):
                checks.append(f"Narrow::all_fit({wide.name}, {length_of(function)})")
    call = f"backend::mpi.{small.name}({', '.join(arguments)})"
    if arrays:
        arrays.insert(0, f"CollectiveArrays arrays({peer_counts(function)}, sendbuf);")
        checks.append("arrays.fit")
    keeps = bool(arrays) and function.parameters[-1].base == "MPI_Request"
    return [*arrays, *(f"if (!{check}) return MPI_ERR_COUNT;" for check in checks),
            f"const auto result = {call};",
            *["if (result == MPI_SUCCESS) arrays.keep_for(*request);"] * keeps, "return result;"]


def functions_text(functions: list[Function]) -> str:
    by_name = {function.name: function for function in functions}
    bodies, fills, gaps = [], [], []
    for function in functions:
        name = function.name
        if ZERO.fullmatch(name):
            fills.append(f"  answer_always<0>(table.{name});\n")
            continue
        small = by_name.get(name.removesuffix("_c")) if name.endswith("_c") else None
        try:
            lines = narrowed(function, small) if small else translated(function)
        except Untranslatable:
            fills.append(f"  refuse(table.{name});\n")
            continue
        body = "".join(f"  {line}\n" for line in lines)
        inlined = "[[gnu::hot, gnu::flatten]] " * (name in HOT)
        bodies.append(f"{inlined}{function.result} {name}({function.declarations}) {{\n{body}}}\n")
        fills.append(f"  table.{name} = {name};\n")
        if small:
            gaps.append(f"  if (backend::is_missing(table.{name})) table.{name} = {name};\n")
        else:
            fills.append(f"  if (guest.{name} == nullptr) refuse(table.{name});\n")
    return ('#include "backend/translation/collective_arrays.hpp"\n'
            '#include "backend/translation/special.hpp"\n'
            f"namespace translation {{\nnamespace {{\n{''.join(bodies)}}}\n"
            f"void fill_with_translations(backend::Functions& table) {{\n{''.join(fills)}}}\n"
            "void narrow_missing_functions([[maybe_unused]] backend::Functions& table) {\n"
            f"{''.join(gaps)}}}\n}}\n")


def constants_text(header: str) -> str:
    declared = set(re.findall(r"\bMPI_\w+", header))  # enumerators and variables; the rest are macros
    rows, kind = [], ""
    for line in (Path(__file__).parent / "constants.txt").read_text().splitlines():
        for word in line.partition("#")[0].split():
            if word.endswith(":"):
                kind = word[:-1]
                continue
            row = f'  {{"MPI_{word}", word_of(MPI_{word}), Kind::{kind}}},\n'
            rows.append(row if f"MPI_{word}" in declared else f"#ifdef MPI_{word}\n{row}#endif\n")
    return ('#include <mpi.h>\n#include "backend/translation/abi.hpp"\n'
            f"std::vector<translation::Constant> translation::own_constants() {{ return {{\n{''.join(rows)}"
            "  {kStatusSize, sizeof(MPI_Status), Kind::Common}};\n}\n")


def main() -> None:
    header, folder = map(Path, sys.argv[1:])
    (folder / "constants.cpp").write_text(constants_text(header.read_text()))
    (folder / "functions.cpp").write_text(functions_text(read_functions(header)))


if __name__ == "__main__":
    main()
