#include "process/mpi_half/progress.hpp"

#include <array>
#include <utility>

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

template <std::size_t Family>
[[gnu::cold, gnu::noinline]] int visit_and_progress(void* argument) {
  if (progress_visitor != nullptr) progress_visitor(family::kAll[Family]->progress.is_the_networks);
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
    rebind(library, [&](const platform::Symbol& symbol) {
      const char* const name = library.name_of(symbol);
      return *name == function.front() && name == function ? stub_for(library, index) : 0;
    });
  }
}

void visit_progress_with(void (*visitor)(bool locks_for_threads)) { progress_visitor = visitor; }

}  // namespace process
