// What is known of the application's shared memory and System V objects while it runs, and the steps that a
// checkpoint and a restart take for them.
#pragma once

#include <set>
#include <string>
#include <vector>

#include <map>
#include "base/scoped_fd.hpp"
#include "files/descriptors/addresses.hpp"
#include "files/descriptors/watches.hpp"
#include "files/objects/system_v.hpp"
#include "files/owners/areas.hpp"

namespace files {

struct Saved;
struct State;

// Where ranks find a file without a name during a restart: see nameless.hpp.
struct MeetingPlace {
  std::string path;
  base::ScopedFd file{};  // of a file in memory, which `path` leads to only while it is open
  int seals = 0;
};

struct Objects {
  Origins origins;
  std::vector<Area> before_mpi;  // while MPI starts
  std::vector<MeetingPlace> meetings;
  SystemV system_v;
  std::set<int> inherited_outputs;  // by the numbers that the first launch gave them
  KnownWatches watches;
  std::map<ino_t, SocketNames> sockets;
  Redirects redirects;
};

// Around each start of MPI: the shared mappings that appear meanwhile are MPI's.
void note_mpi_starting(State& state);
void note_mpi_started(State& state);

// Both come before the mappings, and throw base::Error.
void save_system_v(State& state, Saved& saved);
void restore_system_v(State& state, const Saved& saved);

// Once every rank has its objects back. Throws nothing.
void end_meetings(State& state);

// Before the rank exits from a stop: its System V objects are in the checkpoint, and would stay on the host
// for good. Takes the state, and throws nothing.
void remove_system_v_objects();

}  // namespace files
