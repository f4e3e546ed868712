// The standard ABI has no bindings for Fortran or C++, and so no private symbols.
#include "pmpi/private_symbols.hpp"

void pmpi::adopt_private_symbols(const platform::Library& /*library*/) {}
