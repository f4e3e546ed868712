// CPU binding comes from the launcher.
//
// An OpenMP run-time reads the launcher's CPUs once, in its constructor, and narrows the process to the first
// of them. It binds each later thread to another, and after a restart those may be some other rank's. LLVM's
// and Intel's read them only when they are first used, which may be after a restart.
#pragma once

#include <sched.h>

#include <cstddef>

namespace process {

// Before the shepherd takes this process over: undoes what constructors have done to its binding.
void restore_launchers_binding();

// In a restored process.
void note_new_binding();

// A set of CPUs that the application asks for. One that an earlier launch allowed and this launch does not is
// led to the CPUs at the same positions in this launch's set.
class PresentCpus {
 public:
  PresentCpus(std::size_t size, const cpu_set_t* wanted);
  PresentCpus(const PresentCpus&) = delete;
  PresentCpus& operator=(const PresentCpus&) = delete;

  std::size_t size() const { return size_; }
  const cpu_set_t* get() const { return cpus_; }

 private:
  cpu_set_t moved_{};
  std::size_t size_;
  const cpu_set_t* cpus_;
};

}  // namespace process
