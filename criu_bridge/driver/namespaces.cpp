// The callers have threads, so all that runs in a child here is async-signal-safe.
#include "criu_bridge/driver/namespaces.hpp"

#include <fcntl.h>
#include <linux/capability.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <string>
#include <thread>

#include "base/clock.hpp"
#include "base/error.hpp"
#include "base/paths.hpp"
#include "criu_bridge/child.hpp"
#include "criu_bridge/local_socket.hpp"
#include "platform/procfs.hpp"

namespace criu_bridge {
namespace {

constexpr base::Seconds kPatience{60};
constexpr long kLowestPid = 300;  // as when the kernel's pids wrap round

[[noreturn]] void fail_for(std::string_view what, int error) {
  throw NoNamespace(fmt::format("{}: {}", what, base::errno_text(error)));
}

pid_t raw_fork(int flags) {
  return static_cast<pid_t>(::syscall(SYS_clone, flags | SIGCHLD, nullptr, nullptr, nullptr, nullptr));
}

bool write_file(int dir, const char* name, std::string_view text) {
  const base::ScopedFd file(::openat(dir, name, O_WRONLY | O_CLOEXEC));
  return file && base::write_all(file.get(), text.data(), text.size());
}

struct IdMaps {
  std::string users = fmt::format("{0} {0} 1", ::geteuid());
  std::string groups = fmt::format("{0} {0} 1", ::getegid());

  bool apply(const char* process) const {
    const base::ScopedFd dir(::open(process, O_PATH | O_CLOEXEC));
    return write_file(dir.get(), "uid_map", users) && write_file(dir.get(), "setgroups", "deny") &&
           write_file(dir.get(), "gid_map", groups);
  }
};

// With more, CRIU would take itself for root and try what only the real root may do.
bool pass_on(std::initializer_list<int> capabilities) {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, 2> sets{};
  for (const int capability : capabilities) {
    __user_cap_data_struct& set = sets[CAP_TO_INDEX(capability)];
    set.effective = set.permitted = set.inheritable |= CAP_TO_MASK(capability);
  }
  return ::syscall(SYS_capset, &header, sets.data()) == 0 &&
         std::ranges::all_of(capabilities, [](int capability) {
           return ::prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, capability, 0, 0) == 0;
         });
}

bool join(const Namespaces& where) {
  return std::ranges::all_of(
      std::array{&where.user, &where.pid, &where.mount},
      [](const base::ScopedFd* space) { return !*space || ::setns(space->get(), 0) == 0; });
}

bool enter(const Namespaces& where) {
  return join(where) &&
         (where.pid ? pass_on({CAP_CHECKPOINT_RESTORE, CAP_SYS_PTRACE}) : pass_on({CAP_CHECKPOINT_RESTORE}));
}

// Each rank gets the number that its shepherd has outside. All other pids start as far from those as can be.
std::string pid_far_from_own() {
  const long limit = std::strtol(platform::read_kernel_file("/proc/sys/kernel/pid_max").c_str(), nullptr, 10);
  return std::to_string(std::max(kLowestPid, (::getpid() + limit / 2) % std::max(limit, kLowestPid)));
}

// Tells a new member 0 and the three namespaces, or why there are none.
void welcome(int member, int error) {
  if (!send_bytes(member, {reinterpret_cast<const char*>(&error), sizeof error}) || error != 0) return;
  for (const char* path : {"/proc/self/ns/user", "/proc/self/ns/pid", "/proc/self/ns/mnt"}) {
    send_descriptor(member, base::ScopedFd(::open(path, O_RDONLY)).get());
  }
}

// Process 1 of the pid namespace. It outlives the shepherd that made it for as long as others are connected.
[[noreturn]] void keep_namespaces(int inherited_listener, const IdMaps& maps, std::string_view last_pid) {
  const int listener = ::dup2(inherited_listener, 0);
  close_from(1);
  ::setsid();
  ::prctl(PR_SET_NAME, "ckpt-namespace");
  ::signal(SIGCHLD, SIG_IGN);
  const bool ready = maps.apply("/proc/self") &&
                     ::mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, nullptr) == 0;
  const int error = ready ? 0 : errno;
  if (ready) write_file(AT_FDCWD, "/proc/sys/kernel/ns_last_pid", last_pid);

  const int events = ::epoll_create1(0);
  const auto watch = [events](int fd) {
    epoll_event event{EPOLLIN, {.fd = fd}};
    if (::epoll_ctl(events, EPOLL_CTL_ADD, fd, &event) != 0) ::_exit(1);
  };
  watch(listener);
  for (int members = 0;;) {
    epoll_event event{};
    if (::epoll_wait(events, &event, 1, -1) != 1) continue;
    if (event.data.fd != listener) {
      ::close(event.data.fd);
      if (--members == 0) ::_exit(0);
    } else if (base::ScopedFd member(::accept(listener, nullptr, nullptr));
               member && peer_of(member.get()).uid == ::geteuid()) {
      welcome(member.get(), error);
      watch(member.release());
      ++members;
    }
  }
}

