// The application's hooks. Everything here is called with `where` InsideMpi.
#pragma once

#include <ckptpmpi/ckptpmpi.h>

#include <mutex>
#include <vector>

namespace runtime {

struct Hook {
  ckpt_event event;
  ckpt_hook function;
  void* argument;

  bool operator==(const Hook&) const = default;
};

class Hooks {
 public:
  void add(const Hook& hook);
  // Removes the one that was added last. False if there is none.
  bool remove(const Hook& hook);

  // From the lead thread, with the others parked.
  void run(ckpt_event event) noexcept;
  // No other thread runs while a hook does, so this tells whether the caller is one.
  bool are_running() const { return running_; }

 private:
  std::mutex mutex_;
  std::vector<Hook> hooks_;
  bool running_ = false;
};

}  // namespace runtime
