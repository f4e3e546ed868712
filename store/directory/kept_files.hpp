// Copies of the executable and its libraries, shared by all ranks and checkpoints of a run.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "store/directory/index.hpp"

namespace store {

// A new copy is drafted in `scratch`, where a crash leaves nothing for long, and its size is added to
// `stored_bytes`. The caller syncs `place`. Throws base::Error.
KeptFile keep_copy(const std::string& place, const std::string& scratch, std::string_view name, int fd,
                   std::uint64_t& stored_bytes);

std::string kept_path(const std::string& place, const KeptFile& file);

// Reads it all. Throws Damaged.
void check_kept(const std::string& place, const KeptFile& file);

}  // namespace store
