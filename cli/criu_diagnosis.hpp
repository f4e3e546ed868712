// Whether CRIU works on this host, and what would mend it.
#pragma once

#include <string>

#include "cli/diagnosis.hpp"

namespace cli {

// Rehearses with each CRIU in the order in which a job would. `chosen` is CKPT_CRIU, and `program` may be
// empty. Throws base::Error if there is no CRIU.
void check_criu(Finding& finding, const std::string& chosen, const std::string& program);

}  // namespace cli
