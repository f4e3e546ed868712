#include "backend/translation/packing.hpp"

#include <sys/mman.h>

#include <cstdlib>

#include "base/error.hpp"
#include "base/log.hpp"

namespace translation {

PointersInInts::PointersInInts() {
  void* table = ::mmap(nullptr, kSlots * sizeof(Word), PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (table == MAP_FAILED) base::fail_errno("there is no room for the other MPI's handles");
  ::madvise(table, kSlots * sizeof(Word), MADV_NOHUGEPAGE);
  pointers_ = static_cast<std::atomic<Word>*>(table);
}

PointersInInts::~PointersInInts() { ::munmap(pointers_, kSlots * sizeof(Word)); }

std::size_t PointersInInts::find_slot(Word handle, std::size_t first) const {
  for (std::size_t tried = 0; tried < kSlots; ++tried) {
    const std::size_t slot = (first + tried) % kSlots;
    Word found = 0;
    if (pointers_[slot].compare_exchange_strong(found, handle) || found == handle) return slot;
  }
  base::log_line(base::LogLevel::Critical, "the other MPI has made more than 16 million different handles");
  std::abort();
}

}  // namespace translation
