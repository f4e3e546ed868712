#include "process/mpi_half/progress.hpp"

#include <array>
#include <utility>

#include <pthread.h>
#include "backend/family/families.hpp"
#include "process/mpi_half/ownership.hpp"
#include "process/mpi_half/rebind.hpp"
#include "process/threads/thread_state.hpp"

namespace process {
namespace {

// Each takes at most one pointer, and returns at most one int.
using ProgressFunction = int (*)(void*);

// Global for the stubs.
constinit std::array<ProgressFunction, family::kAll.size()> real_progress{};
constinit std::add_pointer_t<void(bool)> progress_visitor = nullptr;

// With threads MPI holds a mutex while it polls the network. A thread then stops before it takes the next.
// Global for the stubs.
struct MpiMutexes {
  int held = 0;
  bool has_polled = false;  // under the last one
};
constinit thread_local MpiMutexes mpi_mutexes __attribute__((tls_model("initial-exec")));

int lock_stub(pthread_mutex_t* mutex) {
  if (mpi_mutexes.has_polled && mpi_mutexes.held == 0) [[unlikely]] {
    mpi_mutexes.has_polled = false;
    if (progress_visitor != nullptr) progress_visitor(false);
  }
  ++mpi_mutexes.held;
  return ::pthread_mutex_lock(mutex);
}

int trylock_stub(pthread_mutex_t* mutex) {
  const int error = ::pthread_mutex_trylock(mutex);
  if (error == 0) ++mpi_mutexes.held;
  return error;
}

int unlock_stub(pthread_mutex_t* mutex) {
  --mpi_mutexes.held;
  return ::pthread_mutex_unlock(mutex);
}

void count_mutexes_of(const platform::Library& library) {
  rebind(library, [&](const platform::Symbol& symbol) -> std::uintptr_t {
    const std::string_view name = library.name_of(symbol);
    if (name == "pthread_mutex_lock") return reinterpret_cast<std::uintptr_t>(lock_stub);
    if (name == "pthread_mutex_trylock") return reinterpret_cast<std::uintptr_t>(trylock_stub);
    return name == "pthread_mutex_unlock" ? reinterpret_cast<std::uintptr_t>(unlock_stub) : 0;
  });
}

template <std::size_t Family>
[[gnu::cold, gnu::noinline]] int visit_and_progress(void* argument) {
  constexpr bool kIsTheNetworks = family::kAll[Family]->progress.is_the_networks;
  mpi_mutexes.has_polled = kIsTheNetworks && mpi_mutexes.held == 1;
  if (progress_visitor != nullptr) progress_visitor(kIsTheNetworks);
  return real_progress[Family](argument);
}

template <std::size_t Family>
int progress_stub(void* argument) {
  if (parking_wanted.load(std::memory_order_relaxed)) [[unlikely]]
    return visit_and_progress<Family>(argument);
  return real_progress[Family](argument);
}

template <std::size_t... Family>
constexpr std::array<ProgressFunction, sizeof...(Family)> stubs_for(std::index_sequence<Family...> /*all*/) {
  return {progress_stub<Family>...};
}

constexpr auto kProgressStubs = stubs_for(std::make_index_sequence<family::kAll.size()>());

// 0 if the first library that was bound has another copy of the function.
std::uintptr_t stub_for(const platform::Library& library, std::size_t index) {
  const char* const function = family::kAll[index]->progress.function;
  const std::vector<platform::Library> all = platform::loaded_libraries();
  std::vector<platform::Library> scope = with_dependencies(all, library);
  scope.insert(scope.end(), all.begin(), all.end());  // a plugin need not name what it uses
  const platform::Library* const definer = platform::first_definer(scope, function);
  if (definer == nullptr) return 0;
  const auto real = reinterpret_cast<ProgressFunction>(definer->address_of(function));
  if (real_progress[index] == nullptr) real_progress[index] = real;
  return real_progress[index] == real ? reinterpret_cast<std::uintptr_t>(kProgressStubs[index]) : 0;
}

}  // namespace

void watch_progress_of(const platform::Library& library) {
  for (std::size_t index = 0; index < family::kAll.size(); ++index) {
    const family::Facts& facts = *family::kAll[index];
    const std::string_view function = facts.progress.function;
    if (function.empty() || (facts.progress.is_the_networks && library.definition(facts.mark) == nullptr))
      continue;
    bool polls = false;
    rebind(library, [&](const platform::Symbol& symbol) -> std::uintptr_t {
      const char* const name = library.name_of(symbol);
      if (*name != function.front() || name != function) return 0;
      polls = true;
      return stub_for(library, index);
    });
    if (polls && facts.progress.is_the_networks) count_mutexes_of(library);
  }
}

void visit_progress_with(void (*visitor)(bool locks_for_threads)) { progress_visitor = visitor; }

}  // namespace process
