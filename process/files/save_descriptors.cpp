#include <sys/eventfd.h>
#include <sys/sysmacros.h>

#include <algorithm>

#include "base/error.hpp"
#include "process/files/channels.hpp"
#include "process/files/descriptors.hpp"
#include "process/files/owners.hpp"
#include "process/files/proc.hpp"

namespace process::files {
namespace {

constexpr unsigned kMemoryDevices = 1;  // /dev/null, zero, full, random and urandom

using Kind = decltype(Description::kind);

struct Open {
  int fd;
  int flags;
  Status status;
  Label label;

  bool can_write() const { return (flags & O_ACCMODE) != O_RDONLY; }
};

// Duplicates share their status flags, and nothing else does.
bool are_duplicates(const Open& one, const Open& other) {
  if (one.flags != other.flags || ::fcntl(one.fd, F_SETFL, one.flags ^ O_NONBLOCK) != 0) return false;
  const bool followed = ::fcntl(other.fd, F_GETFL) != other.flags;
  ::fcntl(one.fd, F_SETFL, one.flags);
  return followed;
}

// A file of this process in /proc must be one of the restored process.
std::string without_own_pid(const std::string& path) {
  const std::string own = fmt::format("/proc/{}", state_pid());
  return is_within(path, own) ? "/proc/self" + path.substr(own.size()) : path;
}

class Saver {
 public:
  Saver(const State& state, Saved& saved) : state_(state), saved_(saved) {}

  void run() {
    for (const int fd : open_descriptors()) {
      const int flags = ::fcntl(fd, F_GETFL);
      const std::optional<Status> status = status_of(fd);
      if (flags < 0 || !status) continue;  // a thread of MPI's has closed it
      const Open open{fd, flags, *status, label_of(fd, *status)};
      if (open.label.owner == Owner::Foreign) {
        if (watch_of(fd) != nullptr) note_being_written(open);
      } else {
        open_.push_back(open);
        by_file_.emplace(id_of(*status), open);
      }
    }
    for (const Open& open : open_) save(open);
  }

 private:
  void note_being_written(const Open& open) {
    if (auto name = current_name(open.fd, open.status)) saved_.being_written[*name] = open.status.st_ino;
  }

  void save(const Open& open) {
    std::optional<std::size_t> index = duplicate_of(open);
    if (!index) {
      std::optional<Kind> kind = classify(open);
      if (!kind) return;
      index = saved_.descriptions.size();
      Description& description = saved_.descriptions.emplace_back(Description{std::move(*kind), open.flags});
      if (!std::holds_alternative<LauncherStream>(description.kind)) {
        described_.emplace(id_of(open.status), std::pair(open, *index));
        save_position_and_locks(open, description);
      }
    }
    saved_.descriptors.push_back({open.fd, (::fcntl(open.fd, F_GETFD) & FD_CLOEXEC) != 0, *index});
  }

  std::optional<std::size_t> duplicate_of(const Open& open) const {
    // The launcher's other descriptors must keep their flags, even for a moment.
    if (stream_of(open) || (open.label.owner == Owner::Launcher && !S_ISREG(open.status.st_mode))) return {};
    for (auto [entry, end] = described_.equal_range(id_of(open.status)); entry != end; ++entry) {
      if (are_duplicates(open, entry->second.first)) return entry->second.second;
    }
    return std::nullopt;
  }

  static void save_position_and_locks(const Open& open, Description& description) {
    if (!S_ISREG(open.status.st_mode) && !S_ISDIR(open.status.st_mode)) return;
    const std::string info = info_of(open);
    if ((open.flags & O_PATH) == 0) description.offset = to_number(info_field(info, "pos"));
    description.locks = locks_in(info);
  }

  static std::string info_of(const Open& open) {
    return read_kernel_file(fmt::format("/proc/self/fdinfo/{}", open.fd));
  }

  // Which of the launcher's three streams this is, even if it was opened again as /dev/stdout.
  std::optional<int> stream_of(const Open& open) const {
    if (open.label.owner == Owner::Launcher) {
      return open.label.detail < 3 ? std::optional(static_cast<int>(open.label.detail)) : std::nullopt;
    }
    if (S_ISCHR(open.status.st_mode) && major(open.status.st_rdev) == kMemoryDevices) return std::nullopt;
    for (const int number : {STDOUT_FILENO, STDERR_FILENO, STDIN_FILENO}) {
      const bool same_way = open.can_write() == (number != STDIN_FILENO);
      if (same_way && state_.streams.at(number) == id_of(open.status)) return number;
    }
    return std::nullopt;
  }

  // Nothing for a descriptor that is left to the new launcher.
  std::optional<Kind> classify(const Open& open) {
    const mode_t type = open.status.st_mode;
    if (const std::optional<int> stream = stream_of(open)) return LauncherStream{*stream};
    if (open.label.owner == Owner::Launcher) {
      const auto name =
          S_ISREG(type) && !open.can_write() ? current_name(open.fd, open.status) : std::nullopt;
      if (name) return NamedFile{*name, open.status, true};
      return std::nullopt;
    }
    const std::string link = link_target(proc_path(open.fd));
    if (link.starts_with("anon_inode:")) return kernel_object(open, link);
    if (S_ISREG(type) || S_ISDIR(type) || (open.flags & O_PATH) != 0) return file(open, link);
    if (S_ISFIFO(type) && link.starts_with("pipe:")) return pipe_end(open);
    if (S_ISSOCK(type)) return socket_end(open);
    return device(open, link);
  }

