// The other ranks of this host. The application may know them by their first pids, as it does itself.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <span>

namespace process {

struct Residence {
  std::uint64_t host;  // the same for ranks that share memory and a loopback interface
  std::uint64_t pid_namespace;
  pid_t first_pid;
  pid_t pid;
};

Residence own_residence();

// While the application's threads cannot ask for a pid: in MPI's first start, or in a restart.
void note_neighbours(std::span<const Residence> on_host);

// The kernel's pid for a neighbour's first one. Leaves any other as it is. Async-signal-safe.
pid_t to_neighbours_pid(pid_t application);

}  // namespace process
