#include "criu_bridge/driver/dump.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

#include <algorithm>
#include <thread>

#include "base/hold_point.hpp"
#include "base/values.hpp"
#include "criu_bridge/child.hpp"
#include "criu_bridge/driver/criu_run.hpp"
#include "criu_bridge/driver/layered_files.hpp"
#include "criu_bridge/snapshot_wait.hpp"
#include "platform/processes.hpp"
#include "platform/procfs.hpp"

namespace criu_bridge {
namespace {

constexpr std::size_t kPieceSize = 256 << 10;

bool is_ready(const std::string& name) { return name == kNameWhenReady || name == kNameWhenServing; }

Namespaces move_to_user_namespace(pid_t snapshot) {
  send_order(snapshot, kEnterUserNamespace);
  if (await_name(snapshot, [](const std::string& name) { return !is_ready(name); }) != kNameWhenEntered) {
    throw NoNamespace("CRIU has no privilege, and this host does not let users make a user namespace");
  }
  Namespaces where = namespaces_for_dump(snapshot);
  if (!where.mount) return where;
  if (const std::optional<std::string> mappings = mappings_as_stat_shows_them(snapshot))
    cover_file(where, fmt::format("/proc/{}/smaps", snapshot), *mappings);
  return where;
}

// Reads all of CRIU's pipes at once, since it writes to them in any order.
class Collector {
 public:
  Collector(CriuRun& run, const PageSink& sink) : run_(run), sink_(sink), piece_(kPieceSize) {}

  Images collect() {
    while (run_.requests() >= 0 || !open_.empty()) {
      std::vector<pollfd> events;
      for (const Stream& stream : open_) events.push_back({stream.pipe.get(), POLLIN, 0});
      events.push_back({run_.requests(), POLLIN, 0});
      const int ready = TEMP_FAILURE_RETRY(
          ::poll(events.data(), events.size(), static_cast<int>(kLongestStall.count()) * 1000));
      if (ready <= 0) base::fail("CRIU's dump has stalled");
      for (std::size_t i = 0; i < open_.size(); ++i) {
        if (events[i].revents != 0) read_some(open_[i]);
      }
      std::erase_if(open_, [](const Stream& stream) { return !stream.pipe; });
      if (events.back().revents != 0) accept_stream();
    }
    return std::move(images_);
  }

  bool has_pages() const { return has_pages_; }

 private:
  struct Stream {
    std::string name;
    base::ScopedFd pipe;
  };

  void accept_stream() {
    std::optional<std::string> name = run_.next_request();
    if (!name) return;
    // CRIU would put such a file back at its old path while it restores.
    if (name->starts_with("ghost-file-"))
      base::fail("a mapped file was deleted while the checkpoint was being taken");
    base::ScopedFd pipe = run_.take_pipe();
    if (!pipe) return;
    if (is_pages(*name)) {
      if (std::exchange(has_pages_, true)) base::fail("the snapshot still has shared memory");
      widen_pipe(pipe.get());
    }
    open_.push_back({std::move(*name), std::move(pipe)});
  }

  void read_some(Stream& stream) {
    const ssize_t got = TEMP_FAILURE_RETRY(::read(stream.pipe.get(), piece_.data(), piece_.size()));
    if (got < 0) base::fail_errno("cannot read {} from CRIU", stream.name);
    const auto size = static_cast<std::size_t>(got);
    if (is_pages(stream.name)) {
      if (size > 0 && !std::exchange(has_begun_, true)) base::hold_point("writer.dumping");
      sink_(std::span(piece_).first(size));
    } else {
      images_[stream.name].append(reinterpret_cast<const char*>(piece_.data()), size);
    }
    if (size == 0) stream.pipe.reset();
  }

  CriuRun& run_;
  const PageSink& sink_;
  std::vector<std::byte> piece_;
  std::vector<Stream> open_;
  Images images_;
  bool has_pages_ = false;
  bool has_begun_ = false;
};

}  // namespace

std::string await_name(pid_t snapshot, const std::function<bool(const std::string&)>& is_awaited) {
  const base::ScopedFd end = watch_for_end(snapshot);
  const base::Clock::time_point start = base::Clock::now();
  while (base::Clock::now() - start < kLongestStall) {
    std::string name = platform::process_name(snapshot);
    pollfd ended{end.get(), POLLIN, 0};
    if (::poll(&ended, 1, 0) > 0) base::fail(kSnapshotDied);
    if (is_awaited(name)) return name;
    std::this_thread::sleep_for(std::chrono::microseconds(200) + (base::Clock::now() - start) / 16);
  }
  base::fail("the snapshot never became ready to be dumped");
}

void await_snapshot(pid_t snapshot) { await_name(snapshot, is_ready); }

void prepare_snapshot(pid_t snapshot) {
  send_order(snapshot, kPrepare);
  await_snapshot(snapshot);
  const std::string mappings = platform::read_kernel_file(fmt::format("/proc/{}/maps", snapshot));
  for (const std::string_view line : base::split_list(mappings, "\n")) {
    if (!is_private_and_deleted(line)) continue;
    base::fail(
        "the memory that is mapped from {} cannot be read, or there is no room for a copy. Check that file "
        "system, and the host's free memory",
        line.substr(line.find('/')));
  }
}

std::string executable_name(pid_t snapshot) {
  const base::ScopedFd file(::open(fmt::format("/proc/{}/exe", snapshot).c_str(), O_PATH | O_CLOEXEC));
  if (!file && errno == ENOENT) base::fail(kSnapshotDied);
  struct stat status {};
  if (!file || ::fstat(file.get(), &status) != 0) base::fail_errno("cannot open the program's executable");
  const std::string info = platform::read_kernel_file(fmt::format("/proc/self/fdinfo/{}", file.get()));
  const std::string_view label = "mnt_id:";
  return fmt::format("file[{:x}:{:x}]", std::stoul(info.substr(info.find(label) + label.size())),
                     status.st_ino);
}

Images dump(const Criu& criu, pid_t snapshot, const std::string& place, const PageSink& sink) {
  const std::vector<std::string> options{fmt::format("--tree={}", snapshot),
                                         "--external=" + executable_name(snapshot)};
  const Namespaces where =
      criu.privilege == Privilege::UserNamespace ? move_to_user_namespace(snapshot) : Namespaces();
  base::hold_point("writer.starting_criu");
  CriuRun run(criu, where, place, CriuRun::Action::Dump, options);
  Collector collector(run, sink);
  Images images = collector.collect();
  run.finish();
  // CRIU is content to dump a zombie.
  if (!collector.has_pages()) base::fail(kSnapshotDied);
  return images;
}

}  // namespace criu_bridge
