// A process's place among the rank's others, in each launch.
#pragma once

#include <sys/types.h>

#include <span>
#include <string>
#include <vector>

#include "base/settings.hpp"
#include "criu_bridge/fields.hpp"
#include "criu_bridge/handover.hpp"
#include "files/programs/children.hpp"

namespace members {

// In the rank's first process, when it joins the job. The reaper (criu_bridge/kin.hpp) starts with its first
// child.
void become_root(const std::string& tool, const base::Settings& settings, int rank,
                 files::Kinship::Head head);
// As it exits with 0: what the program has left running is meant to run on.
void dismiss_reaper();

// Has a member's signals go to its root.
void relay_to_root(const files::Kinship& kinship, bool is_program);
void note_mark_in_environment(char* digits);

// In each restored process: the first before files::reopen(), and the second after it. Both throw
// base::Error.
void take_new_ids(const criu_bridge::Handover& handover, const base::Settings& settings);
void take_new_launch(const criu_bridge::Handover& handover, const base::Settings& settings);

// What a process must tell of itself for the record of members (criu_bridge/member_record.hpp). Only a parent
// can ask how a child has ended. Throws base::Error.
void add_own_place(criu_bridge::Fields& fields);

// Until it is awake, a restored process dies with its parent.
class ParentDeathSignal {
 public:
  ParentDeathSignal();  // notes the application's
  void put_back() const;

 private:
  int signal_ = 0;
};

}  // namespace members
