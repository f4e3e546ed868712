#include <sys/eventfd.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

#include <algorithm>
#include <thread>

#include "base/error.hpp"
#include "files/descriptors/channels.hpp"
#include "files/descriptors/descriptors.hpp"
#include "files/mappings/contents.hpp"
#include "files/owners/owners.hpp"
#include "files/owners/services.hpp"
#include "journal/paths.hpp"
#include "platform/processes.hpp"

namespace files {
namespace {

constexpr unsigned kMemoryDevices = 1;  // /dev/null, zero, full, random and urandom
constexpr long kMessageQueueMagic = 0x19800202;
constexpr base::Seconds kTimeToLabel{0.05};

using Kind = decltype(Description::kind);

struct Open {
  int fd;
  int flags;
  base::Status status;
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

[[noreturn]] void refuse(const Open& open, const std::string& what) {
  base::fail(
      "descriptor {} of the application is {}, which cannot be saved. Checkpoints work again once it is "
      "closed",
      open.fd, what);
}

// A file of this process in /proc must be one of the restored process. Other processes and threads are gone
// by then, and their numbers mean something else.
std::string kernel_path(const Open& open, const std::string& path) {
  const std::string own = fmt::format("/proc/{}", state_pid());
  const std::string first_thread = fmt::format("{}/task/{}", own, state_pid());
  if (base::is_within(path, first_thread)) return "/proc/self" + path.substr(first_thread.size());
  const auto names = base::split(path, "/");
  if (base::is_within(path, own) && (names.size() < 4 || names[2] != "task"))
    return "/proc/self" + path.substr(own.size());
  if (names.size() > 1 && names[0] == "proc" && base::to_number(names[1]) != 0) {
    refuse(open, path + ", a file about another process or a thread");
  }
  return path;
}

// MPI's threads and ours run on meanwhile, and may have made a descriptor that they have yet to label.
bool turns_out_foreign(const Open& open) {
  std::this_thread::sleep_for(kTimeToLabel);
  const std::optional<base::Status> now = base::status_of(open.fd);
  return !now || base::id_of(*now) != base::id_of(open.status) ||
         label_of(open.fd, *now).owner == Owner::Foreign;
}

Label present_label(int fd, const base::Status& status) {
  Label label = label_of(fd, status);
  if (S_ISSOCK(status.st_mode) && label.owner != Owner::Launcher && is_service_socket(fd)) {
    label.owner = Owner::Service;
  }
  return label;
}

class Saver {
 public:
  Saver(const State& state, Saved& saved) : state_(state), saved_(saved) {}

  void run() {
    for (const int fd : platform::open_descriptors()) {
      const int flags = ::fcntl(fd, F_GETFL);
      const std::optional<base::Status> status = base::status_of(fd);
      if (flags < 0 || !status) continue;  // a thread of MPI's has closed it
      const Open open{fd, flags, *status, present_label(fd, *status)};
      if (open.label.owner == Owner::Foreign) {
        if (watch_of(fd) != nullptr) note_being_written(open);
      } else {
        open_.push_back(open);
        by_file_.emplace(base::id_of(*status), open);
      }
    }
    for (const Open& open : open_) {
      try {
        save(open);
      } catch (const base::Error&) {
        if (!turns_out_foreign(open)) throw;
      }
    }
    for (const Descriptor& descriptor : saved_.descriptors) require_targets(descriptor);
  }

 private:
  void note_being_written(const Open& open) {
    if (auto name = state_.open_files.current_name(open.fd, open.status))
      saved_.being_written[*name] = open.status.st_ino;
  }

  // An epoll set knows a target by the number that it had when it was added.
  void require_targets(const Descriptor& descriptor) const {
    const auto* set = std::get_if<PollSet>(&saved_.descriptions[descriptor.description].kind);
    if (set == nullptr) return;
    for (const PollTarget& target : set->targets) {
      if (!std::ranges::binary_search(saved_.descriptors, target.fd, {}, &Descriptor::number) ||
          base::status_of(target.fd).value_or(base::Status{}).st_ino != target.inode) {
        base::fail(
            "the epoll set at descriptor {} of the application watches what was descriptor {}, which has "
            "been "
            "closed or is not the application's, so it cannot be saved",
            descriptor.number, target.fd);
      }
    }
  }

