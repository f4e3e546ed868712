// How MPI_Init and MPI_Finalize reach the runtime, which lies above the MPI layer and implements this.
#pragma once

namespace binding {

class Runtime {
 public:
  // Starts the real MPI, through the Layer. Returns its error code.
  virtual int start_mpi(int* argc, char*** argv, int required, int* provided) = 0;
  // Asked once MPI runs. False if this process will never be checkpointed.
  virtual bool checkpointing() = 0;
  // The last step of MPI_Init: all of the Layer may be used from here on.
  virtual void begin() = 0;
  // Polled from MPI_Finalize, with safe points in between.
  virtual bool ready_to_finalize() = 0;

  // ---- For spawned ranks. From leave_control_plane() on they are collective ----

  // The number in the job of this process's rank 0: not 0 if its parents have admitted it.
  virtual int first_rank() = 0;
  virtual bool may_admit_ranks() = 0;
  // Once ready_to_finalize(). Then invite() and admit() may bracket a spawn, and regroup() or depart() must
  // follow.
  virtual void leave_control_plane() = 0;
  virtual void invite() = 0;
  virtual bool admit(int spawned) = 0;
  virtual void regroup(int ranks) = 0;
  virtual void depart() = 0;

  // The job is about to be aborted, so nothing must wait for a checkpoint.
  virtual void before_abort() = 0;
  // Ends the real MPI. Returns its error code.
  virtual int stop_mpi() = 0;
  // The program has called an MPI that there is no layer for. Returns if the job may run on without one.
  virtual void lacks_layer(const char* why) = 0;

 protected:
  ~Runtime() = default;
};

// Defined by runtime/. Its methods do not throw.
Runtime& runtime();

}  // namespace binding
