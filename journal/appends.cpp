#include "journal/appends.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>

#include <algorithm>
#include <csignal>
#include <map>
#include <span>
#include <thread>

#include "base/clock.hpp"
#include "base/error.hpp"
#include "base/hold_point.hpp"
#include "base/host.hpp"
#include "base/paths.hpp"
#include "store/checksum.hpp"
#include "store/disk.hpp"

namespace journal {
namespace {

constexpr base::Seconds kLockPatience{5};
constexpr base::Seconds kLockRetry{0.01};
constexpr std::uint64_t kPage = 4096;
// Shorter writes are looked for along with those that follow, up to the end of their line.
constexpr std::uint64_t kTellingSize = 64;
// A file that has been replaced would otherwise be read once for each append.
constexpr std::int64_t kMostSearched = std::int64_t{4} << 30;
// A process that has appended this often probably went on while its records were lost.
constexpr std::size_t kBusyAppends = 8;

using Run = std::span<const Append>;  // written one behind the other

std::uint64_t end_of(const Append& append) { return append.offset + append.size; }
std::uint64_t size_of_run(Run run) { return end_of(run.back()) - run.front().offset; }

std::string_view start_of_append(const Append& append) {
  return {append.start.data(), std::min<std::size_t>(append.size, append.start.size())};
}

Run first_run(Run appends) {
  std::size_t count = 1;
  while (count < appends.size() && !appends[count - 1].ends_line && appends[count - 1].is_written &&
         appends[count].offset == end_of(appends[count - 1]) &&
         size_of_run(appends.first(count)) < kTellingSize) {
    ++count;
  }
  return appends.first(count);
}

class Finder {
 public:
  Finder(std::string_view text, const StoredRecord& step)
      : text_(text), step_(step), length_(step.record.number) {
    const std::uint64_t anchor = std::min(length_, kAnchorSize);
    is_anchored_ =
        length_ <= text.size() && store::checksum(text.substr(length_ - anchor, anchor)) == step.file.anchor;
  }

  OwnBytes run(std::int64_t modified) {
    for (Run rest = step_.appends; !rest.empty();) {
      Run run = first_run(rest);
      while (!place(run) && run.size() > 1) run = run.first(run.size() - 1);
      rest = rest.subspan(run.size());
    }
    take_overwritten();
    OwnBytes own;
    if (is_torn_ || (any_missing() && !step_.is_pinned && (has_others_bytes() || text_.size() < length_))) {
      own.obstacle = "something else has changed it, and what the job appended to it cannot all be found";
    } else if (step_.lost_until) {
      own.obstacle = take_unrecorded_tail(modified);
    }
    for (const auto& [start, end] : taken_) own.extents.push_back({start, end - start});
    return own;
  }

 private:
  // Joins neighbours, so that a stream of appends takes one entry.
  void take(std::uint64_t start, std::uint64_t end) {
    auto next = taken_.lower_bound(start);
    if (next != taken_.begin() && std::prev(next)->second >= start) start = (--next)->first;
    for (; next != taken_.end() && next->first <= end; next = taken_.erase(next))
      end = std::max(end, next->second);
    taken_[start] = end;
  }

  bool is_untaken(std::uint64_t start, std::uint64_t end) const {
    const auto next = taken_.lower_bound(end);
    return next == taken_.begin() || std::prev(next)->second <= start;
  }

  bool starts_at(const Append& append, std::uint64_t at) const {
    return at <= text_.size() && text_.substr(at).starts_with(start_of_append(append));
  }

  bool fits(Run run, std::uint64_t at) const {
    if (at > text_.size() || size_of_run(run) > text_.size() - at || !is_untaken(at, at + size_of_run(run)))
      return false;
    return std::ranges::all_of(run, [&](const Append& append) {
      const std::uint64_t start = at + (append.offset - run.front().offset);
      return starts_at(append, start) && store::checksum(text_.substr(start, append.size)) == append.checksum;
    });
  }

  // The line "1" must not be found in somebody's line "11".
  bool is_found(Run run, std::uint64_t at) const {
    const bool is_line = run.back().ends_line && size_of_run(run) < kTellingSize;
    return fits(run, at) && (!is_line || at == 0 || text_[at - 1] == '\n' || !is_untaken(at - 1, at));
  }

