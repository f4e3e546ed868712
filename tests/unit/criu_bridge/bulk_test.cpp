#include "criu_bridge/driver/bulk.hpp"

#include <gtest/gtest.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstring>

#include "criu_bridge/child.hpp"
#include "criu_bridge/driver/dump.hpp"
#include "criu_bridge/driver/owned_child.hpp"
#include "criu_bridge/snapshot_wait.hpp"

namespace criu_bridge {
namespace {

TEST(Bulk, IsAsAtTheForkAndWhenRoomIsShortBeginsWithWhatHasBeenCopied) {
  constexpr std::size_t kQuarter = std::size_t{8} << 20;
  for (const bool is_room_short : {false, true}) {
    auto* const memory = static_cast<char*>(
        ::mmap(nullptr, 4 * kQuarter, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    ::madvise(memory, 4 * kQuarter, MADV_NOHUGEPAGE);
    std::memset(memory, 'a', 4 * kQuarter);
    const pid_t pid = ::fork();
    if (pid == 0) {
      close_from(0);
      wait_for_restore();
    }
    const OwnedChild snapshot(pid);
    await_snapshot(pid);
    std::memset(memory + 2 * kQuarter, 'b', kQuarter);

    std::size_t as_at_fork = 0;
    const auto count = [&](std::span<const std::byte> piece) {
      as_at_fork += static_cast<std::size_t>(std::ranges::count(piece, std::byte{'a'}));
    };
    const Bulk bulk = take_bulk(pid, count, [&] { return is_room_short; });
    EXPECT_GE(as_at_fork, 4 * kQuarter - kQuarter / 8);
    const auto start = reinterpret_cast<std::uintptr_t>(memory);
    const auto first = std::ranges::find_if(bulk.ranges, [&](base::Range range) {
      return range.end > start && range.start < start + 4 * kQuarter;
    });
    ASSERT_NE(first, bulk.ranges.end());
    EXPECT_EQ(first->start > start + kQuarter, is_room_short);
    ::munmap(memory, 4 * kQuarter);
  }
}

}  // namespace
}  // namespace criu_bridge
