#include "streams/feeder.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <initializer_list>
#include <utility>

#include "base/error.hpp"
#include "criu_bridge/child.hpp"
#include "platform/processes.hpp"
#include "store/disk.hpp"

namespace streams {
namespace {

using Piece = std::array<char, std::size_t{64} << 10>;

// Forks a process that has only these descriptors, as 0, 1 and so on, and takes no signal. Returns 0 in it.
pid_t fork_feeder(std::initializer_list<int> descriptors) {
  const pid_t child = ::fork();
  if (child < 0) base::fail_errno("cannot start a process to feed standard input");
  if (child > 0) return child;
  sigset_t all;
  ::sigfillset(&all);
  ::sigprocmask(SIG_SETMASK, &all, nullptr);
  const int count = static_cast<int>(descriptors.size());
  std::array<int, 4> moved{};
  std::ranges::transform(descriptors, moved.begin(), [&](int fd) { return ::fcntl(fd, F_DUPFD, count); });
  for (int fd = 0; fd < count; ++fd) {
    if (::dup2(moved.at(fd), fd) < 0) ::close(fd);
  }
  // One by one, since a job that saves data sets runs on kernels without close_range too.
  for (const int fd : platform::open_descriptors()) {
    if (fd >= count) ::close(fd);
  }
  return 0;
}

// A feeder's descriptors.
enum : int { kSource, kPipe, kCopy, kOrderToEnd };

// Both wait until they can go on, and return nothing, or false, once the reader has gone or the feeder is to
// end.
bool wait_for(int fd, short event) {
  std::array<pollfd, 3> events{{{fd, event, 0}, {kPipe, 0, 0}, {kOrderToEnd, POLLIN, 0}}};
  TEMP_FAILURE_RETRY(::poll(events.data(), events.size(), -1));
  return events[1].revents == 0 && (events[2].revents & POLLHUP) == 0;
}

bool pass_on(std::string_view bytes) {
  while (!bytes.empty() && wait_for(kPipe, POLLOUT)) {
    const ssize_t written = ::write(kPipe, bytes.data(), bytes.size());
    if (written < 0 && errno != EAGAIN) break;
    bytes.remove_prefix(static_cast<std::size_t>(std::max<ssize_t>(written, 0)));
  }
  return bytes.empty();
}

std::string_view next_piece(Piece& piece) {
  while (wait_for(kSource, POLLIN)) {
    const ssize_t got = ::read(kSource, piece.data(), piece.size());
    if (got >= 0 || errno != EAGAIN)
      return {piece.data(), static_cast<std::size_t>(std::max<ssize_t>(got, 0))};
  }
  return {};
}

// Returns the end to write to, which does not block.
base::ScopedFd make_input_pipe() {
  auto [reader, writer] = criu_bridge::make_pipe();
  ::fcntl(reader.get(), F_SETPIPE_SZ, kInputPipeSize);
  ::fcntl(writer.get(), F_SETFL, O_NONBLOCK);
  if (::dup2(reader.get(), STDIN_FILENO) < 0) base::fail_errno("cannot replace standard input");
  return std::move(writer);
}

}  // namespace

void feed_input(std::string_view first, base::ScopedFd rest) {
  const base::ScopedFd pipe = make_input_pipe();
  first.remove_prefix(
      static_cast<std::size_t>(std::max<ssize_t>(::write(pipe.get(), first.data(), first.size()), 0)));
  if (first.empty() && !rest) return;
  // It must be nobody's child, since this process may yet become the application.
  const pid_t between = ::fork();
  if (between < 0) base::fail_errno("cannot start a process to feed standard input");
  if (between > 0) {
    if (criu_bridge::reap(between) != 0) base::fail("cannot start a process to feed standard input");
    return;
  }
  try {
    if (fork_feeder({rest.get(), pipe.get()}) == 0) {
      ::setsid();  // a launcher that signals the rank's group must not end its input early
      Piece piece{};
      for (std::string_view next = first; pass_on(next) && !(next = next_piece(piece)).empty();) {
      }
    }
  } catch (const base::Error&) {
    ::_exit(EXIT_FAILURE);
  }
  ::_exit(EXIT_SUCCESS);
}

RepeatedInput::RepeatedInput(std::string directory)
    : directory_(std::move(directory)), start_(::lseek(STDIN_FILENO, 0, SEEK_CUR)) {
  struct stat status {};
  if (::fstat(STDIN_FILENO, &status) == 0 && (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode))) {
    pipe_.reset(::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
  }
}

RepeatedInput::~RepeatedInput() {
  order_to_end_.reset();
  if (feeder_ > 0) criu_bridge::reap(feeder_);
}

void RepeatedInput::end_feeder() {
  order_to_end_.reset();
  if (feeder_ > 0 && criu_bridge::reap(std::exchange(feeder_, 0)) != 0) {
    base::fail("not relaunching: standard input could not be kept in {}. Run the same command again",
               directory_);
  }
}

void RepeatedInput::rewind() {
  if (start_ >= 0) ::lseek(STDIN_FILENO, start_, SEEK_SET);
  if (!pipe_) return;
  end_feeder();
  if (!copy_) {
    store::make_private_dir(directory_);
    std::string path = directory_ + "/input-XXXXXX";
    copy_.reset(::mkostemp(path.data(), O_APPEND | O_CLOEXEC));
    if (!copy_) base::fail_errno("cannot create {}", path);
    ::unlink(path.c_str());
  }
  const base::ScopedFd pipe = make_input_pipe();
  auto [order, order_to_end] = criu_bridge::make_pipe();
  feeder_ = fork_feeder({pipe_.get(), pipe.get(), copy_.get(), order.get()});
  if (feeder_ > 0) {
    order_to_end_ = std::move(order_to_end);
    return;
  }
  Piece piece{};
  bool is_read = true;
  bool is_kept = true;
  ssize_t got = 0;
  for (off_t offset = 0; is_read && (got = ::pread(kCopy, piece.data(), piece.size(), offset)) > 0;
       offset += got) {
    is_read = pass_on({piece.data(), static_cast<std::size_t>(got)});
  }
  // Where the copy fails, this launch still gets all of its input.
  for (std::string_view next; is_read && got == 0 && !(next = next_piece(piece)).empty();) {
    is_kept = is_kept && base::write_all(kCopy, next.data(), next.size());
    is_read = pass_on(next);
  }
  ::_exit(is_kept && got >= 0 ? EXIT_SUCCESS : EXIT_FAILURE);
}

}  // namespace streams
