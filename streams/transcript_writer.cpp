#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <tuple>

#include "base/error.hpp"
#include "base/scoped_fd.hpp"
#include "store/disk.hpp"
#include "store/outage.hpp"
#include "streams/transcript.hpp"
#include "streams/transcript_entry.hpp"

namespace streams {
namespace {

constexpr std::size_t kLargestEntry = std::size_t{32} << 10;
// A program that never calls MPI_Init, such as a wrapper's `cat`, never opens its transcript.
constexpr std::size_t kMostWaitingToOpen = std::size_t{16} << 20;
// Above the numbers that a program expects its next open() to return.
constexpr int kLowestDescriptor = 200;

}  // namespace

std::int64_t time_of_day() {
  timespec now{};
  ::clock_gettime(CLOCK_REALTIME, &now);
  return now.tv_sec * 1'000'000'000 + now.tv_nsec;
}

void TranscriptWriter::open(std::string directory, int rank) {
  close_segment();
  directory_ = std::move(directory);
  rank_ = rank;
  segment_ = 0;
  flush();
}

std::string TranscriptWriter::segment_path(int segment) const {
  return segment_file(directory_, rank_, segment);
}

std::optional<std::uint64_t> TranscriptWriter::size_of_open_segment() const {
  struct stat status {};
  if (fd_ < 0 || ::fstat(fd_, &status) != 0 || file_ != decltype(file_)(status.st_dev, status.st_ino))
    return {};
  return status.st_size;
}

void TranscriptWriter::close_segment() {
  if (size_of_open_segment()) ::close(fd_);
  fd_ = -1;
}

bool TranscriptWriter::open_segment() {
  close_segment();
  // A child program may have begun another.
  while (::access(segment_path(segment_ + 1).c_str(), F_OK) == 0) ++segment_;
  base::ScopedFd file(store::open_private(segment_path(segment_).c_str(), O_WRONLY | O_APPEND));
  struct stat status {};
  if (!file || ::fstat(file.get(), &status) != 0) return false;
  const int higher = ::fcntl(file.get(), F_DUPFD_CLOEXEC, kLowestDescriptor);
  fd_ = higher >= 0 ? higher : file.release();
  file_ = {status.st_dev, status.st_ino};
  rlimit limit{};
  ::getrlimit(RLIMIT_FSIZE, &limit);
  size_limit_ = limit.rlim_cur;
  return true;
}

bool TranscriptWriter::append(std::string_view header, std::string_view bytes) {
  const std::uint64_t total = header.size() + bytes.size();
  std::optional<std::uint64_t> size = size_of_open_segment();
  if (!size && open_segment()) size = size_of_open_segment();
  while (size && *size + total > size_limit_) {
    if (*size == 0) return errno = EFBIG, false;
    ++segment_;
    size = open_segment() ? size_of_open_segment() : std::nullopt;
  }
  if (!size) return false;
  const std::array<iovec, 2> parts{
      {{const_cast<char*>(header.data()), header.size()}, {const_cast<char*>(bytes.data()), bytes.size()}}};
  const ssize_t written = ::writev(fd_, parts.data(), parts.size());
  if (written == static_cast<ssize_t>(total)) return true;
  if (written < 0) return false;
  std::ignore = ::ftruncate(fd_, static_cast<off_t>(*size));
  return errno = ENOSPC, false;
}

void TranscriptWriter::add_entry(std::uint32_t kind, std::int64_t time, std::string_view bytes) noexcept {
  const auto header = EntryHeader::of(kind, time, bytes);
  if (flush() && append(header.encoded(), bytes)) {
    has_given_up_ = false;
    return;
  }
  if (is_open() || waiting_.size() < kMostWaitingToOpen) waiting_.append(header.encoded()).append(bytes);
  for (base::Patience patience(store::kLongestOutage); is_open() && !has_given_up_ && !flush();) {
    has_given_up_ = !store::is_outage(errno) || patience.has_run_out();
    if (!has_given_up_) std::this_thread::sleep_for(store::pause_after(patience));
  }
}

void TranscriptWriter::add(Channel channel, std::int64_t time, std::string_view bytes) noexcept {
  for (std::size_t at = 0; at < bytes.size(); at += kLargestEntry)
    add_entry(static_cast<std::uint32_t>(channel), time, bytes.substr(at, kLargestEntry));
}

void TranscriptWriter::add_short_write(std::int64_t time, std::size_t written) noexcept {
  add_entry(kShortWriteEntry, time, std::to_string(written));
}

bool TranscriptWriter::flush() noexcept {
  if (!is_open()) return false;
  std::string_view rest = waiting_;
  while (!rest.empty()) {
    const std::string_view entry = rest.substr(0, sizeof(EntryHeader) + EntryHeader::at_start_of(rest).size);
    if (!append(entry, {})) break;
    rest.remove_prefix(entry.size());
  }
  waiting_.erase(0, waiting_.size() - rest.size());
  return waiting_.empty();
}

std::vector<std::string> TranscriptWriter::mark(std::uint64_t checkpoint) {
  if (!is_open() || (waiting_.empty() && last_mark_ == 0 && !store::exists(segment_path(0)))) return {};
  const auto require = [&](bool worked) {
    if (!worked) base::fail_errno("cannot store what the job has printed in {}", directory_);
  };
  store::make_private_dir(directory_);
  require(open_segment() && flush());
  const auto end = [&] { return std::pair(segment_, size_of_open_segment().value_or(0)); };
  if (end() != marked_end_) {
    require(append(EntryHeader::of(kMarkEntry, static_cast<std::int64_t>(checkpoint), {}).encoded(), {}));
    marked_end_ = end();
    last_mark_ = checkpoint;
  }
  // All of them, since the attempt that should have synced an earlier one may have failed.
  std::vector<std::string> files{directory_};
  for (int segment = 0; segment <= segment_; ++segment) files.push_back(segment_path(segment));
  return files;
}

}  // namespace streams
