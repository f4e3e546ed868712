// A rank's records (base/records.hpp), as streams beside its image.
#pragma once

#include "base/records.hpp"
#include "store/rank_reader.hpp"
#include "store/rank_writer.hpp"

namespace image {

void save_records(store::RankWriter& writer, const base::Records& records);
base::Records load_records(store::RankReader& reader);  // throws store::Damaged

}  // namespace image
