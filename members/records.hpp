// A rank has one set of records, to which all its processes add.
#pragma once

#include <vector>
#include "base/records.hpp"

namespace members {

// `all` begins as the root's, which knows what every process has changed. Throws base::Error.
void add_records(base::Records& all, const std::vector<base::Records>& of_others);

}  // namespace members
