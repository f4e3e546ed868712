// Runs in the snapshot: async-signal-safe, and raw system calls only.
#include "criu_bridge/page_window.hpp"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "criu_bridge/descriptor_path.hpp"

namespace criu_bridge {
namespace {

// Not memcpy(), which another library may have replaced with one whose data is among the pages that are
// freed.
__attribute__((no_sanitize("address"))) void copy_pages(std::byte* to, std::uint64_t from,
                                                        std::size_t pages) {
  using Lane = std::uint64_t __attribute__((vector_size(16), may_alias));
  const std::size_t lanes = pages * arch::kPageSize / sizeof(Lane);
#pragma GCC unroll 8
  for (std::size_t lane = 0; lane < lanes; ++lane) {
    reinterpret_cast<Lane*>(to)[lane] = reinterpret_cast<const Lane*>(from)[lane];
    asm volatile("");  // or the compiler would make a call of the loop
  }
}

void hand_over(const PageWindow::Request& request, std::byte* slot) {
  for_each_run(request.pages, [&](std::size_t first, std::size_t count) {
    const std::uint64_t address = request.address + first * arch::kPageSize;
    copy_pages(slot + first * arch::kPageSize, address, count);
    arch::system_call(SYS_madvise, address, count * arch::kPageSize, MADV_DONTNEED);
  });
}

}  // namespace

void raise_count(std::atomic<std::uint32_t>& count) {
  ++count;
  arch::system_call(SYS_futex, &count, FUTEX_WAKE, 1);
}

void sleep_on_count(const std::atomic<std::uint32_t>& count, std::uint32_t value, const timespec* at_most) {
  if (count == value) arch::system_call(SYS_futex, &count, FUTEX_WAIT, value, at_most);
}

void serve_pages(pid_t writer, int fd) {
  const long file = arch::system_call(SYS_openat, AT_FDCWD, DescriptorPath(writer, fd).text(), O_RDWR);
  const long mapped = arch::system_call(SYS_mmap, 0, sizeof(PageWindow), PROT_READ | PROT_WRITE,
                                        MAP_SHARED | MAP_POPULATE, file, 0);
  arch::system_call(SYS_close, file);
  if (mapped < 0) return;
  PageWindow& window = *reinterpret_cast<PageWindow*>(mapped);
  window.stack_pointer = reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0));
  window.thread_pointer = reinterpret_cast<std::uintptr_t>(__builtin_thread_pointer());
  while (true) {
    raise_count(window.answered);
    const std::uint32_t next = window.answered;
    while (window.asked == next) sleep_on_count(window.asked, next, nullptr);
    const PageWindow::Request& request = window.requests[next % PageWindow::kSlots];
    if (request.address == 0) break;
    hand_over(request, window.slots[next % PageWindow::kSlots].data());
  }
  arch::system_call(SYS_munmap, mapped, sizeof(PageWindow));
}

}  // namespace criu_bridge
