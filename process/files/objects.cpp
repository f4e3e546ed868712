#include "process/files/objects.hpp"

#include "process/files/needs.hpp"

namespace process::files {

void note_mpi_starting(State&) {}
void note_mpi_started(State&) {}
void save_system_v(State&, Saved&) {}
void restore_system_v(State&, const Saved&) {}
void end_meetings(State&) {}
void remove_system_v_objects() {}
void record_needs(const Saved&, base::Records&) {}

}  // namespace process::files
