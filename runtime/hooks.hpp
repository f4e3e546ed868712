// The application's hooks. Everything here is called with `where` InsideMpi.
#pragma once

#include <ckptpmpi/ckptpmpi.h>

namespace runtime {

struct Hook {
  ckpt_event event;
  ckpt_hook function;
  void* argument;

  bool operator==(const Hook&) const = default;
};

void add_hook(const Hook& hook);
// Removes the one that was added last. False if there is none.
bool remove_hook(const Hook& hook);

// From the lead thread, with the others parked.
void run_hooks(ckpt_event event) noexcept;
// Whether the caller is a hook.
bool in_hook();

}  // namespace runtime
