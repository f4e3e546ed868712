#include "drain/requests/idle.hpp"

#include <sched.h>

#include "handles/world.hpp"

namespace drain {

constinit IdleTasks idle_tasks;

void run_due_idle_tasks() {
  for (unsigned index = 0; index < idle_tasks.functions_.size(); ++index) {
    if (idle_tasks.has(IdleTask{index})) idle_tasks.functions_[index]();
  }
}

void idle_politely() {
  handles::progress();
  idle();
  ::sched_yield();
}

}  // namespace drain
