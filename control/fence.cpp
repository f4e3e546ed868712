#include "control/fence.hpp"

#include <linux/membarrier.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/error.hpp"

namespace control {
namespace {

bool membarrier(int command) { return ::syscall(SYS_membarrier, command, 0, 0) == 0; }

// For kernels and sandboxes without membarrier: taking away access to a page that is in use interrupts every
// processor that runs one of our threads.
void shoot_down_a_page() {
  void* page = ::mmap(nullptr, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
  if (page == MAP_FAILED) base::fail_errno("cannot map a page to fence the threads");
  ::mprotect(page, 1, PROT_NONE);
  ::munmap(page, 1);
}

}  // namespace

void prepare_fence() { membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED); }

void fence_all_threads() {
  if (!membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED) && !membarrier(MEMBARRIER_CMD_GLOBAL))
    shoot_down_a_page();
}

}  // namespace control
