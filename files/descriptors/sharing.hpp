// What a process holds together with other processes.
//
// Before it is captured, it lists what it might share. The rank's leader compares all lists, and gives each
// descriptor its fate. A description that several have is made again by one, who lends it to the others. The
// end of a channel, which is a pipe or a socket that leads out of the process, is made again by the leader.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "base/paths.hpp"
#include "base/scoped_fd.hpp"
#include "files/descriptors/addresses.hpp"

namespace files {

struct Holdings {
  // Sent between releases, so the values stay.
  enum class Kind : std::uint8_t { Description = 0, Channel = 1, Foreign = 2, Launchers = 3 };

  struct Held {
    int fd = -1;
    Kind kind = Kind::Description;
    base::FileId file{};
    int flags = 0;
    bool can_lend = true;  // it knows all that is needed to make it again
    SocketNames names{};
  };

  std::vector<Held> descriptors;
  std::vector<std::string> contents;  // a name for each piece of shared memory that a capture would copy
};

// In the leader's hands.
struct HeldEnd {
  std::uint64_t key = 0;
  base::ScopedFd descriptor;
  int flags = 0;
  SocketNames names{};
  std::string what{};  // for messages: "descriptor 3 of the application"
  bool is_members = false;
};

struct Sharing {
  enum class Fate : std::uint8_t { Lends = 0, Borrows = 1, IsForeign = 2, IsLaunchers = 3 };

  struct Share {
    Fate fate = Fate::Lends;
    std::uint64_t key = 0;  // the same for the lender and the borrowers
  };

  bool has_members = false;
  std::map<int, Share> descriptors{};  // any other is this process's alone
  std::set<std::string> copied_by_others{};
};

}  // namespace files
