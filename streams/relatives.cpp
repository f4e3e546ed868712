#include "streams/relatives.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <initializer_list>

#include "backend/family/families.hpp"
#include "base/error.hpp"
#include "base/host.hpp"
#include "base/launcher.hpp"
#include "base/paths.hpp"
#include "base/values.hpp"
#include "platform/processes.hpp"
#include "platform/procfs.hpp"

namespace streams {
namespace {

bool is_one_of(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

int whole_number(std::string_view text) {
  int number = -1;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

// The sockets that listen on a TCP port, under the names that /proc gives to descriptors.
std::vector<std::string> listeners_on(int port) {
  constexpr std::size_t kAddress = 1;
  constexpr std::size_t kState = 3;
  constexpr std::size_t kInode = 9;
  const std::string table =
      platform::read_kernel_file("/proc/net/tcp") + platform::read_kernel_file("/proc/net/tcp6");
  std::vector<std::string> sockets;
  for (const std::string_view line : base::split_list(table, "\n")) {
    const auto words = base::split_list(line, " ");
    if (words.size() > kInode && words[kAddress].ends_with(fmt::format(":{:04X}", port)) &&
        words[kState] == "0A") {
      sockets.push_back(fmt::format("socket:[{}]", words[kInode]));
    }
  }
  return sockets;
}

// srun is no ancestor of its tasks, but it tells them the port on which it listens.
std::optional<Relative> find_srun() {
  const int port = whole_number(base::variable("SLURM_SRUN_COMM_PORT"));
  const std::vector<std::string> sockets = port > 0 ? listeners_on(port) : std::vector<std::string>();
  if (sockets.empty()) return std::nullopt;
  for (const int pid : platform::numbers_in("/proc")) {
    const Relative process{pid};
    const auto listens = [&](int fd) { return std::ranges::count(sockets, process.opened_as(fd)) != 0; };
    if (process.name() == "srun" && std::ranges::any_of(process.descriptors(), listens)) return process;
  }
  return std::nullopt;
}

// These run one command and wait for it.
bool only_waits(const Relative& process) {
  return is_one_of(process.name(),
                   {"ckptpmpi", "timeout", "time", "sudo", "setsid", "flock", "strace", "perf"});
}

bool is_typed_into(const Relative& process) {
  const std::vector<std::string> words = process.arguments();
  const std::string input = process.opened_as(STDIN_FILENO);
  return process.is_shell() && (input.starts_with("/dev/pts/") || input.starts_with("/dev/tty")) &&
         std::none_of(words.begin() + (words.empty() ? 0 : 1), words.end(),
                      [](const std::string& word) { return !word.starts_with('-'); });
}

}  // namespace

Relative Relative::self() { return {static_cast<pid_t>(::syscall(SYS_getpid))}; }

std::string Relative::file(std::string_view name) const { return fmt::format("/proc/{}/{}", pid, name); }

std::string Relative::name() const { return platform::process_name(pid); }

std::vector<std::string> Relative::arguments() const {
  const std::string text = platform::read_kernel_file(file("cmdline"));
  const auto words = base::split_list(text, std::string_view("\0", 1));
  return {words.begin(), words.end()};
}

std::string Relative::life() const {
  return fmt::format("{} {} {}", base::host_name(), pid, platform::state_of(pid).start_time);
}

// A script that is run by its own name has that name, so the program must be asked.
bool Relative::is_shell() const {
  const std::string program = base::link_target(file("exe"));
  return is_one_of(std::string_view(program).substr(program.rfind('/') + 1),
                   {"sh", "bash", "dash", "zsh", "ksh", "ksh93", "mksh", "csh", "tcsh", "fish"});
}

std::vector<Relative> Relative::ancestors() const {
  std::vector<Relative> found;
  for (Relative next = *this; (next.pid = platform::parent_process(next.pid)) > 0;) found.push_back(next);
  return found;
}

std::vector<Relative> Relative::children() const {
  std::vector<Relative> found;
  for (const pid_t child : platform::children_of_thread(file(fmt::format("task/{}", pid))))
    found.push_back({child});
  return found;
}

std::vector<int> Relative::descriptors() const { return platform::numbers_in(file("fd")); }

std::string Relative::opened_as(int fd) const { return base::link_target(file(fmt::format("fd/{}", fd))); }

bool is_launcher(const Relative& process) {
  const std::string name = process.name();
  const std::string stem = name.substr(0, name.find('.'));
  return is_one_of(stem, {"mpirun", "mpiexec"}) || family::lists(&family::Facts::launchers, stem);
}

std::optional<Relative> find_launcher() {
  for (const Relative& ancestor : Relative::self().ancestors()) {
    if (is_launcher(ancestor)) return ancestor;
    // The daemons of an mpirun on another host, which srun may have started.
    if (family::lists(&family::Facts::remote_daemons, ancestor.name())) return std::nullopt;
  }
  return find_srun();
}

std::optional<Relative> find_batch_script(const Relative& below) {
  Relative child = below;
  for (const Relative& ancestor : below.ancestors()) {
    if (is_one_of(ancestor.name(), {"slurmstepd", "pbs_mom", "res", "sbatchd", "sge_shepherd"})) return child;
    child = ancestor;
  }
  return std::nullopt;
}

ScriptRun find_script_run() {
  const std::optional<Relative> top = base::launch_place().has_launcher ? find_launcher() : Relative::self();
  std::vector<Relative> above = top ? top->ancestors() : std::vector<Relative>();
  std::erase_if(above, only_waits);
  if (above.empty()) {
    const std::string_view job = base::variable("SLURM_JOB_ID");
    if (job.empty()) return {};
    return {"slurm_script", fmt::format("slurm {} {}", job, base::variable("SLURM_RESTART_COUNT"))};
  }
  // A subshell has the arguments of the script that it is part of.
  const std::vector<std::string> words = above.front().arguments();
  const auto differs = [&](const Relative& process) { return process.arguments() != words; };
  const Relative& script = *std::prev(std::find_if(above.begin() + 1, above.end(), differs));
  ScriptRun found{.run = script.life(), .is_typed = is_typed_into(script)};
  for (const std::string& word : words) {
    // Slurm runs a copy, whose directory is named after the job.
    found.script += word.ends_with("/slurm_script") ? "slurm_script " : word + ' ';
  }
  return found;
}

}  // namespace streams
