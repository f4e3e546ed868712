// <ckptpmpi/ckptpmpi.h>
#include <ckptpmpi/ckptpmpi.h>

#include "base/export.hpp"
#include "binding/binding.hpp"
#include "files/files.hpp"
#include "process/continuity/identity.hpp"
#include "process/process.hpp"
#include "process/snapshot/excluded_memory.hpp"
#include "runtime/head/requests.hpp"
#include "runtime/hooks.hpp"
#include "runtime/rank.hpp"

namespace runtime {
namespace {

using process::Where;

// Being behind for a moment is normal: another thread, or a nonblocking collective, is about to catch up.
constexpr base::Seconds kLongestBehind{1};
// A caller that spun would take the processor from the image writer.
constexpr std::chrono::microseconds kPollInterval{200};
constexpr const char* kInSection = "in a no-checkpoint section";

constinit thread_local int section_depth __attribute__((tls_model("initial-exec"))) = 0;

// Runs the body of an entry point: unparkable, and with no exception getting out.
template <class Body>
int as_library(Body body) noexcept {
  const process::ScopedWhere inside(Where::InsideMpi);
  try {
    return body();
  } catch (const std::exception& error) {
    base::log_line(base::LogLevel::Error, error.what());
    return CKPT_ERR_FAILED;
  }
}

// From as_library(), for a caller that was in the application.
bool wait_until(const std::function<bool()>& done, base::Seconds nap = {}) {
  const process::ScopedWhere application(Where::Application);
  return binding::layer().wait_until(done, nap);
}

bool is_member(const Rank& rank) { return rank.is_below_head() && rank.pid != process::kernel_pid(); }

int checkpoint(Where caller) {
  const Rank& rank = this_rank();
  if (!rank.checkpointing()) return CKPT_ERR_DISABLED;
  if (caller != Where::Application || section_depth > 0) return CKPT_ERR_STATE;
  if (is_member(rank))
    return files::is_followed() ? static_cast<int>(ask_head(Request::Checkpoint)) : CKPT_ERR_DISABLED;
  if (!rank.plane) return CKPT_ERR_STATE;
  const std::uint64_t restarts = rank.restarts;
  const control::Plane::Ticket ticket = rank.plane->request(false);
  base::Clock::time_point last_in_step = base::Clock::now();
  std::optional<int> result;
  wait_until(
      [&] {
        if (rank.restarts != restarts) {
          result = CKPT_RESTARTED;
        } else if (const auto outcome = rank.plane->outcome(ticket)) {
          result = outcome->durable ? CKPT_CONTINUED : CKPT_ERR_FAILED;
        } else if (!binding::layer().gate().behind()) {
          last_in_step = base::Clock::now();
        } else if (base::Clock::now() - last_in_step > kLongestBehind) {
          result = CKPT_ERR_BEHIND;
        }
        return result.has_value();
      },
      kPollInterval);
  return result.value_or(CKPT_ERR_STATE);
}

int begin_section(Where caller) {
  Rank& rank = this_rank();
  if (rank.hooks.are_running() || (rank.checkpointing() && !rank.plane && !is_member(rank)))
    return CKPT_ERR_STATE;
  if (section_depth == 0 && is_member(rank)) {
    ++rank.sections;
  } else if (section_depth == 0 && rank.plane) {
    const auto held = [] { return binding::layer().gate().try_hold(kInSection); };
    if (!held() && (caller != Where::Application || !wait_until(held)))
      binding::layer().gate().hold(kInSection);
  }
  ++section_depth;
  return 0;
}

int end_section() {
  if (section_depth == 0) return CKPT_ERR_STATE;
  if (--section_depth > 0) return 0;
  if (Rank& rank = this_rank(); rank.sections > 0) {
    --rank.sections;
  } else if (rank.plane) {
    binding::layer().gate().unhold();
  }
  return 0;
}

}  // namespace
}  // namespace runtime

using runtime::as_library;

CKPT_EXPORT int ckpt_checkpoint(void) {
  return as_library([caller = process::where] { return runtime::checkpoint(caller); });
}

CKPT_EXPORT int ckpt_section_begin(void) {
  return as_library([caller = process::where] { return runtime::begin_section(caller); });
}

CKPT_EXPORT int ckpt_section_end(void) { return as_library(runtime::end_section); }

CKPT_EXPORT int ckpt_add_hook(ckpt_event event, ckpt_hook hook, void* argument) {
  if (hook == nullptr || static_cast<unsigned>(event) > CKPT_AFTER_RESTART) return CKPT_ERR_ARGUMENT;
  return as_library([&] {
    runtime::this_rank().hooks.add({event, hook, argument});
    return 0;
  });
}

CKPT_EXPORT int ckpt_remove_hook(ckpt_event event, ckpt_hook hook, void* argument) {
  return as_library([&] {
    return runtime::this_rank().hooks.remove({event, hook, argument}) ? 0 : CKPT_ERR_ARGUMENT;
  });
}

CKPT_EXPORT int ckpt_exclude_memory(void* start, size_t size) {
  if (start == nullptr && size > 0) return CKPT_ERR_ARGUMENT;
  return as_library([&] { return process::exclude_memory(start, size) ? 0 : CKPT_ERR_ARGUMENT; });
}

CKPT_EXPORT int ckpt_include_memory(void* start, size_t size) {
  if (start == nullptr && size > 0) return CKPT_ERR_ARGUMENT;
  return as_library([&] { return process::include_memory(start, size) ? 0 : CKPT_ERR_ARGUMENT; });
}

CKPT_EXPORT const char* ckpt_strerror(int result) {
  switch (result) {
    case CKPT_CONTINUED:
      return "success";
    case CKPT_RESTARTED:
      return "this process was restored from the checkpoint";
    case CKPT_ERR_DISABLED:
      return "checkpointing is off, because CKPT_DIR is not set";
    case CKPT_ERR_STATE:
      return "the call is not allowed here: MPI is not running, or a section, hook or MPI callback is in the "
             "way";
    case CKPT_ERR_FAILED:
      return "the checkpoint was given up; the job's log says why";
    case CKPT_ERR_BEHIND:
      return "a peer is past a collective that this rank has yet to call; the checkpoint follows once it has";
    case CKPT_ERR_ARGUMENT:
      return "an argument is not valid";
    default:
      return "not a result of ckptpmpi";
  }
}
