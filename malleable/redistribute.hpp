// Brings saved arrays into new distributions, with no rank reading or holding much more than its share.
#pragma once

#include <list>
#include <memory>
#include <span>

#include "malleable/description.hpp"
#include "malleable/group.hpp"
#include "store/store.hpp"

namespace malleable {

class Redistributor {
 public:
  Redistributor(const Group& group, const store::Store& store, store::Manifest manifest)
      : group_(group), store_(store), manifest_(std::move(manifest)) {}

  // Collective. Fills `into` with this rank's packed share, or throws Failure on every rank.
  void fetch(const Description& saved, const Distribution& wanted, std::span<std::byte> into);

 private:
  store::RankReader& reader(int saved_rank);
  void read_own_share(const Description& saved, const Distribution& wanted, std::byte* into);
  Failure read_and_deal(const Description& saved, const Distribution& wanted, std::byte* into);

  struct OpenRank {
    int rank;
    std::unique_ptr<store::RankReader> reader;
  };

  const Group& group_;
  const store::Store& store_;
  store::Manifest manifest_;
  std::list<OpenRank> open_;  // oldest first
};

}  // namespace malleable
