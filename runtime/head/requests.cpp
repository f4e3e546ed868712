#include "runtime/head/requests.hpp"

#include <sys/syscall.h>

#include <atomic>
#include <csignal>

#include "base/error.hpp"
#include "base/scope_exit.hpp"
#include "files/programs/children.hpp"
#include "platform/arch.hpp"
#include "platform/processes.hpp"
#include "process/continuity/identity.hpp"
#include "process/threads/messages.hpp"
#include "process/threads/thread_state.hpp"
#include "runtime/head/peers.hpp"

namespace runtime {
namespace {

constexpr timespec kNap{0, 1'000'000};
// A message's value has no sign.
constexpr std::int64_t kAnswerOffset = 1 << 16;

// Global for the signal handler. One thread asks at a time.
constinit std::atomic<bool> is_asking = false;
constinit std::atomic<std::uint64_t> last_answer = 0;

void nap() {
  arch::system_call(SYS_nanosleep, &kNap, nullptr);
  if (!process::parking_wanted) return;
  const process::ScopedWhere application(process::Where::Application);
  process::safe_point();
}

}  // namespace

void tell_head(Request request) {
  const process::ScopedWhere ours(process::Where::InsideMpi);
  const pid_t head = files::kinship().root;
  if (!platform::descends_from(process::kernel_pid(), head))
    base::fail("this process has lost its parent, and cannot reach the job. Have the parent wait for it");
  siginfo_t signal{};
  signal.si_code = SI_QUEUE;
  signal.si_pid = process::kernel_pid();
  // NOLINTNEXTLINE(performance-no-int-to-ptr): it is no address
  signal.si_value.sival_ptr = reinterpret_cast<void*>(
      static_cast<std::uintptr_t>(process::own_pids().first) << 8 | static_cast<std::uintptr_t>(request));
  if (const long result = arch::system_call(SYS_rt_sigqueueinfo, head, kRequestSignal, &signal); result != 0)
    base::fail("cannot signal the job's first process: {}", base::errno_text(static_cast<int>(-result)));
}

std::int64_t ask_head(Request request) {
  const process::ScopedWhere ours(process::Where::InsideMpi);
  while (is_asking.exchange(true)) nap();
  const base::ScopeExit done([] { is_asking = false; });
  last_answer = 0;
  tell_head(request);
  while (last_answer == 0) nap();
  return static_cast<std::int64_t>(last_answer) - kAnswerOffset;
}

void take_answer_of_head(std::uint64_t answer) { last_answer = answer; }

void forget_requests_after_fork() { is_asking = false; }

Asked request_in(std::uint64_t value) {
  return {static_cast<Request>(value & 0xff), static_cast<pid_t>(value >> 8)};
}

// A member that has ended may have left its pid to a stranger.
void answer(pid_t member, std::int64_t value) {
  const pid_t pid = process::to_kernel_pid(member);
  if (platform::descends_from(pid, process::kernel_pid()))
    process::send_message(
        pid, {process::Message::Kind::Answer, static_cast<std::uint64_t>(value + kAnswerOffset)});
}

std::string note_of_dismissal(const std::string& dir, std::uint64_t mark) {
  return fmt::format("{}/dismiss-{:016x}", heads_dir(dir), mark);
}

}  // namespace runtime
