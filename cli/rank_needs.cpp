#include "cli/rank_needs.hpp"

namespace cli {

void require_needs(const Resumption&) {}

}  // namespace cli
