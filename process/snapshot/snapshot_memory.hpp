// Makes the snapshot's address space what a restart needs.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "platform/procfs.hpp"

namespace process {

// MADV_DONTFORK and MADV_WIPEONFORK would take memory out of the snapshot. Only /proc/self/smaps tells where
// they apply, and reading it walks every page table. So it is read only once there is a sign of them.
void note_fork_advice();

class ForkAdvice {
 public:
  // Lifts the advice, if any has been noted.
  static ForkAdvice lift();
  void put_back() const;
  bool looked() const { return looked_; }

 private:
  struct Advised {
    base::Range range;
    int advice;
  };
  std::vector<Advised> advised_;
  bool looked_ = false;
};

// Those with pages from the kernel's pool of huge ones, each as its line of /proc/self/maps.
std::vector<std::string> private_huge_mappings();
// What the snapshot copies of them into ordinary memory.
std::uint64_t private_huge_bytes();

// In pages. Allocates nothing, so it does not change what it measures.
std::size_t address_space_size(pid_t pid);

// In the snapshot: shared mappings go, and excluded memory becomes zeros. The addresses in `reserved` stay
// taken. Async-signal-safe.
void trim_address_space(std::span<const base::Range> reserved);

}  // namespace process
