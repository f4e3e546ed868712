#include "pmpi/bodies/lifecycle.hpp"

#include <unistd.h>

#include <cstdlib>

#include "base/assert.hpp"
#include "base/log.hpp"
#include "binding/runtime.hpp"
#include "drain/messages/buffered.hpp"
#include "drain/messages/point_to_point.hpp"
#include "pmpi/bodies/spawned.hpp"
#include "process/continuity/identity.hpp"
#include "process/mpi_half/mpi_libraries.hpp"

namespace pmpi::body {
namespace {

using handles::world;

// Interposer state: what the application has been told of MPI's life, which a restart must not change.
struct Lifecycle {
  std::atomic<bool> initialized = false;
  std::atomic<bool> finalized = false;
  bool running = false;  // the real MPI
  int thread_level = MPI_THREAD_SINGLE;
  int sessions = 0;
  pid_t session_process = 0;  // which last began a session
  double clock_offset = 0;    // of MPI_Wtime from the real one
  double time_at_cut = 0;
};
constinit Lifecycle lifecycle;

void start(int* argc, char*** argv, int wanted) {
  if (lifecycle.running) return;
  if (lifecycle.finalized)
    base::fail("MPI cannot start again after MPI_Finalize; open the session before that call");
  check(binding::runtime().start_mpi(argc, argv, wanted, &lifecycle.thread_level));
  handles::open_world();
  int threads = lifecycle.thread_level == MPI_THREAD_MULTIPLE ? 1 : 0;
  handles::use_lock(threads != 0);
  check(mpi.Allreduce(MPI_IN_PLACE, &threads, 1, MPI_INT, MPI_LOR, world.private_comm));
  world.has_threads = threads != 0;
  world.checkpointing = binding::runtime().checkpointing();
  world.gate = new seqnum::Gate(world.checkpointing);
  const int first_rank = binding::runtime().first_rank();
  Comm::open_predefined(first_rank);
  if (first_rank != 0) join_parents();
  lifecycle.running = true;
  binding::runtime().begin();
}

void stop() {
  drain::await(drain::flush_buffered_sends());
  while (!binding::runtime().ready_to_finalize()) drain::idle_politely();
  drain::abandon_detached();
  Comm::close_predefined();
  handles::close_world();
  lifecycle.running = false;
  check(binding::runtime().stop_mpi());
}

// The same across restarts, inside the layer and outside it.
pid_t lasting_pid() { return process::to_application_pid(process::kernel_pid()); }

// A rank that fails, or a child that the program forked, must not wait for the other ranks.
void stop_if_succeeded(int status, void* /*unused*/) {
  if (status != 0 || !lifecycle.running || lasting_pid() != lifecycle.session_process ||
      (lifecycle.initialized && !lifecycle.finalized))
    return;
  try {
    const Call call;
    stop();
  } catch (const std::exception& error) {
    base::error("rank {}: MPI did not end cleanly: {}", world.rank, error.what());
  }
}

void stop_at_exit() {
  if (std::exchange(lifecycle.session_process, lasting_pid()) != 0) return;
  const handles::Outside outside;
  ::on_exit(stop_if_succeeded, nullptr);
}

}  // namespace

void Init_thread(int* argc, char*** argv, int wanted, int* provided) {
  if (lifecycle.initialized) fail(MPI_ERR_OTHER);
  start(argc, argv, wanted);
  lifecycle.initialized = true;
  if (provided != nullptr) *provided = lifecycle.thread_level;
}

void Init(int* argc, char*** argv) { Init_thread(argc, argv, MPI_THREAD_SINGLE, nullptr); }

void Finalize() {
  if (!lifecycle.initialized || lifecycle.finalized) fail(MPI_ERR_OTHER);
  for (const MPI_Comm handle : {MPI_COMM_SELF, MPI_COMM_WORLD})
    Comm::at(handle).attributes.erase_all(&handle);
  // MPI cannot start twice, so it runs on for a program that may yet begin a session.
  if (lifecycle.sessions == 0 && process::executable_imports("MPI_Session_init")) {
    stop_at_exit();
  } else if (lifecycle.sessions == 0) {
    stop();
  }
  lifecycle.finalized = true;
}

void Abort(MPI_Comm comm, int code) {
  binding::runtime().before_abort();
  const Comm* const known = lifecycle.running ? Comm::lookup(comm) : nullptr;
  check(mpi.Abort(known != nullptr ? known->real : MPI_COMM_WORLD, code));
}

void Initialized(int* flag) { required(flag) = lifecycle.initialized ? 1 : 0; }

void Finalized(int* flag) { required(flag) = lifecycle.finalized ? 1 : 0; }

int begin_session(int wanted) {
  start(nullptr, nullptr, wanted);
  stop_at_exit();
  ++lifecycle.sessions;
  return lifecycle.thread_level;
}

void end_session() {
  CKPT_ASSERT(lifecycle.sessions > 0);
  --lifecycle.sessions;
}

void stop_if_sessions_have_ended(int status) {
  if (lifecycle.sessions == 0) stop_if_succeeded(status, nullptr);
}

double Wtime() { return mpi.Wtime() + lifecycle.clock_offset; }

void save_time() { lifecycle.time_at_cut = Wtime(); }

void continue_time() { lifecycle.clock_offset = lifecycle.time_at_cut - mpi.Wtime(); }

}  // namespace pmpi::body
