#include "criu_bridge/image_writer.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <array>
#include <csignal>

#include "base/error.hpp"
#include "criu_bridge/child.hpp"
#include "criu_bridge/fields.hpp"
#include "criu_bridge/tool.hpp"

namespace criu_bridge {
namespace {

constexpr std::size_t kStackSize = 32768;
constexpr int kMillisecondsToDie = 2000;
constexpr std::size_t kLongestFailure = 3000;  // keeps a report within one atomic write to a pipe

// A rank that waits for a message spins, so it never leaves its core idle. At the lowest priority the writer
// would get 1% of it, and the snapshot would hold its memory that much longer.
constexpr int kNiceness = 3;
constexpr std::uint64_t kSliceNanoseconds = 500'000;  // heeded from Linux 6.12 on

// The kernel's struct sched_attr, which glibc does not declare.
struct Scheduling {
  std::uint32_t size = sizeof(Scheduling);
  std::uint32_t policy = SCHED_OTHER;
  std::uint64_t flags = 0;
  std::int32_t niceness = 0;
  std::uint32_t priority = 0;
  std::uint64_t slice = kSliceNanoseconds;
  std::array<std::uint64_t, 2> for_deadlines{};
};

// Shared with two short-lived processes that run in this one's memory while the calling thread waits.
struct Launch {
  char* const* argv;
  char* const* environment;
  int input;
  int output;
  char* helper_stack;
  bool gives_way;
  pid_t helper = -1;
  int error = 0;
};

// Raw system calls only: an interposer would record these descriptors as the rank's.
int become_helper(void* argument) {
  Launch& launch = *static_cast<Launch*>(argument);
  const long input = ::syscall(SYS_fcntl, launch.input, F_DUPFD, 3);
  const long output = ::syscall(SYS_fcntl, launch.output, F_DUPFD, 3);
  if (::syscall(SYS_dup3, input, STDIN_FILENO, 0) >= 0 &&
      ::syscall(SYS_dup3, output, STDOUT_FILENO, 0) >= 0) {
    close_from(3);
    ::syscall(SYS_umask, S_IRWXG | S_IRWXO);
    for (const int resource : {RLIMIT_NOFILE, RLIMIT_FSIZE, RLIMIT_AS, RLIMIT_DATA}) {
      rlimit limit{};
      ::getrlimit(resource, &limit);
      limit.rlim_cur = limit.rlim_max;
      ::setrlimit(resource, &limit);
    }
    const Scheduling modest{.niceness = ::getpriority(PRIO_PROCESS, 0) + kNiceness};
    if (launch.gives_way) ::syscall(SYS_sched_setattr, 0, &modest, 0);
    ::syscall(SYS_execve, launch.argv[0], launch.argv, launch.environment);
  }
  launch.error = errno;
  return 127;
}

// exec gives a process the exit signal SIGCHLD, so only an orphan stays out of the application's sight.
int start_helper_and_leave(void* argument) {
  Launch& launch = *static_cast<Launch*>(argument);
  launch.helper = ::clone(become_helper, launch.helper_stack, CLONE_VM | CLONE_VFORK, &launch);
  if (launch.helper < 0) launch.error = errno;
  return 0;
}

// The helper starts with every signal blocked.
pid_t spawn_orphan(const std::string& tool, int input, int output, bool gives_way) {
  const std::vector<std::string> words{tool, kWriterCommand};
  const std::vector<std::string> environment = environment_for_tool();
  const std::vector<char*> argv = as_argv(words);
  const std::vector<char*> envp = as_argv(environment);
  std::vector<char> stacks(2 * kStackSize);
  Launch launch{argv.data(), envp.data(), input, output, stacks.data() + kStackSize, gives_way};

  const std::uint64_t all = ~std::uint64_t{0};
  std::uint64_t before = 0;
  ::syscall(SYS_rt_sigprocmask, SIG_SETMASK, &all, &before, sizeof all);
  const pid_t between =
      ::clone(start_helper_and_leave, stacks.data() + stacks.size(), CLONE_VM | CLONE_VFORK, &launch);
  if (between < 0) {
    launch.error = errno;
  } else {
    reap(between);
  }
  ::syscall(SYS_rt_sigprocmask, SIG_SETMASK, &before, nullptr, sizeof all);
  if (launch.helper < 0 || launch.error != 0) {
    base::fail("cannot start the image writer {}: {}", tool, base::errno_text(launch.error));
  }
  return launch.helper;
}

// A record may hold any byte, so each follows the message in a frame of its own.
std::string encode(const WriteRequest& request) {
  Fields message;
  message.add("version", kProtocolVersion).add("release", CKPT_VERSION);
  message.add("snapshot", static_cast<std::uint64_t>(request.snapshot)).add("dir", request.dir);
  message.add("checkpoint", request.checkpoint).add("rank", static_cast<std::uint64_t>(request.rank));
  message.add("criu", request.criu).add("runs_on", request.job_runs_on ? 1 : 0);
  message.add("log_level", static_cast<std::uint64_t>(request.log_level));
  if (request.compression != base::Compression::Auto) {
    message.add("compress", request.compression == base::Compression::Zstd ? "zstd" : "none");
  }
  for (const std::string& path : request.files_to_sync) message.add("sync", path);
  std::string records;
  for (const auto& [name, contents] : request.records) {
    message.add("record", name);
    records += frame(contents);
  }
  return frame(message.bytes()) + records;
}

}  // namespace

WriteRequest read_write_request(int fd) {
  std::optional<std::string> body = read_frame(fd);
  if (!body) base::fail("the image writer got no request; only the library starts it");
  const Fields message(std::move(*body));
  require_known_version(message);
  WriteRequest request;
  request.snapshot = static_cast<pid_t>(message.number("snapshot"));
  request.dir = message.text("dir");
  request.checkpoint = message.number("checkpoint");
  request.rank = static_cast<int>(message.number("rank"));
  request.criu = message.text("criu");
  request.job_runs_on = message.number("runs_on") != 0;
  if (message.has("compress")) {
    request.compression =
        message.text("compress") == "none" ? base::Compression::None : base::Compression::Zstd;
  }
  request.log_level = static_cast<base::LogLevel>(message.number("log_level"));
  request.files_to_sync = message.all("sync");
  for (const std::string& name : message.all("record")) {
    std::optional<std::string> contents = read_frame(fd);
    if (!contents) base::fail("the rank's record of its {} is above {} bytes", name, kLargestMessage);
    request.records[name] = std::move(*contents);
  }
  return request;
}

void report_write_state(int fd, const WriteState& state) {
  Fields message;
  message.add("image_bytes", state.image_bytes).add("expected_bytes", state.expected_bytes);
  if (state.ended) {
    message.add("failure", std::string_view(state.failure).substr(0, kLongestFailure));
    message.add("stored_bytes", state.stored_bytes);
    message.add("microseconds", static_cast<std::uint64_t>(state.seconds * 1e6));
  }
  const std::string bytes = frame(message.bytes());
  base::write_all(fd, bytes.data(), bytes.size());
}

ImageWriter::ImageWriter(const std::string& tool, const WriteRequest& request) {
  const base::ScopedFd input(::memfd_create("ckpt-request", MFD_CLOEXEC));
  const std::string bytes = encode(request);
  rlimit largest_file{};
  ::getrlimit(RLIMIT_FSIZE, &largest_file);
  if (bytes.size() > largest_file.rlim_cur) {  // the write would raise SIGXFSZ
    base::fail("the limit on file sizes, {} bytes, leaves no room for an image. Raise `ulimit -f`",
               largest_file.rlim_cur);
  }
  if (!input || ::pwrite(input.get(), bytes.data(), bytes.size(), 0) != static_cast<ssize_t>(bytes.size())) {
    base::fail_errno("cannot pass the request to the image writer");
  }
  auto [reports, output] = make_pipe();
  ::fcntl(reports.get(), F_SETFL, O_NONBLOCK);
  lifeline_.emplace(spawn_orphan(tool, input.get(), output.get(), request.job_runs_on));
  reports_ = std::move(reports);
}

ImageWriter::~ImageWriter() {
  lifeline_.reset();
  // So that it makes no more files in a checkpoint that is about to be removed.
  pollfd gone{reports_.get(), 0, 0};
  if (!state_.ended) ::poll(&gone, 1, kMillisecondsToDie);
}

const WriteState& ImageWriter::update() {
  try {
    std::array<char, 4096> piece{};
    while (!state_.ended) {
      const ssize_t got = TEMP_FAILURE_RETRY(::read(reports_.get(), piece.data(), piece.size()));
      if (got < 0 && errno == EAGAIN) break;
      if (got <= 0) base::fail("the image writer died");
      unread_.append(piece.data(), static_cast<std::size_t>(got));
      take_reports();
    }
  } catch (const std::exception& error) {
    state_.ended = true;
    state_.failure = error.what();
  }
  return state_;
}

void ImageWriter::take_reports() {
  std::string_view rest = unread_;
  while (const std::optional<std::string_view> body = take_frame(rest)) {
    const Fields message{std::string(*body)};
    state_.image_bytes = message.number("image_bytes");
    state_.expected_bytes = message.number("expected_bytes");
    if (!message.has("failure")) continue;
    state_.failure = message.text("failure");
    state_.stored_bytes = message.number("stored_bytes");
    state_.seconds = static_cast<double>(message.number("microseconds")) / 1e6;
    state_.ended = true;
  }
  unread_.erase(0, unread_.size() - rest.size());
}

}  // namespace criu_bridge
