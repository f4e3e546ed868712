#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <sys/socket.h>

#include <algorithm>

#include <sys/inotify.h>
#include <sys/wait.h>
#include "base/error.hpp"
#include "files/descriptors/channels.hpp"
#include "files/descriptors/descriptors.hpp"
#include "files/descriptors/watches.hpp"
#include "files/hooks/socket_hooks.hpp"
#include "files/mappings/contents.hpp"
#include "files/owners/owners.hpp"
#include "files/owners/services.hpp"
#include "journal/paths.hpp"
#include "platform/processes.hpp"
#include "platform/system_calls.hpp"
#include "process/continuity/identity.hpp"

namespace files {
namespace {

// What open() should be given again, of the flags that fcntl reports.
constexpr int kLastingFlags =
    O_ACCMODE | O_APPEND | O_NONBLOCK | O_SYNC | O_DSYNC | O_DIRECT | O_NOATIME | O_PATH;

template <class... Cases>
struct Match : Cases... {
  using Cases::operator()...;
};
template <class... Cases>
Match(Cases...) -> Match<Cases...>;

base::ScopedFd checked(int fd) {
  if (fd < 0) base::fail_errno("cannot put the application's descriptors back");
  return base::ScopedFd(fd);
}

// Holds a number. Reading and writing fail, as they do on a closed descriptor.
base::ScopedFd open_nothing() { return checked(::open("/dev/null", O_PATH | O_CLOEXEC)); }
base::ScopedFd open_empty() { return checked(::memfd_create("missing", MFD_CLOEXEC)); }
base::ScopedFd duplicate(int fd) { return checked(::fcntl(fd, F_DUPFD_CLOEXEC, 3)); }

base::ScopedFd open_removed_directory(int flags) {
  std::string path = "/dev/shm/.ckptpmpi-XXXXXX";
  if (::mkdtemp(path.data()) == nullptr) base::fail_errno("cannot make a directory in /dev/shm");
  ::chmod(path.c_str(), S_IRWXU);
  base::ScopedFd directory(::open(path.c_str(), (flags & O_PATH) | O_DIRECTORY | O_CLOEXEC));
  ::rmdir(path.c_str());
  return checked(directory.release());
}

base::ScopedFd open_cache(const ServiceCache& cache) {
  base::ScopedFd file(::open(cache.path.c_str(), O_RDONLY | O_CLOEXEC));
  return file ? std::move(file) : open_empty();
}

base::ScopedFd open_process(const ProcessHandle& handle) {
  const auto open = [](long pid) { return checked(static_cast<int>(::syscall(SYS_pidfd_open, pid, 0))); };
  if (handle.pid != 0) return open(process::to_kernel_pid(handle.pid));
  const long ended = arch::system_call(SYS_clone, 0, 0, 0, 0, 0);  // with no signal for its end
  if (ended == 0) arch::system_call(SYS_exit_group, 0);
  base::ScopedFd opened = open(ended);
  arch::system_call(SYS_wait4, ended, nullptr, __WALL, nullptr);
  return opened;
}

void place(int fd, int number, bool close_on_exec) {
  if (::dup3(fd, number, close_on_exec ? O_CLOEXEC : 0) < 0) {
    base::fail_errno("cannot put descriptor {} of the application back; 'ulimit -n' must allow it", number);
  }
}

void label_launchers(State& state, int fd, int inherited_as) {
  const std::optional<base::Status> status = base::status_of(fd);
  if (!status) return;
  set_label(fd, {Owner::Launcher, base::id_of(*status), static_cast<std::uint64_t>(inherited_as)}, false);
  if (inherited_as < 3) state.streams.at(inherited_as) = base::id_of(*status);
}

// `peer` is the inode at the other end of a socket pair.
void label_again(State& state, const Descriptor& descriptor, const Description& description,
                 std::uint64_t peer) {
  const std::optional<base::Status> status = base::status_of(descriptor.number);
  if (!status) return;
  Label label{Owner::Application, base::id_of(*status), peer};
  if (const auto* stream = std::get_if<LauncherStream>(&description.kind)) {
    label = {Owner::Launcher, base::id_of(*status), static_cast<std::uint64_t>(stream->number)};
  } else if (const auto* output = std::get_if<InheritedOutput>(&description.kind)) {
    label = {Owner::Launcher, base::id_of(*status), static_cast<std::uint64_t>(output->number)};
  } else if (const auto* counter = std::get_if<EventCounter>(&description.kind)) {
    label.detail = counter->is_semaphore ? EFD_SEMAPHORE : 0;
  } else if (const auto* watches = std::get_if<Watches>(&description.kind)) {
    label.detail = watches->number;
  } else if (const auto* file = std::get_if<NamedFile>(&description.kind);
             file != nullptr && file->optional) {
    const int number = std::max(descriptor.number, 3);
    label = {Owner::Launcher, base::id_of(*status), static_cast<std::uint64_t>(number)};
    if ((description.flags & O_ACCMODE) != O_RDONLY) state.objects.inherited_outputs.insert(number);
  } else if (std::holds_alternative<ServiceSocket>(description.kind) ||
             std::holds_alternative<ServiceCache>(description.kind)) {
    label.owner = Owner::Service;
  }
  set_label(descriptor.number, label, false);
}

void fill_poll_set(const State& state, int fd, const PollSet& set) {
  for (PollTarget target : set.targets) {
    if (::epoll_ctl(fd, EPOLL_CTL_ADD, target.fd, &target.event) != 0 && !state.settings.accept.files) {
      base::fail(
          "its epoll set watches descriptor {}, which is now {}: {}. Launch the job with the same kind of "
          "standard input and output as before, or set CKPT_ACCEPT=files to go on without watching it",
          target.fd, base::link_target(base::proc_path(target.fd)), base::errno_text(errno));
    }
  }
}

void take_locks(const State& state, int fd, const std::vector<FileLock>& locks) {
  for (const FileLock& lock : locks) {
    const int result = lock.is_flock ? ::flock(fd, lock.command) : ::fcntl(fd, lock.command, &lock.range);
    if (result != 0 && !state.settings.accept.files) {
      base::fail(
          "cannot lock {} again: {}. Resume once no other process holds the lock, or set CKPT_ACCEPT=files "
          "to go on without it",
          base::link_target(base::proc_path(fd)), base::errno_text(errno));
    }
  }
}

}  // namespace

void label_inherited(State& state, int fd, int inherited_as) {
  label_launchers(state, fd, inherited_as);
  const std::optional<base::Status> status = base::status_of(fd);
  const int flags = ::fcntl(fd, F_GETFL);
  if (!status || !S_ISREG(status->st_mode) || (flags & O_ACCMODE) == O_RDONLY || inherited_as < 3 ||
      platform::printed_files().contains(base::id_of(*status))) {
    return;
  }
  state.objects.inherited_outputs.insert(inherited_as);
  set_watched(fd, (flags & O_APPEND) != 0);
}

DescriptorRestore::DescriptorRestore(State& state, const Saved& saved, std::span<const int> launcher,
                                     std::vector<std::string>& environment)
    : state_(state), saved_(saved), first_number_(saved.descriptions.size(), -1) {
  const auto is_launchers = [&](int fd) { return std::ranges::find(launcher, fd) != launcher.end(); };
  const auto is_wanted = [&](int fd) {
    return std::ranges::binary_search(saved.descriptors, fd, {}, &Descriptor::number);
  };
  base::ScopedFd filler = open_nothing();
  const int nothing = filler.get();
  if (is_wanted(nothing)) filler.release();
  for (const Descriptor& descriptor : saved.descriptors) {
    if (descriptor.number != nothing && !is_launchers(descriptor.number))
      place(nothing, descriptor.number, true);
  }
  state.streams = {};
  for (const int fd : launcher) {
    label_launchers(state, fd, fd);
    if (fd < 3) {
      streams_.at(fd) = duplicate(fd);
    } else if (is_wanted(fd)) {
      const int moved = checked(::fcntl(fd, F_DUPFD, 3)).release();  // and so labelled Foreign
      moved_[fd] = moved;
      std::ranges::replace(environment, fmt::format("PMI_FD={}", fd), fmt::format("PMI_FD={}", moved));
    }
  }
}

// The shepherd has refused a restart without the file, unless CKPT_ACCEPT allows it.
base::ScopedFd DescriptorRestore::open_named(const NamedFile& file, int flags) const {
  const std::string path = journal::moved_path(state_.settings.path_map, file.path);
  const base::Accepted& accept = state_.settings.accept;
  const bool is_regular = S_ISREG(file.status.st_mode) && !journal::is_kernel_path(path);
  const bool is_output = is_regular && (flags & O_ACCMODE) != O_RDONLY;
  const int create = is_output && (accept.files || state_.excluded.contains(path)) ? O_CREAT : 0;
  const int how = (flags & kLastingFlags) | create | (flags & O_PATH ? flags & O_NOFOLLOW : 0);
  base::ScopedFd opened = open_again(path, how, file.status.st_mode & ACCESSPERMS);
  if (opened) return opened;
  if (file.optional) return open_nothing();
  if (is_output || !(accept.inputs || accept.files)) fail_to_reopen(path);
  if (S_ISDIR(file.status.st_mode)) return open_removed_directory(flags);
  return is_regular ? open_empty() : open_nothing();
}

// Ranks that inherit one descriptor share its offset again, and all write the same bytes.
base::ScopedFd DescriptorRestore::continue_output(const InheritedOutput& output, int flags) const {
  const auto given = moved_.find(output.number);
  const bool is_given =
      given != moved_.end() && S_ISREG(base::status_of(given->second).value_or(base::Status{}).st_mode) &&
      (::fcntl(given->second, F_GETFL) & (O_ACCMODE | O_APPEND)) == (flags & (O_ACCMODE | O_APPEND));
  const std::string path = is_given ? base::link_target(base::proc_path(given->second))
                                    : journal::moved_path(state_.settings.path_map, output.path);
  const base::ScopedFd file =
      open_again(is_given ? base::proc_path(given->second) : path, O_RDWR | O_CREAT, DEFFILEMODE);
  if (!file) fail_to_reopen(path);
  fill_file(file.get(), output.contents, path);
  if (is_given) return duplicate(given->second);
  return checked(::open(base::proc_path(file.get()).c_str(), (flags & kLastingFlags) | O_CLOEXEC));
}

base::ScopedFd DescriptorRestore::make(const Description& description, NamelessFiles& nameless) {
  const int flags = description.flags;
  base::ScopedFd made = std::visit(
      Match{
          [&](const LauncherStream& stream) {
            return streams_.at(stream.number) ? duplicate(streams_.at(stream.number).get()) : open_nothing();
          },
          [&](const NamedFile& file) { return open_named(file, flags); },
          [&](const NamelessFile& file) {
            const std::string path = base::proc_path(nameless.descriptor(file.file));
            return checked(::open(path.c_str(), (flags & kLastingFlags & ~O_DIRECT) | O_CLOEXEC));
          },
          [&](const InheritedOutput& output) { return continue_output(output, flags); },
          [&](const RemovedDirectory&) { return open_removed_directory(flags); },
          [](const ServiceCache& cache) { return open_cache(cache); },
          [](const ServiceSocket& socket) { return make_hung_up_socket(socket.type); },
          [](const LooseSocket&) { return checked(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0)); },
          [&](const ChannelEnd& end) { return duplicate(channels_.at(end.channel).at(end.end).get()); },
          [](const EventCounter& counter) { return make_event_counter(counter); },
          [](const Timer& timer) { return make_timer(timer); },
          [](const SignalQueue& queue) { return checked(::signalfd(-1, &queue.signals, SFD_CLOEXEC)); },
          [](const PollSet&) { return checked(::epoll_create1(EPOLL_CLOEXEC)); },
          [](const Watches&) { return checked(::inotify_init1(IN_CLOEXEC)); },
          [](const ProcessHandle& handle) { return open_process(handle); },
          [](const OuterEnd&) { return open_nothing(); },
      },
      description.kind);
  if (!std::holds_alternative<LauncherStream>(description.kind)) ::fcntl(made.get(), F_SETFL, flags);
  if (description.offset) ::lseek(made.get(), static_cast<off_t>(*description.offset), SEEK_SET);
  return made;
}