  void save(const Open& open) {
    std::optional<std::size_t> index = duplicate_of(open);
    if (!index) {
      std::optional<Kind> kind = classify(open);
      if (!kind) return;
      index = saved_.descriptions.size();
      Description& description = saved_.descriptions.emplace_back(Description{std::move(*kind), open.flags});
      if (!std::holds_alternative<LauncherStream>(description.kind)) {
        described_.emplace(base::id_of(open.status), std::pair(open, *index));
        save_position_and_locks(open, description);
      }
    }
    saved_.descriptors.push_back({open.fd, (::fcntl(open.fd, F_GETFD) & FD_CLOEXEC) != 0, *index});
  }

  std::optional<std::size_t> duplicate_of(const Open& open) const {
    // The launcher's other descriptors must keep their flags, even for a moment.
    if (stream_of(open) || (open.label.owner == Owner::Launcher && !S_ISREG(open.status.st_mode))) return {};
    for (auto [entry, end] = described_.equal_range(base::id_of(open.status)); entry != end; ++entry) {
      if (are_duplicates(open, entry->second.first)) return entry->second.second;
    }
    return std::nullopt;
  }

  static void save_position_and_locks(const Open& open, Description& description) {
    if (!S_ISREG(open.status.st_mode) && !S_ISDIR(open.status.st_mode)) return;
    if (open.label.owner == Owner::Service) return;
    const std::string info = info_of(open);
    if ((open.flags & O_PATH) == 0) description.offset = base::to_number(info_field(info, "pos"));
    // A lock on an inherited descriptor is the script's, which takes it again.
    if (open.label.owner != Owner::Launcher) description.locks = locks_in(info);
  }

  static std::string info_of(const Open& open) {
    return platform::read_kernel_file(fmt::format("/proc/self/fdinfo/{}", open.fd));
  }

  // Which of the launcher's three streams this is, even if it was opened again as /dev/stdout.
  std::optional<int> stream_of(const Open& open) const {
    if (open.label.owner == Owner::Launcher) {
      return open.label.detail < 3 ? std::optional(static_cast<int>(open.label.detail)) : std::nullopt;
    }
    if (S_ISCHR(open.status.st_mode) && major(open.status.st_rdev) == kMemoryDevices) return std::nullopt;
    for (const int number : {STDOUT_FILENO, STDERR_FILENO, STDIN_FILENO}) {
      const bool same_way = open.can_write() == (number != STDIN_FILENO);
      if (same_way && state_.streams.at(number) == base::id_of(open.status)) return number;
    }
    return std::nullopt;
  }

  // Nothing for a descriptor that is left to the new launcher.
  std::optional<Kind> classify(const Open& open) {
    const mode_t type = open.status.st_mode;
    if (const std::optional<int> stream = stream_of(open)) return LauncherStream{*stream};
    const std::string link = base::link_target(base::proc_path(open.fd));
    if (open.label.owner == Owner::Launcher) return inherited(open, link);
    if (open.label.owner == Owner::Service && S_ISSOCK(type)) return ServiceSocket{socket_type(open.fd)};
    if (open.label.owner == Owner::Service || is_service_cache(link)) return ServiceCache{link};
    if (link.starts_with("anon_inode:")) return kernel_object(open, link);
    if (S_ISFIFO(type) && link.starts_with("pipe:")) return pipe_end(open);
    if (S_ISSOCK(type) && link.starts_with("socket:")) return socket_end(open);
    if (S_ISREG(type) || S_ISDIR(type) || (open.flags & O_PATH) != 0) return file(open, link);
    return device(open, link);
  }

  // The new launch would start a file from its beginning.
  std::optional<Kind> inherited(const Open& open, const std::string& link) {
    const auto number = static_cast<int>(open.label.detail);
    if (!S_ISREG(open.status.st_mode) || journal::is_kernel_path(link) ||
        !is_real_file(link, open.status.st_dev) ||
        (open.can_write() && !state_.objects.inherited_outputs.contains(number))) {
      return std::nullopt;
    }
    const bool is_untouched = ::lseek(open.fd, 0, SEEK_CUR) == 0;
    if (open.can_write() && (open.flags & O_APPEND) == 0) {
      if (is_untouched) return std::nullopt;
      return InheritedOutput{
          number, link, copy_open_file(state_, saved_, open.fd, open.status, "the inherited file " + link)};
    }
    Kind kind = file(open, link);
    if (auto* named = std::get_if<NamedFile>(&kind)) named->optional = is_untouched || open.can_write();
    return kind;
  }

