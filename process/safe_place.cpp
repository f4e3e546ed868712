// Runs in a signal handler: async-signal-safe, but for map_unsafe_code().
#include "process/safe_place.hpp"

#include <dlfcn.h>
#include <linux/futex.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unwind.h>

#include <utility>

#include "process/arch.hpp"
#include "process/library.hpp"
#include "process/thread.hpp"

namespace process {
namespace {

constexpr int kMissesBeforeTrap = 4;

struct UnsafeCode {
  Range libc;
  Range loader;
  Range vdso;
  Range allocator;  // empty if it is libc's
  Range own;        // empty if we are part of the executable, as in a unit test
  std::uintptr_t libc_lock_wait = 0;
};
constinit UnsafeCode code;

// The frames of libc on top of the interrupted stack, and the first frame below them.
struct LibcFrames {
  std::uintptr_t interrupted_at = 0;
  int count = 0;
  std::uintptr_t innermost_function = 0;
  std::uintptr_t caller = 0;  // 0 in one of libc's own threads
  std::uintptr_t caller_stack = 0;
};

_Unwind_Reason_Code visit_frame(_Unwind_Context* frame, void* result) {
  auto& frames = *static_cast<LibcFrames*>(result);
  int was_interrupted = 0;
  const std::uintptr_t address = _Unwind_GetIPInfo(frame, &was_interrupted);
  if (frames.count == 0) {
    if (was_interrupted == 0 || address != frames.interrupted_at) return _URC_NO_REASON;  // the handler's
    frames.innermost_function = _Unwind_GetRegionStart(frame);
  } else if (!code.libc.contains(address)) {
    frames.caller = address;
    frames.caller_stack = _Unwind_GetCFA(frame);
    return _URC_END_OF_STACK;
  }
  ++frames.count;
  return _URC_NO_REASON;
}

LibcFrames unwind_libc(std::uintptr_t interrupted_at) {
  LibcFrames frames{interrupted_at};
  _Unwind_Backtrace(visit_frame, &frames);
  return frames;
}

bool is_program_code(std::uintptr_t address) {
  return address != 0 && !code.libc.contains(address) && !code.loader.contains(address) &&
         !code.vdso.contains(address) && !code.allocator.contains(address) && !code.own.contains(address);
}

bool is_safe_wait(const arch::SystemCallState& call, const LibcFrames& frames) {
  if (frames.innermost_function == code.libc_lock_wait) return false;
  const bool for_mutex = call.number == SYS_futex && (call.second_argument & FUTEX_CMD_MASK) == FUTEX_WAIT;
  if (for_mutex && code.allocator.contains(frames.caller)) return false;
  const bool in_stdio = (call.number == SYS_write || call.number == SYS_writev) && frames.count > 1;
  return !in_stdio;
}

bool is_safe_in_libc(const ucontext_t& interrupted, const LibcFrames& frames) {
  if (frames.count == 0 || code.loader.contains(frames.caller)) return false;
  const arch::SystemCallState call = arch::system_call_state(interrupted);
  switch (call.kind) {
    case arch::SystemCallState::WillRestart:
    case arch::SystemCallState::Interrupted:
      return is_safe_wait(call, frames);
    case arch::SystemCallState::Completed:
      return frames.count == 1 && (is_program_code(frames.caller) || code.own.contains(frames.caller));
    case arch::SystemCallState::None:
      break;
  }
  return frames.count == 1 && is_program_code(frames.caller) &&
         arch::is_frameless(interrupted, frames.caller_stack);
}

// The signal, unlike a plain call, saves every register that the returning function may have a result in.
std::uintptr_t leave_libc() {
  const std::uintptr_t destination = std::exchange(self.trapped_return, 0);
  self.at_return_trap = true;
  signal_thread(kernel_tid());
  self.at_return_trap = false;
  return destination;
}

// A loop around fwrite or a large malloc is nearly always in libc, and a signal nearly always finds it at the
// end of a system call. A function that reads its own return address, as setjmp does, has done so by the time
// that it calls another.
void trap_way_out(const LibcFrames& frames) {
  if (++self.misses < kMissesBeforeTrap || self.trapped_return != 0) return;
  if (frames.count < 2 || !is_program_code(frames.caller)) return;
  self.trapped_return = arch::trap_return(frames.caller_stack, leave_libc);
}

Range code_around(const void* address) {
  const auto library = library_at(address);
  return library ? library->code() : Range{};
}

}  // namespace

void map_unsafe_code() {
  code.libc = code_around(::dlsym(RTLD_NEXT, "gnu_get_libc_version"));
  code.loader = code_around(::dlsym(RTLD_NEXT, "__tls_get_addr"));
  code.vdso = code_around(reinterpret_cast<const void*>(::getauxval(AT_SYSINFO_EHDR)));
  code.libc_lock_wait =
      reinterpret_cast<std::uintptr_t>(::dlvsym(RTLD_NEXT, "__lll_lock_wait_private", "GLIBC_PRIVATE"));
  const std::vector<Library> libraries = loaded_libraries();
  for (const Library& library : libraries) {
    if (library.contains(&code) && !library.is_executable()) code.own = library.code();
  }
  const Library* allocator = first_definer(libraries, "malloc");
  if (allocator != nullptr && allocator->code().start != code.libc.start) code.allocator = allocator->code();
  unwind_libc(0);  // the unwinder sets itself up on first use
}

bool is_allocator_code(const void* address) {
  return code.allocator.contains(reinterpret_cast<std::uintptr_t>(address));
}

bool is_safe_place(const ucontext_t& interrupted) {
  const std::uintptr_t here = arch::instruction_pointer(interrupted);
  if (std::exchange(self.at_return_trap, false) || is_program_code(here)) {
    self.misses = 0;
    return true;
  }
  if (!code.libc.contains(here)) return false;
  const LibcFrames frames = unwind_libc(here);
  if (is_safe_in_libc(interrupted, frames)) {
    self.misses = 0;
    return true;
  }
  trap_way_out(frames);
  return false;
}

}  // namespace process
