#include "base/assert.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>

namespace base {

// By a raw call, since our own write() may be what has failed.
void fail_assertion(const char* message) {
  ::syscall(SYS_write, STDERR_FILENO, message, std::strlen(message));
  std::abort();
}

}  // namespace base
