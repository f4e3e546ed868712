#include "process/mpi_half/exit_handlers.hpp"

#include <cxxabi.h>

#include <algorithm>
#include <atomic>
#include <optional>
#include <vector>

#include "process/threads/guarded.hpp"

namespace process {
namespace {

struct KeptHandlers : std::vector<ExitHandler> {};

struct HandlerMode {
  bool discarding = false;
  std::atomic<bool> keeping_back = false;
  std::atomic<bool> any_kept = false;
};
// Global for the interposers of __cxa_atexit and __cxa_finalize.
constinit HandlerMode handler_mode;

// A null library stands for all, as in __cxa_finalize.
std::optional<ExitHandler> take_newest(const void* library) {
  const Guarded<KeptHandlers> handlers;
  const auto found = std::find_if(
      handlers->rbegin(), handlers->rend(),
      [library](const ExitHandler& handler) { return library == nullptr || handler.library == library; });
  if (found == handlers->rend()) return std::nullopt;
  const ExitHandler handler = *found;
  handlers->erase(std::next(found).base());
  return handler;
}

}  // namespace

void keep_exit_handlers_back(bool keep) { handler_mode.keeping_back = keep; }

bool try_keep_back(const ExitHandler& handler) {
  if (!handler_mode.keeping_back || handler.library == nullptr) return false;
  handler_mode.any_kept = true;
  Guarded<KeptHandlers>()->push_back(handler);
  return true;
}

void run_kept_handlers(const void* library) {
  if (!handler_mode.any_kept) return;
  while (const std::optional<ExitHandler> handler = take_newest(library)) run_unless_discarded(*handler);
}

void run_unless_discarded(const ExitHandler& handler) {
  if (!handler_mode.discarding) handler.function(handler.argument);
}

void discard_handlers(void* library) {
  handler_mode.discarding = true;
  abi::__cxa_finalize(library);
  handler_mode.discarding = false;
}

}  // namespace process