  // It may be libc's, such as the socket of syslog, which must not find one of MPI's at that number later.
  static Kind placeholder() { return NamedFile{"/dev/null", {}, true}; }

  static std::optional<Kind> refuse(const Open& open, const std::string& what) {
    if (open.label.owner == Owner::Unknown) return placeholder();
    base::fail("descriptor {} of the application is {}, which cannot be saved", open.fd, what);
  }

  std::optional<Kind> file(const Open& open, const std::string& link) {
    if (is_kernel_path(link)) return NamedFile{without_own_pid(link), open.status, true};
    const bool optional = open.label.owner == Owner::Unknown;
    const std::optional<std::string> name = current_name(open.fd, open.status);
    if (!S_ISREG(open.status.st_mode)) return NamedFile{name.value_or(link), open.status, optional || !name};
    if (!name) {
      save_nameless(state_, saved_, open.fd, open.status);
      return NamelessFile{id_of(open.status)};
    }
    if (open.can_write()) saved_.being_written[*name] = open.status.st_ino;
    return NamedFile{*name, open.status, optional};
  }

  std::optional<Kind> device(const Open& open, const std::string& link) const {
    // Also without a label: a GPU's runtime may open it in a constructor, or by a raw system call.
    if (is_gpu(link, open.status)) {
      base::fail("descriptor {} of the application is a GPU ({}), which cannot be saved", open.fd, link);
    }
    if (S_ISCHR(open.status.st_mode) && major(open.status.st_rdev) == kMemoryDevices) {
      return NamedFile{link, open.status};
    }
    if (link == "/dev/tty" || is_within(link, "/dev/pts")) return NamedFile{"/dev/tty", open.status, true};
    return refuse(open, (S_ISFIFO(open.status.st_mode) ? "the named pipe " : "the device ") + link);
  }

  std::size_t channel_for(std::uint64_t inode) {
    const auto [entry, is_first] = channels_.try_emplace(inode, saved_.channels.size());
    if (is_first) saved_.channels.emplace_back();
    return entry->second;
  }

  std::optional<Kind> pipe_end(const Open& open) {
    const auto [first, end] = by_file_.equal_range(id_of(open.status));
    const bool has_other_end = std::any_of(
        first, end, [&](const auto& other) { return other.second.can_write() != open.can_write(); });
    if (!has_other_end && !peer_has_closed(open.fd)) return refuse(open, "a pipe to another process");
    const std::size_t index = channel_for(open.status.st_ino);
    Channel& channel = saved_.channels[index];
    channel.capacity = ::fcntl(open.fd, F_GETPIPE_SZ);
    if (!open.can_write()) save_pipe_contents(open.fd, channel);
    return ChannelEnd{index, open.can_write() ? 1 : 0};
  }

  std::optional<Kind> socket_end(const Open& open) {
    const std::uint64_t own = open.status.st_ino;
    const std::uint64_t peer = open.label.detail;
    if (peer == 0) return refuse(open, describe_socket(open.fd));
    if (!by_file_.contains({open.status.st_dev, peer}) && !peer_has_closed(open.fd)) {
      return refuse(open, "a socket to another process");
    }
    const ChannelEnd end{channel_for(std::min(own, peer)), own < peer ? 0 : 1};
    save_socket_contents(open.fd, end.end, saved_.channels[end.channel]);
    return end;
  }

  static std::optional<Kind> kernel_object(const Open& open, const std::string& link) {
    const std::string name = link.substr(link.find(':') + 1);
    // Only raw system calls make this one, so it never has a label.
    if (name == "[io_uring]") {
      base::fail("descriptor {} of the application is an io_uring, which cannot be saved", open.fd);
    }
    if (open.label.owner == Owner::Unknown) return placeholder();
    const std::string info = info_of(open);
    if (name == "[eventfd]") {
      return EventCounter{to_number(info_field(info, "eventfd-count"), 16),
                          (open.label.detail & EFD_SEMAPHORE) != 0};
    }
    if (name == "[timerfd]") return save_timer(open.fd, info);
    if (name == "[signalfd]") return save_signal_queue(info);
    if (name == "[eventpoll]") return save_poll_set(info);
    // All of these share one inode, so a stale label can match one that a raw system call made for MPI.
    return name == "inotify" ? refuse(open, "an inotify instance") : placeholder();
  }

  const State& state_;
  Saved& saved_;
  std::vector<Open> open_;
  std::multimap<FileId, Open> by_file_;
  std::multimap<FileId, std::pair<Open, std::size_t>> described_;
  std::map<std::uint64_t, std::size_t> channels_;  // by inode
};

}  // namespace

void save_descriptors(const State& state, Saved& saved) { Saver(state, saved).run(); }

}  // namespace process::files