  std::optional<std::uint64_t> search(Run run, std::uint64_t from, std::uint64_t floor) {
    const std::string_view start = start_of_append(run.front());
    const auto spend = [&](std::uint64_t bytes) {
      return (budget_ -= static_cast<std::int64_t>(bytes + size_of_run(run))) > 0;
    };
    for (std::uint64_t top = std::min<std::uint64_t>(from, text_.size()); top > floor && budget_ > 0;) {
      const std::size_t at = text_.substr(floor).rfind(start, top - 1 - floor);
      const std::uint64_t next = at == std::string_view::npos ? floor : floor + at;
      if (spend(top - next) && is_found(run, next)) return next;
      top = next;
    }
    for (std::uint64_t bottom = std::max(from, floor); bottom < text_.size() && budget_ > 0;) {
      const std::uint64_t next = std::min(text_.find(start, bottom), text_.size());
      if (spend(next - bottom) && is_found(run, next)) return next;
      bottom = next + 1;
    }
    return std::nullopt;
  }

  std::optional<std::uint64_t> locate(Run run) {
    const std::uint64_t written = run.front().offset;
    const std::uint64_t expected = written + shift_;
    if (!step_.is_pinned) {
      // A write that may never have reached the file must not be taken for an older one with the same text.
      const bool is_sure = run.back().is_written && !step_.is_other_boot;
      const std::uint64_t floor = is_anchored_ && !is_sure ? length_ : 0;
      if (expected >= floor && is_found(run, expected)) return expected;
      if (fits(run, written) && (is_anchored_ || is_found(run, written))) return written;
      if (const std::optional<std::uint64_t> found = search(run, expected, floor)) return found;
      if (expected >= floor && fits(run, expected)) return expected;
    }
    return fits(run, written) ? std::optional(written) : std::nullopt;
  }

  bool place(Run run) {
    if (const std::optional<std::uint64_t> at = locate(run)) {
      shift_ = *at - run.front().offset;
      take(*at, *at + size_of_run(run));
      return true;
    }
    if (run.size() > 1) return false;
    // A kill can end a long write after any page.
    const Append& append = run.front();
    const std::uint64_t at = append.offset + shift_;
    const bool has_begun = starts_at(append, at) && is_untaken(at, at + 1);
    if (has_begun && text_.size() < at + append.size && (text_.size() % kPage == 0 || step_.is_pinned)) {
      take(at, text_.size());
    } else if (append.is_written || append.at_offset) {
      missing_.push_back(&append);
    } else if (has_begun && append.size > kPage && !step_.is_pinned) {
      is_torn_ = true;
    }
    return false;
  }

  // Ranks that write the same file without O_APPEND overwrite one another.
  void take_overwritten() {
    const Run all = step_.appends;
    if (std::ranges::none_of(all, &Append::at_offset)) return;
    std::vector<std::uint64_t> reached{0};  // by the appends before each
    for (const Append& append : all) reached.push_back(std::max(reached.back(), end_of(append)));
    std::erase_if(missing_, [&](const Append* append) {
      const auto index = static_cast<std::size_t>(append - all.data());
      const bool overlaps = reached[index] > append->offset ||
                            (index + 1 < all.size() && all[index + 1].offset < end_of(*append));
      if (!overlaps) return false;
      if (append->offset < text_.size())
        take(append->offset, std::min<std::uint64_t>(end_of(*append), text_.size()));
      return true;
    });
  }

  bool any_missing() const { return std::ranges::any_of(missing_, &Append::is_written); }

  bool has_others_bytes() const {
    std::uint64_t accounted = length_;
    for (const auto& [start, end] : taken_) accounted += end - start;
    return accounted < text_.size();
  }

  // What follows the last recorded append is the job's if nobody else seems to write to the file.
  std::string take_unrecorded_tail(std::int64_t modified) {
    const std::uint64_t end = taken_.empty() ? length_ : taken_.rbegin()->second;
    if (end >= text_.size()) return {};
    const bool is_alone = taken_.empty() || (taken_.size() == 1 && taken_.begin()->first == length_);
    if (is_alone && modified <= *step_.lost_until + kClockSlack) {
      take(end, text_.size());
    } else if (step_.appends.size() >= kBusyAppends) {
      return "others append to it too, and if the job's host crashed, its last bytes may be the job's";
    }
    return {};
  }

