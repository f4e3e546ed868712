#include "criu_bridge/driver/restore.hpp"

#include <poll.h>
#include <sys/prctl.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <climits>
#include <csignal>
#include <future>

#include <map>
#include <mutex>
#include "base/log.hpp"
#include "base/patience.hpp"
#include "base/scope_exit.hpp"
#include "base/suspension.hpp"
#include "criu_bridge/child.hpp"
#include "criu_bridge/driver/criu_run.hpp"
#include "criu_bridge/driver/tree.hpp"
#include "platform/processes.hpp"
#include "platform/system_calls.hpp"

namespace criu_bridge {
namespace {

constexpr int kMillisecondsPerLook = 250;
constexpr int kLooksAtCorpse = 4;
constexpr int kMostAttempts = 8;

// The kernel hands pids out in a cycle, so the one that it has just used is the last that it will use again.
//
// In a pid namespace the first process gets this one's number if it can. Then no two ranks of a host have the
// same, whatever their jobs and containers. MPI libraries name shared memory by it, and read each other's
// memory by it.
pid_t free_pid(const Namespaces& where, bool is_first) {
  const pid_t wanted = where.pid && is_first ? ::getpid() : 0;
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

struct Pages {
  const PageSource* source;
  PagePlan plan;
};
using PagesByName = std::map<std::string, Pages>;

class Server {
 public:
  Server(const Images& images, const PagesByName& pages) : images_(images), pages_(pages) {}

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
    const bool exists = image != images_.end() || pages_.contains(*name);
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
        const Pages& pages = pages_.at(name);
        const std::lock_guard one_at_a_time(reading_);
        for (const PageRange& range : pages.plan.through_criu)
          pages.source->read(range.offset, range.size, write);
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
  const PagesByName& pages_;
  std::mutex reading_;
  std::atomic<bool> has_moved_ = false;
  pid_t orphan_ = 0;
  std::vector<pid_t> known_children_;
  std::vector<std::future<void>> feeders_;  // outlives process_: a feeder ends when its reader has
  std::unique_ptr<OwnedChild> process_;
  base::ScopedFd process_end_;
};

PagesByName plan_pages(std::vector<ToRestore>& processes) {
  std::set<std::size_t> sharing;
  for (std::size_t index = 1; index < processes.size(); ++index) {
    const ToRestore& child = processes[index];
    if (!child.status && may_share_pages(processes[child.parent].images, child.images))
      sharing.insert({index, child.parent});
  }
  PagesByName pages;
  for (std::size_t index = 0; index < processes.size(); ++index) {
    ToRestore& process = processes[index];
    if (process.status) continue;
    const std::uint64_t size = process.pages.size;
    pages[pages_of_branch(index)] = {&process.pages, sharing.contains(index)
                                                         ? all_through_criu(process.images, size)
                                                         : divide_pages(process.images, size)};
  }
  return pages;
}

std::vector<Branch> with_free_pids(const std::vector<ToRestore>& processes, const Namespaces& where,
                                   std::set<pid_t> avoid) {
  std::vector<Branch> tree;
  while (tree.size() < processes.size()) {
    const pid_t pid = free_pid(where, tree.empty() && !avoid.contains(::getpid()));
    if (avoid.insert(pid).second) tree.push_back({pid});
  }
  for (std::size_t index = 0; index < tree.size(); ++index) {
    const ToRestore& process = processes[index];
    tree[index] = {tree[index].pid,
                   index == 0 ? 0 : tree[process.parent].pid,
                   tree[process.group_leader].pid,
                   tree[process.session_leader].pid,
                   process.status ? nullptr : &process.images,
                   process.status.value_or(0)};
  }
  return tree;
}

// By the pids that they have in their own namespace.
std::map<pid_t, pid_t> descendants_seen_from_here(pid_t first) {
  std::map<pid_t, pid_t> found;
  for (const pid_t pid : platform::family_of(first)) {
    const std::string status = platform::read_kernel_file(fmt::format("/proc/{}/status", pid));
    const std::size_t line = status.find("\nNSpid:");
    const std::size_t last = status.rfind('\t', status.find('\n', line + 1));
    found[line == std::string::npos ? pid : static_cast<pid_t>(base::to_number(&status[last + 1]))] = pid;
  }
  return found;
}

}  // namespace

std::unique_ptr<OwnedChild> Restorer::restore(Images images, const PageSource& pages) {
  std::vector<ToRestore> one(1);
  one.front().images = std::move(images);
  one.front().pages = pages;
  return restore(std::move(one), {}).first;
}

RestoredTree Restorer::restore(std::vector<ToRestore> processes, std::set<pid_t> avoid) {
  for (ToRestore& process : processes) {
    // The end of an orphan's first parent must not kill it. Its lifeline ties it to this process all the
    // same.
    const bool is_orphan = &process == processes.data() && restores_an_orphan(criu_);
    if (!process.status) adopt_surroundings(process.images, is_orphan ? 0 : SIGKILL);
  }
  const PagesByName pages = plan_pages(processes);
  if (criu_.privilege == Privilege::UserNamespace && !namespaces_.user)
    namespaces_ = namespaces_for_restore(launch_);
  RestoredTree restored;
  std::vector<Branch> tree;
  for (int attempt = 1; !restored.first; ++attempt) {
    try {
      tree = with_free_pids(processes, namespaces_, avoid);
      restored.first = Server(join_images(tree), pages).run(criu_, namespaces_, launch_, tree.front().pid);
    } catch (const base::Error& error) {
      if (!base::blames_suspension(error.what()) || attempt == kMostAttempts) throw;
      base::debug("restoring again after a suspension: {}", error.what());
    }
  }
  const std::map<pid_t, pid_t> outside = descendants_seen_from_here(restored.first->pid());
  for (std::size_t index = 0; index < tree.size(); ++index) {
    const auto found = outside.find(tree[index].pid);
    if (found == outside.end())
      base::fail("a process was killed as it was restored, perhaps for lack of memory");
    restored.pids.push_back({found->first, found->second});
    if (processes[index].status) continue;
    ::kill(found->second, SIGCONT);  // its snapshot may have been dumped while it was stopped
    const Pages& own = pages.at(pages_of_branch(index));
    write_directly(found->second, own.plan.direct, *own.source);
  }
  return restored;
}

}  // namespace criu_bridge
