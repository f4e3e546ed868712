// Finds out whether somebody else has changed a file between the job's own changes to it, as when several
// jobs share a database. A rollback would take their work out along with the job's.
//
// A visit lasts from a process's write to its next close() of the file, or to its next call that takes or
// drops any file lock. The process records the file's time of change at both ends. A time that one of the
// job's processes has found, and that lies in none of the job's visits, is somebody else's.
#pragma once

#include <span>
#include <string>

#include "journal/section.hpp"

namespace journal {

struct Company {
  bool has_changed_file = false;
  bool takes_turns = false;  // the job uses locks, so it expects others
};

// Of the file that is at `path` now. `sections` are loaded.
Company company_in(const std::string& path, std::span<const Section> sections);

}  // namespace journal
