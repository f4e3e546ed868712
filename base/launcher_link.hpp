// The little that a rank or a shepherd says to its launcher without MPI. MPI_Finalize cannot be called with
// the application's requests and windows open, and MPI_Abort may run its exit handlers.
#pragma once

namespace base {

// Waits a little for the launcher to read what has been printed. Hydra drops the rest when it is told to end
// the job.
void await_output();

// MPICH's launcher kills the job, and loses its exit status, when a rank goes without this.
void take_leave_of_launcher();

// Asks the launcher to kill all processes of the job and to exit with `status`. Returns false if there is no
// way to.
bool ask_launcher_to_end_job(int status);

}  // namespace base
