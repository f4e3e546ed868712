// Runs in signal handlers: async-signal-safe.
#include "process/continuity/identity.hpp"

#include <sys/syscall.h>

#include <cerrno>
#include <charconv>
#include <string_view>

#include "platform/arch.hpp"
#include "process/continuity/neighbours.hpp"
#include "process/threads/former_threads.hpp"

namespace process {
namespace {

bool take_first_pid(std::string_view& text) {
  pid_t pid = 0;
  const char* end = std::from_chars(text.begin(), text.end(), pid).ptr;
  if (pid != rank_pids().first || (end != text.end() && *end != '/')) return false;
  text.remove_prefix(static_cast<std::size_t>(end - text.begin()));
  return true;
}

bool take_prefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

}  // namespace

pid_t to_kernel_pid(pid_t application) {
  if (application == rank_pids().first) return rank_pids().now;
  return application == -rank_pids().first && rank_pids().first > 1 ? -rank_pids().now
                                                                    : to_neighbours_pid(application);
}

pid_t to_kernel_thread_id(pid_t application) {
  const pid_t pid = to_kernel_pid(application);
  return pid != application ? pid : present_thread_id(application);
}

const char* translate_proc_path(const char* path, ProcPath& buffer) {
  if (rank_pids().first == rank_pids().now || path == nullptr) return path;
  std::string_view rest = path;
  if (!take_prefix(rest, "/proc/") || !(take_prefix(rest, "self") || take_first_pid(rest))) return path;
  const bool names_self = path[std::string_view("/proc/").size()] == 's';
  std::string_view in_task = rest;
  const bool names_main_thread = take_prefix(in_task, "/task/") && take_first_pid(in_task);
  constexpr std::size_t kLongestPrefix = 40;
  if ((names_self && !names_main_thread) || rest.size() >= buffer.size() - kLongestPrefix) return path;

  char* end = buffer.data();
  const auto append = [&end](std::string_view text) { end += text.copy(end, text.size()); };
  const auto append_pid = [&end] { end = std::to_chars(end, end + 10, rank_pids().now).ptr; };
  append("/proc/");
  append_pid();
  if (names_main_thread) {
    append("/task/");
    append_pid();
  }
  append(names_main_thread ? in_task : rest);
  *end = '\0';
  return buffer.data();
}

const char* translate_peers_proc_path(const char* path) {
  std::string_view rest = path;
  if (!take_prefix(rest, "/proc/")) return path;
  pid_t pid = 0;
  const char* end = std::from_chars(rest.begin(), rest.end(), pid).ptr;
  const bool is_hidden = pid > 0 && std::string_view(end) == "/stat" && arch::system_call(SYS_getppid) == 0 &&
                         arch::system_call(SYS_kill, pid, 0) == -ESRCH;
  return is_hidden ? "/proc/1/stat" : path;
}

}  // namespace process
