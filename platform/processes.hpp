// What /proc says about this process and its relatives.
#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/paths.hpp"
#include "base/words.hpp"
#include "platform/procfs.hpp"

namespace platform {

// The entries whose names are numbers, in rising order; none if the directory cannot be read.
std::vector<int> numbers_in(const std::string& directory);

// In rising order. Throws base::Error.
std::vector<int> open_descriptors();

// All zero for a process that has gone.
struct ProcessState {
  bool is_zombie = false;
  bool is_busy = false;     // it runs, is about to, or waits for a disk
  bool is_stopped = false;  // by a signal or a tracer
  pid_t parent = 0;         // 0 if there is none to be seen
  int threads = 0;
  std::uint64_t start_time = 0;   // in ticks since boot
  std::uint64_t stack_start = 0;  // which a fork keeps
  int exit_signal = 0;

  // A process whose first thread has ended looks like a zombie.
  bool has_ended() const { return threads == 0 || (is_zombie && threads == 1); }
};

// These three are async-signal-safe.
ProcessState state_of(pid_t pid);
inline pid_t parent_process(pid_t pid) { return state_of(pid).parent; }
bool descends_from(pid_t pid, pid_t ancestor);

// `thread` is its directory, such as /proc/thread-self.
std::vector<pid_t> children_of_thread(const std::string& thread);
std::vector<pid_t> children_of(pid_t pid);
// `pid` and all below it.
std::vector<pid_t> family_of(pid_t pid);

// The files that the batch script, the launcher and this process print to.
std::set<base::FileId> printed_files();

// The children of this process that wait() can see, dead or alive.
std::vector<pid_t> child_processes();

// What `ps` shows. Empty if it has gone.
std::string process_name(pid_t pid);
// The name of its executable, which for a script is the interpreter. For another user's process, as above.
std::string program_name(pid_t pid);

}  // namespace platform
