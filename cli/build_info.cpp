#include "cli/build_info.hpp"

namespace cli {

const char* mpi_families() { return CKPT_FAMILIES; }

}  // namespace cli
