// The processes around a rank, as far as /proc shows them: its launcher, and the script that ran that.
//
// Nothing here throws. A process that has gone, or is another user's, reads as empty.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace streams {

struct Relative {
  pid_t pid = 0;

  static Relative self();

  std::string file(std::string_view name) const;  // its path in /proc
  std::string name() const;
  std::vector<std::string> arguments() const;  // the first is the program
  std::string life() const;                    // tells it from every other process, on any host
  bool is_shell() const;
  std::vector<Relative> ancestors() const;  // nearest first
  std::vector<Relative> children() const;
  std::vector<int> descriptors() const;  // in rising order
  std::string opened_as(int fd) const;   // a path, or a name such as pipe:[12]
};

bool is_launcher(const Relative& process);  // an MPI's own

// The mpirun or srun that started this process, if it runs on this host.
std::optional<Relative> find_launcher();

// The script that a batch system started, among this process and its ancestors.
std::optional<Relative> find_batch_script(const Relative& below);

// One execution of a job script.
struct ScriptRun {
  std::string script{};   // the same each time that the script runs; empty if it cannot be seen
  std::string run{};      // differs each time; empty if it cannot be seen
  bool is_typed = false;  // there is no script: somebody typed the command
};

ScriptRun find_script_run();

}  // namespace streams