  std::string_view text_;
  const StoredRecord& step_;
  std::uint64_t length_;      // before the job's first append
  bool is_anchored_ = false;  // nothing before that has moved
  std::uint64_t shift_ = 0;   // of the last append found, modulo 2^64
  std::int64_t budget_ = kMostSearched;
  std::map<std::uint64_t, std::uint64_t> taken_;  // start to end
  std::vector<const Append*> missing_;
  bool is_torn_ = false;
};

// A plan is this, and then the bytes that go to `start`.
struct Splice {
  std::uint64_t start = 0;
  std::uint64_t old_size = 0;
  std::uint64_t cut_off = 0;  // the checksum of the first page beyond the new end
};

std::uint64_t checksum_beyond(std::string_view text, std::uint64_t end, std::uint64_t old_size) {
  return store::checksum(text.substr(end, std::min(kPage, old_size - end)));
}

}  // namespace

AppendedFile::AppendedFile(base::ScopedFd file, std::string path)
    : file_(std::move(file)), path_(std::move(path)) {
  const int kind = (::fcntl(fd(), F_GETFL) & O_ACCMODE) == O_RDONLY ? LOCK_SH : LOCK_EX;
  const base::Deadline deadline = base::deadline_in(kLockPatience);
  while (::flock(fd(), kind | LOCK_NB) != 0 && errno == EWOULDBLOCK && base::Clock::now() < deadline) {
    std::this_thread::sleep_for(kLockRetry);
  }
  const std::optional<base::Status> status = base::status_of(fd());
  if (!status) base::fail_errno("cannot read {}", path_);
  modified_ = base::modified_at(*status);
  if (status->st_size == 0) return;
  const void* start = ::mmap(nullptr, base::size_of(*status), PROT_READ, MAP_PRIVATE, fd(), 0);
  if (start == MAP_FAILED) base::fail_errno("cannot read {}", path_);
  text_ = {static_cast<const char*>(start), base::size_of(*status)};
}

AppendedFile::~AppendedFile() {
  if (!text_.empty()) ::munmap(const_cast<char*>(text_.data()), text_.size());
}

OwnBytes AppendedFile::find(const StoredRecord& step) const { return Finder(text_, step).run(modified_); }

void AppendedFile::take_out(const std::vector<Extent>& extents, const std::string& plan) const {
  Splice splice{extents.front().offset, text_.size()};
  std::string others;
  for (std::size_t index = 0; index < extents.size(); ++index) {
    const std::uint64_t end = extents[index].offset + extents[index].size;
    others +=
        text_.substr(end, (index + 1 < extents.size() ? extents[index + 1].offset : text_.size()) - end);
  }
  splice.cut_off = checksum_beyond(text_, splice.start + others.size(), splice.old_size);
  store::replace_file(plan, others.insert(0, bytes_of(splice)));
  base::hold_point("rollback.step");
  finish(plan);
}

void AppendedFile::finish(const std::string& plan) const {
  std::string others = store::read_whole(plan, SIZE_MAX).value_or("");
  const auto splice = from_bytes<Splice>(others.substr(0, sizeof(Splice)));
  others.erase(0, sizeof splice);
  std::uint64_t end = splice.start + others.size();
  if (end >= splice.old_size || text_.size() < splice.old_size ||
      checksum_beyond(text_, end, splice.old_size) != splice.cut_off) {
    return;
  }
  const auto put = [&](std::string_view bytes, std::uint64_t offset) {
    if (::lseek(fd(), static_cast<off_t>(offset), SEEK_SET) < 0)
      base::fail_errno("cannot write to {}", path_);
    store::write_to(fd(), std::as_bytes(std::span(bytes)), path_);
  };
  put(others, splice.start);
  if (!others.empty()) store::sync_file(fd(), path_);
  base::hold_point("rollback.step");
  // What others have appended meanwhile moves down too. The file is cut right after a read finds no more.
  std::array<char, kPage> more{};
  for (std::uint64_t next = splice.old_size;;) {
    const ssize_t got = ::pread(fd(), more.data(), more.size(), static_cast<off_t>(next));
    if (got < 0) base::fail_errno("cannot read {}", path_);
    if (got == 0) break;
    const auto size = static_cast<std::size_t>(got);
    put({more.data(), size}, end);
    next += size;
    end += size;
  }
  if (::ftruncate(fd(), static_cast<off_t>(end)) != 0) base::fail_errno("cannot shorten {}", path_);
}

// The kernel grants no read lease on such a file. NFS may grant none on any.
bool is_open_for_writing(const std::string& path) {
  const base::ScopedFd file(::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  ::fcntl(file.get(), F_SETSIG, SIGURG);  // a broken lease would otherwise send SIGIO, which kills
  return ::fcntl(file.get(), F_SETLEASE, F_RDLCK) != 0 && errno == EAGAIN &&
         base::is_on_local_file_system(path);
}

}  // namespace journal
