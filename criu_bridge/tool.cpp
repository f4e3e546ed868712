#include "criu_bridge/tool.hpp"

#include <dlfcn.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <csignal>
#include <cstdlib>
#include <string_view>

#include "base/error.hpp"
#include "criu_bridge/child.hpp"

namespace criu_bridge {
namespace {

bool is_preload(std::string_view entry) { return entry.starts_with("LD_PRELOAD="); }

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

void exec_shepherd(const std::string& tool, const std::string& dir, std::uint64_t checkpoint) {
  std::vector<std::string> words{tool, kShepherdCommand, dir, std::to_string(checkpoint)};
  if (const char* preload = std::getenv("LD_PRELOAD")) words.push_back(fmt::format("LD_PRELOAD={}", preload));
  const std::vector<std::string> environment = environment_for_tool();
  // exec forgets handlers, and a checkpoint signal must not kill the shepherd before it has read its
  // settings.
  const std::uint64_t all = ~std::uint64_t{0};
  std::uint64_t before = 0;
  ::syscall(SYS_rt_sigprocmask, SIG_SETMASK, &all, &before, sizeof all);
  ::syscall(SYS_execve, tool.c_str(), as_argv(words).data(), as_argv(environment).data());
  const int why = errno;
  ::syscall(SYS_rt_sigprocmask, SIG_SETMASK, &before, nullptr, sizeof all);
  base::fail("cannot run {}: {}", tool, base::errno_text(why));
}

}  // namespace criu_bridge
