// Whether there is room for the pages that are copied while snapshots live.
#pragma once

#include <cstdint>

namespace process {

// What the helpers of one rank take while its image is written.
inline constexpr std::uint64_t kForWriterAndCriu = std::uint64_t{32} << 20;

struct Room {
  enum Kind {
    Ample,  // for a second copy of every rank
    Tight,  // the job can run on, if the writers hold it whenever less than `reserve` is left
    None,   // it must wait for the whole write
  };

  Kind kind = Ample;
  std::uint64_t reserve = 0;
  std::uint64_t cores = 0;  // that may be using it up
};

// In the host and the cgroup, for `ranks_on_host` ranks like this one. Their members would copy `by_members`
// bytes each, and are never held. Reads a few small files: call it before the pause where possible.
Room room_for_copies(int ranks_on_host, std::uint64_t by_members = 0);
// The most that a snapshot of this process can come to take.
std::uint64_t size_of_copy();

// Throws base::Error if there is no room for the snapshots' copies of private huge pages. Those are made at
// once, even if the job waits for its checkpoint.
void require_room_for_huge_pages(int ranks_on_host);

}  // namespace process