// Whoever binds the address first makes the namespaces.
base::ScopedFd reach_keeper(const std::string& address) {
  const base::Deadline deadline = base::deadline_in(kPatience);
  while (true) {
    const base::ScopedFd listener = listen_at(address);
    base::ScopedFd member = connect_to(address);
    if (member && listener) {
      const IdMaps maps;
      const std::string last_pid = pid_far_from_own();
      const pid_t keeper = raw_fork(CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNS);
      if (keeper == 0) keep_namespaces(listener.get(), maps, last_pid);
      if (keeper < 0) fail_for("cannot make a user and pid namespace", errno);
    }
    if (member) return member;
    if (base::Clock::now() > deadline) base::fail_errno("cannot reach the namespaces of this host's ranks");
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

}  // namespace

Namespaces namespaces_for_dump(pid_t snapshot) {
  const std::string process = fmt::format("/proc/{}", snapshot);
  Namespaces spaces;
  spaces.user.reset(::open((process + "/ns/user").c_str(), O_RDONLY | O_CLOEXEC));
  if (!spaces.user || !IdMaps().apply(process.c_str())) fail_for("cannot set up a user namespace", errno);
  // The snapshot of the first release stays in its mount namespace.
  if (base::link_target(process + "/ns/mnt") != base::link_target("/proc/self/ns/mnt")) {
    spaces.mount.reset(::open((process + "/ns/mnt").c_str(), O_RDONLY | O_CLOEXEC));
    if (!spaces.mount) fail_for("cannot set up a mount namespace", errno);
  }
  return spaces;
}

void cover_file(const Namespaces& where, const std::string& path, std::string_view text) {
  const auto cover = [&] {
    // Only a file of a mounted file system can be bound. Any directory will do to hold one for a moment.
    if (!join(where) || ::mount("tmpfs", "/dev", "tmpfs", 0, nullptr) != 0) return false;
    return ::mknod("/dev/text", S_IFREG, 0) == 0 && write_file(AT_FDCWD, "/dev/text", text) &&
           ::chmod("/dev/text", S_IRUSR) == 0 &&
           ::mount("/dev/text", path.c_str(), nullptr, MS_BIND, nullptr) == 0 &&
           ::umount2("/dev", MNT_DETACH) == 0;
  };
  const pid_t child = raw_fork(0);
  if (child < 0) base::fail_errno("cannot start a process");
  if (child == 0) ::_exit(cover() ? 0 : errno);
  const int status = reap(child);
  if (status != 0)
    fail_for(fmt::format("cannot mount over {}", path), WIFEXITED(status) ? WEXITSTATUS(status) : EINTR);
}

Namespaces namespaces_for_restore(std::string_view launch) {
  // Ranks in separate containers may share the network namespace, and with it the abstract addresses.
  const std::size_t name = std::hash<std::string>()(
      std::string(launch) + base::link_target("/proc/self/ns/mnt") + base::link_target("/proc/self/ns/pid"));
  Namespaces spaces;
  spaces.membership = reach_keeper(fmt::format("@ckptpmpi-namespaces-{:x}", name));
  const int keeper = spaces.membership.get();
  if (peer_of(keeper).uid != ::geteuid()) base::fail("another user has taken this launch's socket address");
  limit_waits(keeper, kPatience);
  int error = ECONNRESET;
  base::read_full(keeper, &error, sizeof error);
  if (error != 0) fail_for("cannot give a user and pid namespace its own /proc", error);
  for (base::ScopedFd* space : {&spaces.user, &spaces.pid, &spaces.mount}) {
    *space = receive_descriptor(keeper);
    if (!*space) base::fail("cannot join the namespaces of this host's ranks");
  }
  return spaces;
}

pid_t spawn_in(const Namespaces& where, const std::function<void()>& body) {
  const auto start = [&](int flags) {
    const pid_t child = raw_fork(flags);
    if (child != 0) return child;
    body();
    ::_exit(127);
  };
  if (!where.user) {
    const pid_t child = start(0);
    if (child < 0) base::fail_errno("cannot start a process");
    return child;
  }
  // Only the children of a process that joins a pid namespace are in it, hence one in between.
  auto [answer, output] = make_pipe();
  const pid_t between = raw_fork(0);
  if (between < 0) base::fail_errno("cannot start a process");
  if (between == 0) {
    pid_t result = enter(where) ? start(CLONE_PARENT) : -1;
    if (result < 0) result = -errno;
    ::_exit(base::write_all(output.get(), &result, sizeof result) ? 0 : 1);
  }
  output.reset();
  pid_t child = -ECHILD;
  base::read_full(answer.get(), &child, sizeof child);
  reap(between);
  if (child < 0) fail_for("cannot enter a user namespace", -child);
  return child;
}

}  // namespace criu_bridge
