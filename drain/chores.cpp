#include "drain/chores.hpp"

#include <sched.h>

#include "drain/collective.hpp"
#include "drain/partitioned.hpp"
#include "drain/synchronous.hpp"

namespace drain {

constinit unsigned chores = 0;

void do_chores() {
  if ((chores & kPutOffCollectives) != 0) start_admitted_collectives();
  if ((chores & kLateNotices) != 0) answer_late_notices();
  if ((chores & kUnpairedPartitions) != 0) pair_partitioned_receives();
}

void idle_politely() {
  handles::progress();
  idle();
  ::sched_yield();
}

}  // namespace drain
