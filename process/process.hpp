// The split process, as the runtime uses it. docs/internals/process.md explains how it works.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "base/clock.hpp"
#include "base/range.hpp"
#include "process/threads/former_threads.hpp"
#include "process/threads/thread_state.hpp"

namespace process {

// First thing in the library's constructor. Cheap, and harmless in a process that never calls MPI.
void start();

// Brackets each PMPI_Init_thread, and sets `where` to InsideMpi meanwhile. The first one makes its thread the
// lead thread. Throws nothing.
class [[nodiscard]] MpiStartUp {
 public:
  enum Occasion { First, AfterRestart };

  explicit MpiStartUp(Occasion occasion);
  MpiStartUp(const MpiStartUp&) = delete;
  MpiStartUp& operator=(const MpiStartUp&) = delete;
  ~MpiStartUp();

 private:
  Occasion occasion_;
  ScopedWhere inside_{Where::InsideMpi};
};

// `handler` gets these signals from now on, whatever MPI or the application install later. A handler of the
// application's runs after it. May be called again, with other signals, after a restart.
void claim_signals(std::span<const int> signals, void (*handler)(int signal));

// From any thread; does not block. The lead thread runs `task` once, at its next safe point or, if it
// computes or sleeps, from a signal at a safe instruction. The task runs on a stack of ours, with signals
// blocked and `where` InsideMpi, and must not throw.
void summon(void (*task)());
// Withdraws a task that has not begun. Returns false if there was none to withdraw.
bool cancel_summons();

// From the task. Returns false if some thread was not parked in time; why_not_parked() then says which and
// why, and all are running again. Throws base::Error.
bool park_application_threads(base::Deadline deadline);
std::string why_not_parked();
// Does nothing if none is parked. The end of the task implies it.
void release_application_threads();

struct Plan {
  // The application's shared mappings. The snapshot holds their addresses with PROT_NONE, to be mapped over
  // after a restart. Every other shared mapping goes away, but for read-only ones that libc made.
  std::vector<base::Range> reserved;
};

struct Snapshot {
  bool restored = false;     // this is the restored process
  pid_t pid = -1;            // in the live rank: the snapshot, by its kernel pid
  pid_t forking_thread = 0;  // the id that the lead thread had at the fork
};

// From the task, with the application's threads parked. It parks MPI's too, calls `before_fork`, and forks.
// Throws base::Error.
Snapshot fork_snapshot(const Plan& plan, const std::function<void()>& before_fork);
// Kills and reaps a snapshot. From any thread.
void end_snapshot(pid_t pid);

// Whether the host and the cgroup have room for a second copy of `ranks_on_host` ranks like this one. Reads
// a few small files: call it before the pause where possible.
bool copy_on_write_fits(int ranks_on_host);

// The environment becomes the new launcher's (NAME=value each), plus what the application changed itself.
void adopt_environment(std::span<const std::string> launcher);
// Puts MPI's libraries back as they were before main. Throws base::Error.
void reset_mpi_half();
// Makes the application's threads again. They stay parked until they are released. Throws base::Error.
std::vector<NewThreadId> revive_threads(const Snapshot& snapshot);

// The whole pages within the range are left out of images, as far as excluded_memory.hpp allows. Both return
// false for a range that wraps around.
bool exclude_memory(void* start, std::size_t size);
bool include_memory(void* start, std::size_t size);

// Whether the executable, or a library loaded so far that is not MPI's or ours, imports `symbol`.
bool application_imports(const char* symbol);

// Whether `address` lies in the code or data of a library of the MPI half. Takes the loader's lock.
bool belongs_to_mpi_half(const void* address);

}  // namespace process
