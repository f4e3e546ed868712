#include "base/assert.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <initializer_list>

namespace base {

// By a raw call, since our own write() may be what has failed.
void fail_assertion(const char* function, const char* condition) {
  for (const char* text : {"ckptpmpi: in ", function, "(), this does not hold: ", condition, "\n"})
    ::syscall(SYS_write, STDERR_FILENO, text, std::strlen(text));
  std::abort();
}

}  // namespace base
