// The umask and the soft resource limits that the program has set for itself.
//
// They are meant for its own work. So while its threads are parked they give way to the launcher's, for the
// checkpoint, the image writer and MPI's second start. They return before it runs on, also after a restart.
#pragma once

namespace process {

// At start-up, and first thing in a restored process.
void note_launchers_limits();

// With the application's threads parked. The second does nothing without the first.
void lift_program_limits();
void reimpose_program_limits();

}  // namespace process
