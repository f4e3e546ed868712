// Brings saved arrays into new distributions, with no rank reading or holding much more than its share.
#pragma once

#include <list>
#include <span>
#include <string>

#include "malleable/description.hpp"
#include "malleable/group.hpp"
#include "store/rank_reader.hpp"

namespace malleable {

class Redistributor {
 public:
  Redistributor(const Group& group, std::string dir, store::Manifest manifest)
      : group_(group), dir_(std::move(dir)), manifest_(std::move(manifest)) {}

  // Collective. Fills `into` with this rank's packed share, or throws Failure on every rank.
  void fetch(const Description& saved, const Distribution& wanted, std::span<std::byte> into);

 private:
  store::RankReader& reader(int saved_rank);
  void read_own_share(const Description& saved, const Distribution& wanted, std::byte* into);
  Failure read_and_deal(const Description& saved, const Distribution& wanted, std::byte* into);

  struct OpenRank {
    OpenRank(const std::string& dir, const store::Manifest& manifest, int of)
        : rank(of), reader(dir, manifest, of) {}
    int rank;
    store::RankReader reader;
  };

  const Group& group_;
  std::string dir_;
  store::Manifest manifest_;
  std::list<OpenRank> open_;  // oldest first
};

}  // namespace malleable
