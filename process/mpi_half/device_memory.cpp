#include "process/mpi_half/device_memory.hpp"

#include "backend/family/facts.hpp"

namespace process {

constinit std::atomic<bool> may_have_device_memory = false;

void note_possible_device_driver(const platform::Library& library) {
  constexpr family::Names kDrivers{"libcuda.so* libamdhip64* libhsa-runtime64* libze_loader*"};
  if (kDrivers.matches(library.name())) may_have_device_memory = true;
}

}  // namespace process