void DescriptorRestore::reopen(NamelessFiles& nameless) {
  for (const Channel& channel : saved_.channels) channels_.push_back(make_channel(channel));
  // Downwards, so that a failure is still reported on the launcher's standard error.
  for (auto next = saved_.descriptors.rbegin(); next != saved_.descriptors.rend(); ++next) {
    const Descriptor& descriptor = *next;
    const Description& description = saved_.descriptions[descriptor.description];
    if (description.is_borrowed()) continue;
    int& first = first_number_[descriptor.description];
    const base::ScopedFd made = first < 0 ? make(description, nameless) : base::ScopedFd();
    place(made ? made.get() : first, descriptor.number, descriptor.close_on_exec);
    if (made) first = descriptor.number;
    const auto* end = std::get_if<ChannelEnd>(&description.kind);
    const std::optional<base::Status> peer =
        end != nullptr ? base::status_of(channels_.at(end->channel).at(1 - end->end).get()) : std::nullopt;
    label_again(state_, descriptor, description, peer ? peer->st_ino : 0);
  }
  channels_.clear();
  streams_ = {};
}

void DescriptorRestore::close_unwanted(std::span<const int> launcher) const {
  for (const int fd : launcher) {
    const bool is_wanted = std::ranges::binary_search(saved_.descriptors, fd, {}, &Descriptor::number);
    if (fd > STDERR_FILENO && saved_.has_launchers_descriptors) continue;
    if (!is_wanted) ::close(fd);
    if (moved_.contains(fd)) ::close(moved_.at(fd));
  }
}

