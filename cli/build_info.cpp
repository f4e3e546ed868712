#include "cli/build_info.hpp"

namespace cli {

const char* mpi_family() { return CKPT_MPI_FAMILY; }

}  // namespace cli
