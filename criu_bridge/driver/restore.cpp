#include "criu_bridge/driver/restore.hpp"

#include <poll.h>
#include <sys/prctl.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <climits>
#include <csignal>
#include <future>

#include "base/log.hpp"
#include "base/patience.hpp"
#include "base/scope_exit.hpp"
#include "base/suspension.hpp"
#include "criu_bridge/child.hpp"
#include "criu_bridge/driver/criu_run.hpp"
#include "platform/processes.hpp"
#include "platform/system_calls.hpp"

namespace criu_bridge {
namespace {

constexpr int kMillisecondsPerLook = 250;
constexpr int kLooksAtCorpse = 4;
constexpr int kMostAttempts = 8;

// The kernel hands pids out in a cycle, so the one that it has just used is the last that it will use again.
//
// In a pid namespace the process gets this one's number if it can. Then no two ranks of a host have the same,
// whatever their jobs and containers. MPI libraries name shared memory by it, and read each other's memory
// by it.
pid_t free_pid(const Namespaces& where) {
  const pid_t wanted = where.pid ? ::getpid() : 0;
  std::array<base::ScopedFd, 2> pipe = make_pipe();
  const pid_t child = spawn_in(where, [&] {
    const bool is_free = wanted != 0 && ::kill(wanted, 0) != 0 && errno == ESRCH;
    const pid_t found = is_free ? wanted : static_cast<pid_t>(::syscall(SYS_getpid));
    base::write_all(pipe[1].get(), &found, sizeof found);
  });
  pipe[1].reset();
  reap(child);
  pid_t pid = 0;
  if (base::read_full(pipe[0].get(), &pid, sizeof pid) != sizeof pid) base::fail("cannot find a free pid");
  return pid;
}

// CRIU traces the process that it restores, and under Yama it needs CAP_SYS_PTRACE for any but a descendant.
// With a capability of its own it lacks that. It then restores the process as its child, which this one
// adopts when CRIU ends. All others restore it as their sibling: no orphan can leave a pid namespace.
bool restores_an_orphan(const Criu& criu) { return criu.privilege == Privilege::Capability; }

std::vector<pid_t> children() { return platform::children_of_thread("/proc/thread-self"); }

// CRIU has closed its end; its log says why, if that is a failure.
struct PipeClosed {};

class Server {
 public:
  Server(const Images& images, const PageSource& pages, const std::vector<PageRange>& ranges)
      : images_(images), pages_(pages), ranges_(ranges) {}

  // `pid` is the one in the images.
  std::unique_ptr<OwnedChild> run(const Criu& criu, const Namespaces& where, const std::string& place,
                                  pid_t pid) {
    std::vector<std::string> options{"--restore-detached"};
    if (restores_an_orphan(criu)) {
      orphan_ = pid;
      if (::prctl(PR_SET_CHILD_SUBREAPER, 1) != 0) base::fail_errno("cannot adopt the restored process");
    } else {
      options.emplace_back("--restore-sibling");
    }
    const base::ScopeExit adopt_no_more([] { ::prctl(PR_SET_CHILD_SUBREAPER, 0); });
    known_children_ = children();
    CriuRun run(criu, where, place, CriuRun::Action::Restore, options);
    known_children_.push_back(run.pid());
    try {
      serve(run);
      run.finish();
      notice_process();
    } catch (const base::Error&) {
      run.kill();
      notice_process();
      process_.reset();
      await_feeders();  // a damaged image is the cause, and CRIU's complaint only the effect
      throw;
    }
    await_feeders();
    if (!process_) base::fail("{} restored no process", criu.path);
    return std::move(process_);
  }

 private:
  void serve(CriuRun& run) {
    base::Patience patience(kLongestStall);
    int looks_at_corpse = 0;
    while (true) {
      std::array<pollfd, 2> events{{{run.requests(), POLLIN, 0}, {run.end(), POLLIN, 0}}};
      const int ready = ::poll(events.data(), events.size(), kMillisecondsPerLook);
      if (ready > 0 || has_moved_.exchange(false)) patience.renew();
      if (patience.has_run_out()) base::fail("CRIU's restore has stalled");
      notice_process();
      if (events[1].revents != 0) return;
      if (events[0].revents != 0) answer_request(run);
      // A CRIU that is not the parent may not hear of a kill. If the failure is its own, it soon says so.
      pollfd died{process_end_.get(), POLLIN, 0};
      if (ready == 0 && ::poll(&died, 1, 0) > 0 && ++looks_at_corpse == kLooksAtCorpse) {
        base::fail("the process was killed while CRIU restored it, perhaps for lack of memory");
      }
    }
  }

