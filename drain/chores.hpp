// What a thread does between its polls, whatever it waits for. Work that only the layer can move on, such as
// a collective that was put off, is done here, since a peer may be waiting for it.
#pragma once

#include "handles/call.hpp"

namespace drain {

enum Chore : unsigned {
  kPutOffCollectives = 1,
  kLateNotices = 2,
  kUnpairedPartitions = 4,
};

extern constinit unsigned chores __attribute__((visibility("hidden")));

void do_chores();

// For a call that polls once and returns.
inline void keep_up() {
  if (chores != 0) [[unlikely]]
    do_chores();
}

// While this is false a waiting thread may skip idle(), and so keep real handles on its stack.
inline bool idle_wanted() { return chores != 0 || handles::pause_wanted(); }

// Between two polls. Has a safe point.
inline void idle() {
  keep_up();
  if (handles::pause_wanted()) [[unlikely]]
    handles::pause();
}

// As idle(), for a wait on something that is not MPI's: keeps MPI progressing and gives way to the control
// thread.
void idle_politely();

}  // namespace drain
