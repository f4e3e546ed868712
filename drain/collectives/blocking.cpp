#include "drain/collectives/blocking.hpp"

#include <sched.h>

#include "drain/collectives/replay.hpp"

namespace drain {

constinit int detail::open_constructors = 0;

void detail::await_turn(const NativeCall& call) {
  while (awaits_replay(*call.counter)) {
    const handles::Unlocked for_the_lead_thread;
    if (process::parking_wanted) offer_safe_point(call);
    ::sched_yield();
  }
  start_put_off_collectives();
}

// Another job may not have the library, and under two-phase commit the members have met.
bool detail::should_meet(const Comm& comm) {
  return handles::world.checkpointing && !comm.foreign && !two_phase;
}

void enter_together(Comm& comm) {
  enter_collective(comm);
  if (detail::should_meet(comm)) check(barrier(comm));
}

}  // namespace drain
