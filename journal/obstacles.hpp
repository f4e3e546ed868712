// Foresees what a rollback could not put back, from the records and the files as they are. Changes nothing.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "journal/activity.hpp"
#include "journal/section.hpp"

namespace journal {

struct Obstacle {
  enum class Kind {
    Missing,     // the file is gone
    Edited,      // somebody has given it other contents since
    Entangled,   // somebody has changed it on top of the job's changes
    Unrecorded,  // the journal lacks a change
  };

  Kind kind = Kind::Unrecorded;
  std::string path;  // empty if it is not known
  std::string why;   // a clause that names the path
};

// `sections` are loaded, oldest first, with today's paths. `was_moved` says whether a file may have been
// copied to its path. Throws base::Error.
std::vector<Obstacle> find_obstacles(std::span<const Section> sections, const Activity& activity,
                                     const std::function<bool(const std::string&)>& is_left_alone,
                                     const std::function<bool(const std::string&)>& was_moved);

}  // namespace journal
