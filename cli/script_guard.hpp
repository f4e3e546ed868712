// `run --batch`: keeps a script that knows nothing of checkpoints from going on after its job has stopped.
//
// Its next line would take the job's results for complete. So each launcher that the script starts gets a
// guard as its parent. When the launcher ends, the guard asks `run`, and exits only if that allows it.
// Otherwise `run` kills the script, which is then rerun in a later launch.
//
//   run ─► script ─► guard ─► srun or mpirun
#pragma once

#include <sys/types.h>

#include <csignal>
#include <string>
#include <vector>

namespace cli {

inline constexpr const char* kGuardCommand = "internal-guard";

// In `run`.

// The signal by which guards ask. Its value is the launcher's exit code.
int guards_signal();
// Before the script is started. Its orphans then become this process's children.
void offer_to_guard();
void let_script_go_on(const siginfo_t& question);
// Kills all of this process's family but `spared`, each before it could learn of a child's death.
void kill_script(const std::vector<pid_t>& spared);

// Below the script.

bool is_guard_wanted();
// Runs `program` with `words` as its argv, and ends as it does.
[[noreturn]] void guard(const std::string& program, std::vector<std::string> words);

}  // namespace cli
