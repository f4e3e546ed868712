// How much more memory this process and its neighbours may use.
#pragma once

#include <cstdint>
#include <string>

namespace process {

// What the helpers of one rank take while its image is written.
inline constexpr std::uint64_t kForWriterAndCriu = std::uint64_t{32} << 20;

// The least that the host and any cgroup above the process have left, counting the page cache as free. `proc`
// and `cgroups` are where the two file systems are mounted.
std::uint64_t memory_room(const std::string& proc, const std::string& cgroups);

// Whether the host and the cgroup have room for a second copy of `ranks_on_host` ranks like this one, whose
// members would copy `by_members` bytes. Reads a few small files: call it before the pause where possible.
bool copy_on_write_fits(int ranks_on_host, std::uint64_t by_members = 0);
// The most that a snapshot of this process can come to take.
std::uint64_t size_of_copy();

// Throws base::Error if there is no room for the snapshots' copies of private huge pages. Those are made at
// once, even if the job waits for its checkpoint.
void require_room_for_huge_pages(int ranks_on_host);

}  // namespace process
