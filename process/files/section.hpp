// The records of one domain in one epoch, and which of them are still to be undone. undo_log.hpp has the
// files.
//
// A record for a path that is missing at a restart is held: the directory may have moved, or be on another
// host, and a later restart may find it. So a restart that is refused for the same reason loses nothing.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "process/files/undo_log.hpp"

namespace process::files {

struct Step {
  StoredRecord stored;
  std::size_t log = 0;
  std::size_t place = 0;  // among all of the section's
  bool is_held = false;
};

// Everything throws base::Error.
struct Section {
  std::uint64_t epoch = 0;
  std::string directory;
  std::string domain;
  std::vector<std::string> logs{};
  std::vector<Step> steps{};  // oldest first; only those still to be undone
  std::vector<std::string> damaged_logs{};

  std::vector<std::string> log_names() const;  // also of those that are lost
  void load();
  // Records that all but the first `left` steps are done, unless they are held.
  void record_progress(std::size_t left) const;
  // Removes the section, or if it holds steps, moves it out of the way of new records.
  void retire() const;
};

// Of one epoch, oldest first.
std::vector<Section> sections_of(const std::string& dir, std::uint64_t epoch);

}  // namespace process::files
