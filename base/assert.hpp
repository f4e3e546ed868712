// Checks an invariant in test builds. In users' builds the condition is compiled, and never evaluated.
#pragma once

namespace base {

// Says so on standard error and aborts. Async-signal-safe.
[[noreturn]] void fail_assertion(const char* function, const char* condition);

}  // namespace base

// No file name: its directory would keep two checkouts from sharing compiled code.
#define CKPT_ASSERT(condition) \
  ((!CKPT_ASSERTIONS || (condition)) ? void() : ::base::fail_assertion(__func__, #condition))
