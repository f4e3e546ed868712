// Where each rank was at the cut and is now, and so where an address that the program remembers leads.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "files/descriptors/addresses.hpp"

namespace channels {

struct Move {
  using Ip = files::Endpoint::Ip;
  struct Host {
    std::uint64_t id = 0;
    std::vector<Ip> ips;  // that another might reach
  };

  Host before;
  Host now;

  // The address that has the place of `old` among the new host's.
  Ip successor_of(const Ip& old) const;

  std::string encode() const;
  static Move decode(std::string_view text);
};

// A listening socket's address at the cut, and now.
using MovedListener = files::Redirects::Move;

// For `rank`. `moves` and `listeners` are by rank, and `earlier` is what the rank had at the cut.
files::Redirects redirects_for(int rank, const std::vector<Move>& moves,
                               const std::vector<std::vector<MovedListener>>& listeners,
                               const files::Redirects& earlier);

}  // namespace channels
