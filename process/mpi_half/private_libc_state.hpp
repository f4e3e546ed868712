// Versions, for the MPI half alone, of the libc functions that keep state between calls.
//
// A restart starts MPI again in the middle of the application's work. If MPI then called srand() or strtok(),
// the application would go on with other random numbers, or in another string.
#pragma once

#include <cstdint>
#include <string_view>

namespace process {

// As it stands in a global offset table.
template <class Function>
std::uintptr_t word(Function* function) {
  return reinterpret_cast<std::uintptr_t>(function);
}

// The address of that version of a function, or 0.
std::uintptr_t private_version_of(std::string_view name);

// While this is off MPI shares the application's random numbers, as it would without us.
void give_mpi_own_random_numbers(bool on);

}  // namespace process
