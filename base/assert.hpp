// Checks an invariant in test builds. In users' builds the condition is compiled, and never evaluated.
#pragma once

namespace base {

// Says so on standard error and aborts. Async-signal-safe.
[[noreturn]] void fail_assertion(const char* message);

}  // namespace base

#define CKPT_TEXT_OF(token) #token
#define CKPT_LINE_OF(line) CKPT_TEXT_OF(line)
#define CKPT_ASSERT(condition)                                                                        \
  ((!CKPT_ASSERTIONS || (condition)) ? void()                                                         \
                                     : ::base::fail_assertion("ckptpmpi: " __FILE__ ":" CKPT_LINE_OF( \
                                           __LINE__) ": this does not hold: " #condition "\n"))
