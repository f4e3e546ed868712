#include "pmpi/bodies/lifecycle.hpp"

#include <unistd.h>

#include <cstdlib>

#include "base/log.hpp"
#include "drain/buffered.hpp"
#include "drain/point_to_point.hpp"
#include "pmpi/layer.hpp"
#include "process/continuity/identity.hpp"

namespace pmpi::body {
namespace {

using handles::world;

constinit std::atomic<bool> initialized = false;
constinit std::atomic<bool> finalized = false;
constinit bool running = false;
constinit int thread_level = MPI_THREAD_SINGLE;
constinit int sessions = 0;

constinit double clock_offset = 0;
constinit double time_at_cut = 0;

void start(int* argc, char*** argv, int wanted) {
  if (running) return;
  if (finalized) base::fail("MPI cannot start again after MPI_Finalize; open the session before that call");
  check(runtime().start_mpi(argc, argv, wanted, &thread_level));
  handles::open_world();
  int threads = thread_level == MPI_THREAD_MULTIPLE ? 1 : 0;
  handles::use_lock(threads != 0);
  check(mpi.Allreduce(MPI_IN_PLACE, &threads, 1, MPI_INT, MPI_LOR, world.private_comm));
  world.has_threads = threads != 0;
  world.checkpointing = runtime().checkpointing();
  world.gate = new seqnum::Gate(world.checkpointing);
  Comm::open_predefined();
  running = true;
  runtime().begin();
}

void stop() {
  drain::await(drain::flush_buffered_sends());
  while (!runtime().ready_to_finalize()) drain::idle_politely();
  drain::abandon_detached();
  Comm::close_predefined();
  handles::close_world();
  running = false;
  check(runtime().stop_mpi());
}

constinit pid_t session_process = 0;

// The same across restarts, inside the layer and outside it.
pid_t lasting_pid() { return process::to_application_pid(process::kernel_pid()); }

// A rank that fails, or a child that the program forked, must not wait for the other ranks.
void stop_if_succeeded(int status, void* /*unused*/) {
  if (status != 0 || !running || lasting_pid() != session_process || (initialized && !finalized)) return;
  try {
    const Call call;
    stop();
  } catch (const std::exception& error) {
    base::error("rank {}: MPI did not end cleanly: {}", world.rank, error.what());
  }
}

void at_exit(void (*handler)(int, void*)) {
  const handles::Outside outside;
  ::on_exit(handler, nullptr);
}

}  // namespace

void Init_thread(int* argc, char*** argv, int wanted, int* provided) {
  if (initialized) fail(MPI_ERR_OTHER);
  start(argc, argv, wanted);
  initialized = true;
  if (provided != nullptr) *provided = thread_level;
}

void Init(int* argc, char*** argv) { Init_thread(argc, argv, MPI_THREAD_SINGLE, nullptr); }

void Finalize() {
  if (!initialized || finalized) fail(MPI_ERR_OTHER);
  for (const MPI_Comm handle : {MPI_COMM_SELF, MPI_COMM_WORLD})
    Comm::at(handle).attributes.erase_all(&handle);
  if (sessions == 0) stop();
  finalized = true;
}

void Initialized(int* flag) { required(flag) = initialized ? 1 : 0; }

void Finalized(int* flag) { required(flag) = finalized ? 1 : 0; }

int begin_session(int wanted) {
  start(nullptr, nullptr, wanted);
  if (std::exchange(session_process, lasting_pid()) == 0) at_exit(stop_if_succeeded);
  ++sessions;
  return thread_level;
}

void end_session() { --sessions; }

void stop_if_sessions_have_ended(int status) {
  if (sessions == 0) stop_if_succeeded(status, nullptr);
}

double Wtime() { return mpi.Wtime() + clock_offset; }

void note_time() { time_at_cut = Wtime(); }

void continue_time() { clock_offset = time_at_cut - mpi.Wtime(); }

}  // namespace pmpi::body
