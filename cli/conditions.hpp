// What must hold for a rank to resume to the right result.
//
// Between a checkpoint and its restart the world may change: inputs, variables, the placement of ranks. Each
// condition compares one of the rank's records with the present. It changes nothing, and throws base::Error
// with the cause and a remedy that fits it. No file of the job's changes until every rank has passed them
// all.
#pragma once

#include <cstdint>
#include <span>

#include "base/records.hpp"
#include "base/settings.hpp"
#include "store/rank_reader.hpp"
#include "store/rank_writer.hpp"

namespace cli {

void save_records(store::RankWriter& writer, const base::Records& records);
base::Records load_records(store::RankReader& reader);  // throws store::Damaged

struct Resumption {
  const base::Settings& settings;  // of the new launch
  const store::Manifest& manifest;
  int rank = 0;
  const base::Records& records;
  std::span<const std::uint64_t> hosts;  // by rank; equal for ranks that are now on one host
};

void require_conditions(const Resumption& resumption);

}  // namespace cli
