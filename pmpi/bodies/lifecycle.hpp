// Starting and ending MPI, and its clock.
//
// The real MPI starts once, for whichever comes first of MPI_Init and a session. It ends at MPI_Finalize, or,
// if a session is open then, the executable can begin one or the world model was never used, as the process
// exits: a session may begin at any time.
#pragma once

#include "pmpi/entry/entry.hpp"

namespace pmpi::body {

void Init_thread(int* argc, char*** argv, int wanted, int* provided);
void Init(int* argc, char*** argv);
void Finalize();
void Abort(MPI_Comm comm, int code);
void Initialized(int* flag);
void Finalized(int* flag);

// Returns the thread level.
int begin_session(int wanted);
void end_session();
void stop_if_sessions_have_ended(int exit_status);

// Goes on from where it stood at the checkpoint.
double Wtime();
void save_time();
void continue_time();

}  // namespace pmpi::body
