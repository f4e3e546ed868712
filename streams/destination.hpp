// Where standard output and standard error end up.
//
// What a rank prints goes to a redirection of its own, or else through the launcher to the launcher's. Either
// may lead through a pipeline first. All of this is read from /proc.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/scoped_fd.hpp"
#include "streams/relatives.hpp"

namespace streams {

struct Destination {
  enum class Kind : std::uint64_t {
    Unseen,    // a terminal, a device, or something that we cannot follow
    File,      // holds what was printed as it is, also by way of tee
    Filtered,  // a file that another program writes from it, as in `| gzip >out.gz`
    Captured,  // a shell reads it, as in `$(mpirun ...)`; if `path` is set, `run` holds it back there
  };

  Kind kind = Kind::Unseen;
  std::string path{};
  bool appends = false;
  bool is_batch_output = false;  // a batch system writes to it too
  std::uint64_t start = 0;       // where the launch's first byte goes
  std::string pipe{};            // the first on the way, if any: a new one means a new pipeline
  std::int64_t since = 0;        // what was printed before this time went elsewhere

  // Who writes the file. Not stored.
  pid_t writer = 0;
  int fd = -1;
};

// Standard output's, then standard error's. If tee copies the first to two files, the third is the other one.
using Destinations = std::array<std::optional<Destination>, 3>;
inline constexpr std::size_t kTeesOutput = 2;

// Of this process's streams that do not lead to a launcher.
Destinations own_destinations();
// Of the launcher's. Where that is out of sight, `ckptpmpi run` may have passed them on.
Destinations launchers_destinations();

// Whether the launcher marks each line with its rank.
bool launcher_labels_lines();

// For `ckptpmpi run`, before each launch: tells the ranks, on any host, where its streams lead.
void export_destinations();

// For `ckptpmpi run`. What a shell has captured cannot be taken back at a relaunch. So if one captures
// standard output, it goes to a file in memory for as long as this object lives, and is passed on at the end.
class HeldOutput {
 public:
  HeldOutput();  // throws base::Error
  HeldOutput(const HeldOutput&) = delete;
  HeldOutput& operator=(const HeldOutput&) = delete;
  ~HeldOutput();

 private:
  base::ScopedFd capture_;
  base::ScopedFd file_;
};

std::string encode(const Destinations& destinations);
Destinations decode_destinations(std::string_view text);  // throws base::Error

}  // namespace streams