  Kind file(const Open& open, const std::string& link) {
    struct statfs system {};
    if (::fstatfs(open.fd, &system) == 0 && system.f_type == kMessageQueueMagic &&
        S_ISREG(open.status.st_mode)) {
      refuse(open, "the POSIX message queue " + link);
    }
    if (journal::is_kernel_path(link)) return NamedFile{kernel_path(open, link), open.status};
    if (const std::optional<std::string> name = state_.open_files.current_name(open.fd, open.status)) {
      if (S_ISREG(open.status.st_mode) && open.can_write()) saved_.being_written[*name] = open.status.st_ino;
      return NamedFile{*name, open.status};
    }
    if (!is_real_file(link, open.status.st_dev)) refuse(open, describe_kernel_object(link));
    if (S_ISDIR(open.status.st_mode)) return RemovedDirectory{};
    if (!S_ISREG(open.status.st_mode)) refuse(open, link);
    save_nameless(state_, saved_, open.fd, open.status);
    return NamelessFile{base::id_of(open.status)};
  }

  static Kind device(const Open& open, const std::string& link) {
    if (!link.starts_with('/')) refuse(open, describe_kernel_object(link));
    if (journal::is_gpu(link, open.status)) refuse(open, describe_device(link, open.status));
    if (S_ISCHR(open.status.st_mode) && major(open.status.st_rdev) == kMemoryDevices) {
      return NamedFile{link, open.status};
    }
    // A restored rank has no terminal of its own. What it would show there goes to the new launch's.
    if (link == "/dev/tty" && (open.flags & O_ACCMODE) == O_WRONLY) return LauncherStream{STDERR_FILENO};
    refuse(open, describe_device(link, open.status));
  }

  std::size_t channel_for(std::uint64_t inode) {
    const auto [entry, is_first] = channels_.try_emplace(inode, saved_.channels.size());
    if (is_first) saved_.channels.emplace_back();
    return entry->second;
  }

  Kind pipe_end(const Open& open) {
    const auto [first, end] = by_file_.equal_range(base::id_of(open.status));
    const bool has_other_end = std::any_of(
        first, end, [&](const auto& other) { return other.second.can_write() != open.can_write(); });
    if (!has_other_end && !peer_has_closed(open.fd)) refuse(open, "a pipe to another process");
    const std::size_t index = channel_for(open.status.st_ino);
    Channel& channel = saved_.channels[index];
    channel.capacity = ::fcntl(open.fd, F_GETPIPE_SZ);
    if (!open.can_write()) save_pipe_contents(open.fd, channel);
    return ChannelEnd{index, open.can_write() ? 1 : 0};
  }

  Kind socket_end(const Open& open) {
    const std::uint64_t own = open.status.st_ino;
    const std::uint64_t peer = open.label.detail;
    if (peer == 0 && is_loose_socket(open.fd)) return LooseSocket{};
    if (peer == 0) refuse(open, describe_socket(open.fd));
    if (!by_file_.contains({open.status.st_dev, peer}) && !peer_has_closed(open.fd)) {
      refuse(open, "a socket to another process");
    }
    const ChannelEnd end{channel_for(std::min(own, peer)), own < peer ? 0 : 1};
    save_socket_contents(open.fd, end.end, saved_.channels[end.channel]);
    return end;
  }

  static std::optional<Kind> kernel_object(const Open& open, const std::string& link) {
    const std::string name = link.substr(link.find(':') + 1);
    // The verbs library makes these by ioctl, whenever MPI opens a channel.
    if (name == "[infinibandevent]") return std::nullopt;
    const std::string info = info_of(open);
    if (name == "[eventfd]") {
      return EventCounter{
          base::to_number(info_field(info, "eventfd-count"), 16),
          (open.label.detail & EFD_SEMAPHORE) != 0 || info_field(info, "eventfd-semaphore") == "1"};
    }
    if (name == "[timerfd]") return save_timer(open.fd, info);
    if (name == "[signalfd]") return save_signal_queue(info);
    if (name == "[eventpoll]") return save_poll_set(info);
    refuse(open, describe_kernel_object(link));
  }

  const State& state_;
  Saved& saved_;
  std::vector<Open> open_;
  std::multimap<base::FileId, Open> by_file_;
  std::multimap<base::FileId, std::pair<Open, std::size_t>> described_;
  std::map<std::uint64_t, std::size_t> channels_;  // by inode
};

}  // namespace

void save_descriptors(const State& state, Saved& saved) { Saver(state, saved).run(); }

}  // namespace files