void complete_descriptors(State& state, const Saved& saved, Loans loans) {
  std::vector<int> numbers(saved.descriptions.size());  // one for each description
  for (const Descriptor& descriptor : saved.descriptors) {
    const Description& description = saved.descriptions[descriptor.description];
    numbers[descriptor.description] = descriptor.number;
    if (!description.is_borrowed()) continue;
    // The lender may have left it to the launcher.
    Loan& loan = loans[description.share->key];
    if (!loan.descriptor) loan.descriptor = open_nothing();
    place(loan.descriptor.get(), descriptor.number, descriptor.close_on_exec);
    if (std::holds_alternative<OuterEnd>(description.kind))
      ::fcntl(descriptor.number, F_SETFL, description.flags);
    use_socket_names(state, descriptor.number, loan.names);
    label_again(state, descriptor, description, 0);
  }
  // Closing any descriptor of a file drops the process's fcntl locks on it.
  loans.clear();
  for (std::size_t index = 0; index < numbers.size(); ++index) {
    const Description& description = saved.descriptions[index];
    take_locks(state, numbers[index], description.locks);
    if (description.is_borrowed()) continue;
    if (const auto* set = std::get_if<PollSet>(&description.kind)) fill_poll_set(state, numbers[index], *set);
    if (const auto* watches = std::get_if<Watches>(&description.kind))
      add_watches(state, numbers[index], *watches);
  }
}

}  // namespace files
