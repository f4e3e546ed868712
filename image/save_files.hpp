// The image writer's share of a rank's record of its files (store/file_use.hpp).
#pragma once

#include <string>
#include <vector>

#include "criu_bridge/image_writer.hpp"
#include "store/rank_writer.hpp"

namespace image {

// Stores the contents of the carried files, and returns the request's records with what the rank had no time
// for. `mapped` are the private mappings' files of which no copy is kept. Throws base::Error.
base::Records save_files(store::RankWriter& writer, const criu_bridge::WriteRequest& request,
                         const std::vector<std::string>& mapped);

}  // namespace image
