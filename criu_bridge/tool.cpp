#include "criu_bridge/tool.hpp"

#include <dlfcn.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <csignal>
#include <cstdlib>
#include <string_view>

#include "backend/family/families.hpp"
#include "base/error.hpp"
#include "base/log.hpp"
#include "base/paths.hpp"
#include "base/variables.hpp"
#include "criu_bridge/child.hpp"
#include "platform/procfs.hpp"

namespace criu_bridge {
namespace {

bool is_preload(std::string_view entry) { return entry.starts_with("LD_PRELOAD="); }

constexpr const char* kWordVariable = "CKPTPMPI_AFRESH";
constexpr std::size_t kFixedWords = 4;

// exec forgets handlers, and a checkpoint signal must not kill the process before it has read its settings.
std::uint64_t block_signals(std::uint64_t mask = ~std::uint64_t{0}) {
  std::uint64_t before = 0;
  ::syscall(SYS_rt_sigprocmask, SIG_SETMASK, &mask, &before, sizeof mask);
  return before;
}

}  // namespace

std::string find_tool() {
  Dl_info library{};
  std::array<char, PATH_MAX> resolved{};
  if (::dladdr(reinterpret_cast<void*>(&is_preload), &library) == 0 ||
      ::realpath(library.dli_fname, resolved.data()) == nullptr) {
    base::fail("cannot tell where libckptpmpi.so was loaded from");
  }
  // The library's directory is lib/, lib64/ or lib/<architecture>/.
  std::string_view prefix = resolved.data();
  prefix = prefix.substr(0, prefix.rfind('/'));
  for (int level = 0; level < 2 && !prefix.empty(); ++level) {
    prefix = prefix.substr(0, prefix.rfind('/'));
    std::string tool = fmt::format("{}/bin/ckptpmpi", prefix);
    if (::access(tool.c_str(), X_OK) == 0) return tool;
  }
  base::fail("there is no bin/ckptpmpi beside the directory of {}. Install or move the two together",
             resolved.data());
}

std::vector<std::string> environment_for_tool() {
  std::vector<std::string> kept;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    if (!is_preload(*entry)) kept.emplace_back(*entry);
  }
  return kept;
}

void exec_shepherd(const std::string& tool, const ShepherdRequest& request) {
  const char* preload = std::getenv("LD_PRELOAD");
  const std::uint64_t before = block_signals();
  std::vector<std::string> words{tool,
                                 kShepherdCommand,
                                 request.dir,
                                 std::to_string(request.checkpoint),
                                 preload != nullptr ? fmt::format("LD_PRELOAD={}", preload) : "",
                                 std::to_string(before)};
  words.insert(words.end(), request.command.begin(), request.command.end());
  ::syscall(SYS_execve, tool.c_str(), as_argv(words).data(), as_argv(environment_for_tool()).data());
  const int why = errno;
  block_signals(before);
  base::fail("cannot run {}: {}", tool, base::errno_text(why));
}

ShepherdRequest read_shepherd_request(std::span<const std::string> words) {
  if (words.size() < kFixedWords) {
    base::fail(
        "libckptpmpi.so and the command beside it are of different releases. Install the two together");
  }
  return {words[0],
          std::strtoull(words[1].c_str(), nullptr, 10),
          {words.begin() + kFixedWords, words.end()},
          words[2],
          std::strtoull(words[3].c_str(), nullptr, 10)};
}

void exec_afresh(const ShepherdRequest& request, bool is_same_step) {
  std::vector<std::string> environment = environment_for_tool();
  if (!request.preload.empty()) environment.push_back(request.preload);
  environment.push_back(fmt::format("{}={:d}{}", kWordVariable, is_same_step, request.blocked_signals));
  block_signals();
  ::execve(request.command.front().c_str(), as_argv(request.command).data() + 1, as_argv(environment).data());
  base::fail_errno("cannot run {}", request.command.front());
}

bool is_launchers_name(std::string_view path) {
  const std::string name = base::name_of(path);
  const std::string stem = name.substr(0, name.find('.'));
  return stem == "mpirun" || stem == "mpiexec" || stem == "srun" ||
         family::lists(&family::Facts::launchers, stem);
}

void leave_launcher() noexcept {
  if (std::getenv(kSupplied) == nullptr) return;
  try {
    const std::string program = base::link_target("/proc/self/exe");
    if (!is_launchers_name(program)) return;
    std::vector<std::string> words{find_tool(), kLauncherCommand, program};
    const std::string line = platform::read_kernel_file("/proc/self/cmdline");
    for (std::size_t at = 0; at < line.size(); at += words.back().size() + 1) words.emplace_back(&line[at]);
    ::syscall(SYS_execve, words[0].c_str(), as_argv(words).data(), environ);
    base::fail_errno("cannot run {}", words[0]);
  } catch (const std::exception& error) {
    base::error("{}", error.what());
    ::_exit(EXIT_FAILURE);
  }
}

std::optional<SentAfresh> take_shepherds_word() {
  const char* word = std::getenv(kWordVariable);
  if (word == nullptr || *word == '\0') return std::nullopt;
  const SentAfresh sent{*word == '1', std::strtoull(word + 1, nullptr, 10)};
  base::remove_variable(kWordVariable);
  return sent;
}

}  // namespace criu_bridge
