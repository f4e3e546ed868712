#pragma once

namespace cli {

// Those that the library has layers for, as in "mpich, openmpi". Kept in a file of its own, so that the
// others compile alike in all builds.
const char* mpi_families();

}  // namespace cli
