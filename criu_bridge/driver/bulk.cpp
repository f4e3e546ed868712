#include "criu_bridge/driver/bulk.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>

#include <algorithm>
#include <optional>
#include <set>

#include "base/patience.hpp"
#include "base/values.hpp"
#include "criu_bridge/child.hpp"
#include "criu_bridge/driver/criu_run.hpp"
#include "criu_bridge/driver/dump.hpp"
#include "criu_bridge/page_window.hpp"
#include "criu_bridge/snapshot_wait.hpp"
#include "platform/processes.hpp"
#include "platform/procfs.hpp"

namespace criu_bridge {
namespace {

using Request = PageWindow::Request;

// CRIU is quicker to find the few pages of a mapping that is this much larger than all that is resident.
constexpr std::uint64_t kSparsest = 32;
// A stretch goes ahead of its turn if the rank has copied this many of its pages.
constexpr std::size_t kLeastCopied = kStretchPages / 8;
// Looking at a stretch costs less than this part of taking it.
constexpr std::size_t kLooksPerTaking = 32;

// The writer's end of a PageWindow.
class Window {
 public:
  explicit Window(pid_t snapshot)
      : snapshot_(snapshot),
        end_(watch_for_end(snapshot)),
        file_(::memfd_create("ckpt-pages", MFD_CLOEXEC)) {}
  Window(const Window&) = delete;
  Window& operator=(const Window&) = delete;
  ~Window() {
    if (shared_ != nullptr) ::munmap(shared_, sizeof *shared_);
  }

  // False if either side has no means to, as under a low `ulimit -v`.
  bool open() {
    if (!file_ || ::fallocate(file_.get(), 0, 0, sizeof(PageWindow)) != 0) return false;
    void* mapped = ::mmap(nullptr, sizeof(PageWindow), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE,
                          file_.get(), 0);
    if (mapped == MAP_FAILED) return false;
    shared_ = static_cast<PageWindow*>(mapped);
    shared_->asked = 1;
    send_order(snapshot_, kServePages + static_cast<std::uint64_t>(file_.get()));
    return await_answer();
  }

  std::array<std::uint64_t, 2> pointers() const { return {shared_->stack_pointer, shared_->thread_pointer}; }
  std::uint32_t unanswered() const { return shared_->asked - taken_; }

  void ask(const Request& request) {
    shared_->requests[shared_->asked % PageWindow::kSlots] = request;
    raise_count(shared_->asked);
  }

  // The oldest request and its slot, until the next ask().
  std::pair<Request, std::span<const std::byte>> take() {
    const std::uint32_t slot = taken_ % PageWindow::kSlots;
    if (!await_answer()) base::fail("the snapshot has stopped handing over its memory");
    return {shared_->requests[slot], shared_->slots[slot]};
  }

  void close() {
    ask({});
    await_name(snapshot_, [](const std::string& name) { return name == kNameWhenReady; });
  }

 private:
  bool await_answer() {
    constexpr timespec kBetweenLooks{0, 50'000'000};
    for (base::Patience patience(kLongestStall);;) {
      sleep_on_count(shared_->answered, taken_, &kBetweenLooks);
      if (shared_->answered != taken_) break;
      pollfd ended{end_.get(), POLLIN, 0};
      if (::poll(&ended, 1, 0) > 0) base::fail(kSnapshotDied);
      if (platform::process_name(snapshot_) == kNameWhenReady) return false;
      if (patience.has_run_out()) base::fail("the snapshot has stalled while it handed over its memory");
    }
    ++taken_;
    return true;
  }

  pid_t snapshot_;
  base::ScopedFd end_;
  base::ScopedFd file_;
  PageWindow* shared_ = nullptr;
  std::uint32_t taken_ = 0;
};

std::vector<base::Range> large_mappings(pid_t snapshot) {
  const std::string status = platform::read_kernel_file(fmt::format("/proc/{}/status", snapshot));
  const std::uint64_t resident = platform::number_after(status, "RssAnon:").value_or(0) << 10;
  const std::string listing = platform::read_kernel_file(fmt::format("/proc/{}/maps", snapshot));
  std::vector<base::Range> found;
  for (const std::string_view line : base::split_list(listing, "\n")) {
    const std::optional<platform::Mapping> mapping = platform::parse_mapping(line);
    if (!mapping || mapping->shared || (~mapping->protection & (PROT_READ | PROT_WRITE)) != 0) continue;
    const std::string_view path = mapping->path;
    const bool is_anonymous =
        path.empty() || path == "[heap]" || path == "[stack]" || path.starts_with("[anon:");
    const std::uint64_t size = mapping->range.size();
    if (is_anonymous && size >= kSmallestBulk && size / kSparsest <= resident)
      found.push_back(mapping->range);
  }
  return found;
}

// Chooses the order in which the stretches are taken.
class Stretches {
 public:
  explicit Stretches(pid_t snapshot)
      : page_map_(::open(fmt::format("/proc/{}/pagemap", snapshot).c_str(), O_RDONLY | O_CLOEXEC)) {}

