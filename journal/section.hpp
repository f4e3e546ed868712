// The records of one domain in one period, and which of them are still to be undone. undo_log.hpp has the
// files.
//
// If a restart is told to go on although a path is missing, the records for it are held: the directory may
// have moved, and a later restart may find it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "journal/undo_log.hpp"

namespace journal {

struct Step {
  StoredRecord stored;
  std::size_t log = 0;
  std::size_t place = 0;  // among all of the section's
  bool is_held = false;
  bool is_void = false;  // there is nothing to undo
};

// Everything throws base::Error.
struct Section {
  std::uint64_t period = 0;
  std::string directory;
  std::string domain;
  std::vector<std::string> logs{};
  std::vector<Step> steps{};  // oldest first; only those still to be undone
  VisitsByFile visits{};
  std::vector<std::string> damaged_logs{};
  bool has_begun = false;  // a rollback, and was cut short

  std::vector<std::string> log_names() const;  // also of those that are lost
  void load();
  void begin() const;
  // Records that all but the first `left` steps are done, unless they are held.
  void record_progress(std::size_t left) const;
  // Removes the section, or if it holds steps, moves it out of the way of new records.
  void retire() const;
};

// Of one period, oldest first.
std::vector<Section> sections_of(const std::string& dir, std::uint64_t period);

}  // namespace journal
