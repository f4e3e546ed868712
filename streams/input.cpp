#include "streams/input.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/error.hpp"
#include "base/launcher.hpp"
#include "base/log.hpp"
#include "criu_bridge/child.hpp"
#include "criu_bridge/fields.hpp"
#include "store/disk.hpp"
#include "streams/feeder.hpp"
#include "streams/relatives.hpp"

namespace streams {
namespace {

constexpr std::uint64_t kSamples = 64;
constexpr std::uint64_t kSampleBytes = std::uint64_t{256} << 10;
constexpr std::size_t kLeastWindow = std::size_t{64} << 20;
constexpr std::size_t kReadAtOnce = std::size_t{64} << 10;
// How long a launcher may take to show that a stream has bytes where the job's had ended.
constexpr base::Seconds kTimeToShowMore{1};
constexpr base::Seconds kQuietWait{3};
constexpr const char* kOwnInput = "/proc/self/fd/0";

bool is_readable(base::Seconds patience) {
  pollfd input{STDIN_FILENO, POLLIN, 0};
  const auto milliseconds = static_cast<int>(std::min(patience.count() * 1e3, 1e9));
  return TEMP_FAILURE_RETRY(::poll(&input, 1, milliseconds)) > 0;
}

}  // namespace

// All of a file up to 16 MiB, and as much of a larger one in evenly spread pieces.
std::optional<Fingerprint> Fingerprint::of(const std::string& path) {
  struct stat status {};
  if (::stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  const base::ScopedFd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  const auto size = static_cast<std::uint64_t>(status.st_size);
  const std::uint64_t step = std::max(kSampleBytes, (size - std::min(size, kSampleBytes)) / (kSamples - 1));
  store::RunningChecksum sum;
  std::string piece;
  for (std::uint64_t offset = 0; offset < size; offset += step) {
    piece.resize(std::min(kSampleBytes, size - offset));
    if (!store::read_at(file.get(), std::as_writable_bytes(std::span(piece)), offset)) return std::nullopt;
    sum.add(piece);
  }
  return Fingerprint{size, sum.value()};
}

std::optional<Fingerprint> launchers_input() {
  const std::optional<Relative> launcher = find_launcher();
  return launcher ? Fingerprint::of(launcher->file("fd/0")) : std::nullopt;
}

bool input_is_typed() {
  const std::optional<Relative> launcher = base::launch_place().has_launcher ? find_launcher() : std::nullopt;
  const std::string own = Relative::self().opened_as(STDIN_FILENO);
  const std::string source = launcher && !own.starts_with('/') ? launcher->opened_as(STDIN_FILENO) : own;
  return source.starts_with("/dev/pts/") || source.starts_with("/dev/tty");
}

std::string InputRecord::encode() const {
  criu_bridge::Fields fields;
  fields.add("position", position).add("sum", sum).add("whole", is_whole ? 1 : 0).add("path", path);
  if (file) fields.add("file_size", file->size).add("file_sum", file->sum);
  return criu_bridge::frame(fields.bytes()) + ahead;
}

InputRecord InputRecord::decode(std::string_view bytes) {
  const criu_bridge::Fields fields{std::string(criu_bridge::take_frame(bytes).value_or(""))};
  InputRecord record{fields.number("position"), fields.number("sum"), std::string(bytes),
                     fields.number("whole") != 0, fields.text("path")};
  if (fields.has("file_size")) record.file = {fields.number("file_size"), fields.number("file_sum")};
  return record;
}

// Returns false if the stream ends, or falls silent, before that.
bool Feed::read_up_to(std::uint64_t wanted, base::Seconds patience) {
  std::array<char, kReadAtOnce> piece{};
  while (end() < wanted && !has_ended_) {
    if (!is_readable(std::min(patience, kQuietWait))) {
      if (patience <= kQuietWait) return false;
      base::info("waiting for the job's standard input: {} of its first {} bytes have come", end(), wanted);
      if (!is_readable(patience)) return false;
    }
    const ssize_t got =
        ::read(STDIN_FILENO, piece.data(), std::min<std::uint64_t>(piece.size(), wanted - end()));
    if (got < 0 && (errno == EINTR || errno == EAGAIN)) continue;
    has_ended_ = got <= 0;
    window_.append(piece.data(), static_cast<std::size_t>(std::max<ssize_t>(got, 0)));
    if (window_.size() < 2 * kLeastWindow) continue;
    before_window_.add(std::string_view(window_).substr(0, kLeastWindow));
    window_.erase(0, kLeastWindow);
    window_start_ += kLeastWindow;
  }
  return end() >= wanted;
}

std::string_view Feed::bytes_from(std::uint64_t position) const {
  if (position < window_start_) {
    base::fail(
        "standard input has been read too far to go back to byte {}. Name the checkpoint with 'ckptpmpi "
        "restart --id', or give each step a CKPT_DIR of its own",
        position);
  }
  return std::string_view(window_).substr(std::min(position, end()) - window_start_);
}

bool Feed::matches(const InputRecord& record) {
  if (!record.path.empty()) return Fingerprint::of(kOwnInput) == record.file;
  const std::uint64_t known = record.position + record.ahead.size();
  if (input_is_typed()) return known == 0;
  if (const std::optional<Fingerprint> file = record.file ? launchers_input() : std::nullopt;
      file && file != record.file) {
    return false;
  }
  if (!read_up_to(known, patience_)) return false;
  const std::string_view rest = bytes_from(record.position);
  store::RunningChecksum sum = before_window_;
  sum.add(std::string_view(window_).substr(0, window_.size() - rest.size()));
  if (sum.value() != record.sum) return false;
  if (!record.is_whole) return rest.starts_with(record.ahead);
  // Where the launcher's file is known to be the same, a child program has read what the rank did not count.
  if (record.file && launchers_input()) return true;
  return rest.starts_with(record.ahead) && !read_up_to(known + 1, kTimeToShowMore);
}

bool Feed::can_do_without(const InputRecord& record) {
  return record.is_whole || (!record.path.empty() && Fingerprint::of(record.path) == record.file);
}

void Feed::go_on(const std::optional<InputRecord>& record) {
  if (record && record->is_whole) return feed_input(record->ahead, base::ScopedFd());
  const std::uint64_t position = record ? record->position : 0;
  if (record && !record->path.empty()) {
    if (!matches(*record) && can_do_without(*record)) {
      const base::ScopedFd file(::open(record->path.c_str(), O_RDONLY | O_CLOEXEC));
      if (::dup2(file.get(), STDIN_FILENO) < 0) base::fail_errno("cannot open {}", record->path);
    }
    if (::lseek(STDIN_FILENO, static_cast<off_t>(position), SEEK_SET) >= 0) return;
  }
  if (input_is_typed()) return;
  read_up_to(position, patience_);
  if (const std::string_view ahead = bytes_from(position); !ahead.empty()) {
    feed_input(ahead, base::ScopedFd(::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1)));
  }
  std::string().swap(window_);
}

}  // namespace streams
