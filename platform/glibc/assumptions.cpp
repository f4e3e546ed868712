// One experiment for each thing that this folder assumes of glibc. Each goes through the functions that the
// product uses. Where the kernel or a limit forbids the experiment it passes: that says nothing of glibc.
#include <cxxabi.h>
#include <dlfcn.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "base/scope_exit.hpp"
#include "platform/arch.hpp"
#include "platform/glibc/loader.hpp"
#include "platform/glibc/locks.hpp"
#include "platform/glibc/self_test.hpp"
#include "platform/glibc/streams.hpp"
#include "platform/glibc/symbols.hpp"
#include "platform/glibc/threads.hpp"
#include "platform/glibc/timers.hpp"

// NOLINTBEGIN(bugprone-reserved-identifier)
extern "C" {
extern void* __dso_handle __attribute__((visibility("hidden")));
int __register_atfork(void (*prepare)(), void (*parent)(), void (*child)(), void* library);
}
// NOLINTEND(bugprone-reserved-identifier)

namespace platform::glibc {
namespace {

pid_t own_tid() { return static_cast<pid_t>(arch::system_call(SYS_gettid)); }

bool thread_record_is_known() {
  const ThreadRegistration thread = ThreadRegistration::of_this_thread();
  const auto start = reinterpret_cast<std::uintptr_t>(thread.thread_pointer);
  const auto is_in_record = [start](const void* place) {
    return base::Range{start, start + arch::kPageSize}.contains(reinterpret_cast<std::uintptr_t>(place));
  };
  return ::pthread_self() == start && (thread.robust_list == nullptr || is_in_record(thread.robust_list)) &&
         (thread.tid_address == nullptr ||
          (is_in_record(thread.tid_address) && *thread.tid_address == own_tid()));
}

bool restartable_sequences_are_known() {
  constexpr int kUnregister = 1;
  const long result = register_restartable_sequences();
  if (result == 0) register_restartable_sequences(kUnregister);
  return result == -EBUSY || result == -ENOSYS;
}

bool thread_locals_are_found() {
  const std::vector<Library> all = loaded_libraries();
  const Library* const libc = find_libc(all);
  if (libc == nullptr || libc->segment(PT_TLS) == nullptr) return false;
  const auto block = reinterpret_cast<std::uintptr_t>(thread_local_block(libc->thread_local_module()));
  return reinterpret_cast<std::uintptr_t>(&errno) - block < libc->segment(PT_TLS)->p_memsz;
}

bool signals_are_reserved() {
  sigset_t set;
  ::sigfillset(&set);
  const auto has = [&set](int signal) { return (kernel_part(set) >> (signal - 1) & 1) != 0; };
  return has(SIGUSR1) && has(SIGRTMAX) && !has(kTimerSignal) && !has(kSetuidSignal) &&
         SIGRTMIN > kSetuidSignal;
}

template <class Check>
bool holds_for_mutex(int type, int robustness, int protocol, Check check) {
  pthread_mutexattr_t attributes;
  ::pthread_mutexattr_init(&attributes);
  ::pthread_mutexattr_settype(&attributes, type);
  ::pthread_mutexattr_setrobust(&attributes, robustness);
  ::pthread_mutexattr_setprotocol(&attributes, protocol);
  pthread_mutex_t mutex;
  const int error = ::pthread_mutex_init(&mutex, &attributes);
  ::pthread_mutexattr_destroy(&attributes);
  if (error != 0) return true;
  const base::ScopeExit destroy([&] { ::pthread_mutex_destroy(&mutex); });
  return check(&mutex);
}

// Only its owner can take a recursive mutex again.
bool changes_hands(pthread_mutex_t* mutex) {
  const auto can_take_again = [mutex] {
    return ::pthread_mutex_trylock(mutex) == 0 && ::pthread_mutex_unlock(mutex) == 0;
  };
  const pid_t own = own_tid();
  if (!records_owner(mutex) || ::pthread_mutex_lock(mutex) != 0) return false;
  const bool was_own = is_held_by(mutex, own);
  change_owner(mutex, own, own + 1);
  const bool was_given_away = !can_take_again();
  change_owner(mutex, own + 1, own);
  const bool is_own_again = can_take_again();
  return ::pthread_mutex_unlock(mutex) == 0 && was_own && was_given_away && is_own_again;
}

bool mutexes_are_known() {
  const auto is_anonymous = [](const pthread_mutex_t* mutex) { return !records_owner(mutex); };
  return holds_for_mutex(PTHREAD_MUTEX_NORMAL, PTHREAD_MUTEX_STALLED, PTHREAD_PRIO_NONE, is_anonymous) &&
         holds_for_mutex(PTHREAD_MUTEX_ERRORCHECK, PTHREAD_MUTEX_STALLED, PTHREAD_PRIO_NONE, records_owner) &&
         holds_for_mutex(PTHREAD_MUTEX_NORMAL, PTHREAD_MUTEX_ROBUST, PTHREAD_PRIO_NONE, records_owner) &&
         holds_for_mutex(PTHREAD_MUTEX_RECURSIVE, PTHREAD_MUTEX_STALLED, PTHREAD_PRIO_NONE, changes_hands) &&
         holds_for_mutex(PTHREAD_MUTEX_RECURSIVE, PTHREAD_MUTEX_ROBUST, PTHREAD_PRIO_NONE, changes_hands) &&
         holds_for_mutex(PTHREAD_MUTEX_RECURSIVE, PTHREAD_MUTEX_STALLED, PTHREAD_PRIO_INHERIT, changes_hands);
}

bool write_locks_are_known() {
  pthread_rwlock_t lock = PTHREAD_RWLOCK_INITIALIZER;
  ::pthread_rwlock_wrlock(&lock);
  const bool shows_writer = has_writer(&lock) && is_held_by(&lock, own_tid());
  ::pthread_rwlock_unlock(&lock);
  ::pthread_rwlock_rdlock(&lock);
  const bool shows_reader = has_writer(&lock);
  ::pthread_rwlock_unlock(&lock);
  ::pthread_rwlock_destroy(&lock);
  return shows_writer && !shows_reader;
}

bool conditions_are_known() {
  return std::ranges::all_of(std::array{CLOCK_REALTIME, CLOCK_MONOTONIC}, [](clockid_t clock) {
    pthread_condattr_t attributes;
    ::pthread_condattr_init(&attributes);
    ::pthread_condattr_setclock(&attributes, clock);
    pthread_cond_t condition;
    ::pthread_cond_init(&condition, &attributes);
    const clockid_t shown = clock_of(&condition);
    ::pthread_cond_destroy(&condition);
    ::pthread_condattr_destroy(&attributes);
    return shown == clock;
  });
}

bool stream_locks_are_known() {
  std::array<char, 8> text{};
  FILE* const stream = ::fmemopen(text.data(), text.size(), "r");
  if (stream == nullptr) return true;
  ::flockfile(stream);
  const bool seemed_locked = is_locked_by_this_thread(stream);
  ::funlockfile(stream);
  const bool seems_locked = is_locked_by_this_thread(stream);
  std::fclose(stream);
  return seemed_locked && !seems_locked;
}

bool stream_tables_are_known() {
  const int fd = ::fileno(stderr);
  return (fd < 0 || descriptor_of(stderr) == fd) && has_expected_stream_tables();
}

// The kernel knows the id for just as long as the timer lives.
bool delete_shows_id_of(timer_t timer) {
  const int id = kernel_id_of(timer);
  itimerspec left{};
  const bool existed = arch::system_call(SYS_timer_gettime, id, &left) == 0;
  ::timer_delete(timer);
  return existed && arch::system_call(SYS_timer_gettime, id, &left) == -EINVAL;
}

bool timer_ids_are_known() {
  sigevent event{};
  event.sigev_notify = SIGEV_NONE;
  timer_t timer{};
  return ::timer_create(CLOCK_MONOTONIC, &event, &timer) != 0 || delete_shows_id_of(timer);
}

bool timer_helper_is_found() {
  const std::vector<pid_t> before = thread_ids();
  const TimerHelperSearch search;
  sigevent event{};
  event.sigev_notify = SIGEV_THREAD;
  event.sigev_notify_function = [](sigval) {};
  timer_t timer{};
  if (::timer_create(CLOCK_MONOTONIC, &event, &timer) != 0) return true;
  const bool is_found = std::ranges::all_of(thread_ids(), [&](pid_t thread) {
    return std::ranges::binary_search(before, thread) || search.variable_holding(thread) != nullptr;
  });
  return delete_shows_id_of(timer) && is_found;
}

bool locking_code_is_found() {
  const LockWaits waits = LockWaits::find();
  const auto is_included = [&waits](const char* name) {
    return waits.include(reinterpret_cast<std::uintptr_t>(find_own(name)));
  };
  return code_of_loader().size() != 0 && waits.is_found() && !is_included("syscall") &&
         !is_included("sem_wait");
}

bool handles_are_link_maps() {
  void* const program = ::dlopen(nullptr, RTLD_LAZY);
  if (program == nullptr) return false;
  const base::ScopeExit close([program] { ::dlclose(program); });
  return id_of_handle(program) == loaded_libraries().front().id();
}

// To libc itself, no later library has libc's functions.
bool callers_are_told_by_return_address() {
  const char* const name = "gnu_get_libc_version";
  const void* const in_libc = ::dlsym(RTLD_NEXT, name);
  return in_libc != nullptr && call_loader_for(in_libc, reinterpret_cast<void*>(&::dlsym), RTLD_NEXT,
                                               reinterpret_cast<std::uintptr_t>(name)) == nullptr;
}

bool exit_handlers_go_by_library() {
  const std::optional<Library> own = library_at(&__dso_handle);
  if (!own || (!own->is_executable() && std::ranges::count(possible_dso_handles(*own), &__dso_handle) == 0))
    return false;
  // Never freed unless it has run: libc would hold its address until exit.
  auto* const has_run = new bool(false);
  if (abi::__cxa_atexit([](void* flag) { *static_cast<bool*>(flag) = true; }, has_run, has_run) == 0) {
    abi::__cxa_finalize(has_run);
    if (!*has_run) return false;
  }
  delete has_run;
  return true;
}

bool fork_handlers_go_by_library() {
  int library = 0;
  if (__register_atfork(
          nullptr, nullptr, [] { ::_exit(1); }, &library) != 0)
    return true;
  abi::__cxa_finalize(&library);
  const pid_t child = ::fork();
  if (child == 0) ::_exit(0);
  int status = 0;
  if (child > 0) TEMP_FAILURE_RETRY(::waitpid(child, &status, 0));
  return status == 0;
}

constexpr auto kAssumptions = std::to_array<Assumption>({
    {"its record of a thread", thread_record_is_known},
    {"its restartable sequences", restartable_sequences_are_known},
    {"its thread-local storage", thread_locals_are_found},
    {"the signals that it keeps for itself", signals_are_reserved},
    {"its mutexes", mutexes_are_known},
    {"its read-write locks", write_locks_are_known},
    {"its condition variables", conditions_are_known},
    {"the lock of a FILE", stream_locks_are_known},
    {"the functions behind a FILE", stream_tables_are_known},
    {"its timers", timer_ids_are_known},
    {"how it waits for its own locks", locking_code_is_found},
    {"the versions of its functions", has_expected_versions},
    {"what dlopen returns", handles_are_link_maps},
    {"its exit handlers", exit_handlers_go_by_library},
    {"how the loader tells who calls it", callers_are_told_by_return_address, Host::Tool},
    {"its fork handlers", fork_handlers_go_by_library, Host::Tool},
    {"the thread that serves its timers", timer_helper_is_found, Host::Tool},
});

}  // namespace

std::span<const Assumption> assumptions() { return kAssumptions; }

}  // namespace platform::glibc
