// The ids that a restart has given to a rank's processes, and those that the application knows them by.
#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>
#include <vector>

namespace criu_bridge {

struct Renumbering {
  struct Pair {
    pid_t shown = 0;
    pid_t kernel = 0;
  };

  std::vector<Pair> processes{};
  // A group or session whose leader has gone gets a new one. One that was spread over several trees of
  // processes has an entry for each.
  std::vector<Pair> groups{};
  std::vector<Pair> sessions{};

  // As "7=12 8=13;5=12;", for the handover and for the environment of a child program.
  std::string encode() const;
  static Renumbering decode(std::string_view text);
};

}  // namespace criu_bridge