  // The process asks for images as soon as it exists. Until then a closed socket would end it; from then on
  // only its lifeline would.
  void notice_process() {
    if (process_) return;
    const pid_t found = orphan_ != 0 ? own_descendant(orphan_) : new_child();
    if (found == 0) return;
    process_ = std::make_unique<OwnedChild>(found);
    process_end_.reset(static_cast<int>(::syscall(SYS_pidfd_open, found, 0)));  // none if CRIU has reaped it
  }

  static pid_t own_descendant(pid_t pid) { return platform::descends_from(pid, ::getpid()) ? pid : 0; }

  pid_t new_child() const {
    for (const pid_t child : children()) {
      if (std::ranges::find(known_children_, child) == known_children_.end()) return child;
    }
    return 0;
  }

  void answer_request(CriuRun& run) {
    const std::optional<std::string> name = run.next_request();
    if (!name) return;
    const auto image = images_.find(*name);
    const bool exists = image != images_.end() || is_pages(*name);
    run.answer(exists);
    base::ScopedFd pipe = exists ? run.take_pipe() : base::ScopedFd();
    if (!pipe) return;
    if (image != images_.end() && image->second.size() <= PIPE_BUF) {
      base::write_all(pipe.get(), image->second.data(), image->second.size());
      return;
    }
    // CRIU may open another image before it has read this one to the end.
    feeders_.push_back(std::async(std::launch::async, &Server::feed, this, *name, std::move(pipe)));
  }

  void feed(const std::string& name, base::ScopedFd pipe) {
    const auto write = [&](std::span<const std::byte> bytes) {
      if (!base::write_all(pipe.get(), bytes.data(), bytes.size())) throw PipeClosed();
      has_moved_ = true;
    };
    try {
      if (is_pages(name)) {
        widen_pipe(pipe.get());
        for (const PageRange& range : ranges_) pages_.read(range.offset, range.size, write);
      } else {
        write(std::as_bytes(std::span(images_.at(name))));
      }
    } catch (const PipeClosed&) {
      return;
    }
  }

  void await_feeders() {
    for (std::future<void>& feeder : feeders_) feeder.get();
  }

  const Images& images_;
  const PageSource& pages_;
  const std::vector<PageRange>& ranges_;
  std::atomic<bool> has_moved_ = false;
  pid_t orphan_ = 0;
  std::vector<pid_t> known_children_;
  std::vector<std::future<void>> feeders_;  // outlives process_: a feeder ends when its reader has
  std::unique_ptr<OwnedChild> process_;
  base::ScopedFd process_end_;
};

}  // namespace

std::unique_ptr<OwnedChild> Restorer::restore(Images images, const PageSource& pages) {
  // The end of an orphan's first parent must not kill it. Its lifeline ties it to this process all the same.
  adopt_surroundings(images, restores_an_orphan(criu_) ? 0 : SIGKILL);
  const PagePlan plan = divide_pages(images, pages.size);
  if (criu_.privilege == Privilege::UserNamespace && !namespaces_.user)
    namespaces_ = namespaces_for_restore(launch_);
  std::unique_ptr<OwnedChild> process;
  for (int attempt = 1; !process; ++attempt) {
    try {
      const pid_t pid = free_pid(namespaces_);
      change_pid(images, pid);
      process = Server(images, pages, plan.through_criu).run(criu_, namespaces_, launch_, pid);
    } catch (const base::Error& error) {
      if (!base::blames_suspension(error.what()) || attempt == kMostAttempts) throw;
      base::debug("restoring again after a suspension: {}", error.what());
    }
  }
  ::kill(process->pid(), SIGCONT);  // its snapshot may have been dumped while it was stopped
  write_directly(process->pid(), plan.direct, pages);
  return process;
}

}  // namespace criu_bridge