  void add(base::Range range) {
    for (std::uint64_t start = range.start; start < range.end;) {
      const std::uint64_t end = std::min(range.end, start - start % kStretchSize + kStretchSize);
      left_.emplace(start, end);
      start = end;
    }
  }

  std::optional<Request> next(bool is_room_short) {
    if (is_room_short && takings_before_search_ == 0 && !find_copied())
      takings_before_search_ = left_.size() / kLooksPerTaking + 1;
    if (takings_before_search_ > 0) --takings_before_search_;
    while (!left_.empty()) {
      const auto stretch = from(cursor_);
      cursor_ = stretch->second;
      const Request request = look(*stretch).resident;
      left_.erase(stretch);
      if (request.pages.any()) return request;
    }
    return std::nullopt;
  }

 private:
  using Stretch = std::pair<std::uint64_t, std::uint64_t>;

  struct Sight {
    Request resident;
    std::size_t copied = 0;
  };

  std::set<Stretch>::iterator from(std::uint64_t address) const {
    const auto found = left_.lower_bound({address, 0});
    return found == left_.end() ? left_.begin() : found;
  }

  bool find_copied() {
    std::uint64_t address = cursor_;
    for (std::size_t looks = 0; looks < left_.size(); ++looks) {
      const Stretch stretch = *from(address);
      if (look(stretch).copied >= kLeastCopied) {
        cursor_ = stretch.first;
        return true;
      }
      address = stretch.second;
    }
    return false;
  }

  // What is swapped out, or cannot be looked at, is left to CRIU.
  Sight look(const Stretch& stretch) const {
    constexpr std::uint64_t kPresent = std::uint64_t{1} << 63;
    constexpr std::uint64_t kMappedOnce = std::uint64_t{1} << 56;
    const auto [start, end] = stretch;
    Sight sight{{start - start % kStretchSize, {}}};
    std::array<std::uint64_t, kStretchPages> entries{};
    if (::pread(page_map_.get(), &entries[start % kStretchSize / arch::kPageSize],
                (end - start) / arch::kPageSize * sizeof entries[0],
                static_cast<off_t>(start / arch::kPageSize * sizeof entries[0])) < 0) {
      return sight;
    }
    for (std::size_t page = 0; page < entries.size(); ++page) {
      sight.resident.pages[page] = (entries[page] & kPresent) != 0;
      sight.copied += (entries[page] & kMappedOnce) != 0 ? 1 : 0;
    }
    return sight;
  }

  base::ScopedFd page_map_;
  std::set<Stretch> left_;
  std::uint64_t cursor_ = 0;
  std::size_t takings_before_search_ = 0;
};

// Pages that were only ever read are present too, so a restore must not take zeros for memory in use.
void pass_on(Request request, std::span<const std::byte> slot, const PageSink& sink, Bulk& bulk) {
  for (std::size_t page = 0; page < kStretchPages; ++page) {
    if (!request.pages[page] || !is_all_zeros(slot.subspan(page * arch::kPageSize, arch::kPageSize)))
      continue;
    request.pages[page] = false;
    bulk.zeros += arch::kPageSize;
  }
  for_each_run(request.pages, [&](std::size_t first, std::size_t count) {
    const std::span<const std::byte> bytes = slot.subspan(first * arch::kPageSize, count * arch::kPageSize);
    sink(bytes);
    const std::uint64_t start = request.address + first * arch::kPageSize;
    if (bulk.ranges.empty() || bulk.ranges.back().end != start) bulk.ranges.push_back({start, start});
    bulk.ranges.back().end += bytes.size();
  });
}

}  // namespace

Bulk take_bulk(pid_t snapshot, const PageSink& sink, const std::function<bool()>& is_room_short) {
  if (platform::process_name(snapshot) != kNameWhenServing) return {};
  const std::vector<base::Range> mappings = large_mappings(snapshot);
  if (mappings.empty()) return {};
  Window window(snapshot);
  if (!window.open()) return {};
  Stretches stretches(snapshot);
  for (const base::Range mapping : mappings) {
    for (const base::Range inside : insides_of(mapping, window.pointers())) stretches.add(inside);
  }
  Bulk bulk;
  while (true) {
    while (window.unanswered() < PageWindow::kSlots) {
      const std::optional<Request> request = stretches.next(is_room_short());
      if (!request) break;
      window.ask(*request);
    }
    if (window.unanswered() == 0) break;
    const auto [request, slot] = window.take();
    pass_on(request, slot, sink, bulk);
  }
  window.close();
  return bulk;
}

std::string start_of_stack(pid_t snapshot) {
  constexpr std::size_t kFieldAfterName = 25;
  const std::string status = platform::read_kernel_file(fmt::format("/proc/{}/stat", snapshot));
  const auto fields = base::split_list(std::string_view(status).substr(status.rfind(')') + 1), " ");
  return std::string(fields.size() > kFieldAfterName ? fields[kFieldAfterName] : "");
}

}  // namespace criu_bridge
