#pragma once

namespace cli {

// "mpich" or "openmpi". Kept in a file of its own, so that the others compile alike in both builds.
const char* mpi_family();

}  // namespace cli
