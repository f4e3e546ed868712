// The operations on a window, and its epochs.
#include <numeric>

#include "base/scope_exit.hpp"
#include "pmpi/bodies/windows.hpp"

namespace pmpi::body {
namespace {

using drain::Completion;
using drain::data_of;

// False for MPI_PROC_NULL.
bool is_target(const Win& window, int rank) {
  if (rank == MPI_PROC_NULL) return false;
  if (rank < 0 || rank >= window.comm->size) fail(MPI_ERR_RANK);
  return true;
}

template <class Operation>
void operate(MPI_Win win, int rank, MPI_Request* request, Operation operation) {
  Win& window = Win::at(win);
  MPI_Request real = MPI_REQUEST_NULL;
  if (is_target(window, rank)) {
    drain::require_access_epoch(window);
    drain::acquire(window, rank);
    operation(*window.data, request != nullptr ? &real : nullptr);
  }
  if (request != nullptr) *request = hand_out(drain::track_access(real));
}

bool unchecked(int assertions) { return (assertions & MPI_MODE_NOCHECK) != 0; }

std::vector<int> ranks_in(const Win& window, MPI_Group group) {
  const MPI_Group real = handles::real_of<handles::Group>(group);
  int size = 0;
  check(mpi.Group_size(real, &size));
  std::vector<int> members(size);
  std::vector<int> ranks(size);
  std::iota(members.begin(), members.end(), 0);
  MPI_Group all = MPI_GROUP_NULL;
  check(mpi.Comm_group(window.comm->real, &all));
  const base::ScopeExit free_group([&] { mpi.Group_free(&all); });
  if (size > 0) check(mpi.Group_translate_ranks(real, size, members.data(), all, ranks.data()));
  if (std::ranges::count(ranks, MPI_UNDEFINED) != 0) fail(MPI_ERR_GROUP);
  return ranks;
}

void flush_one(MPI_Win win, int rank, Completion completion) {
  Win& window = Win::at(win);
  if (!is_target(window, rank)) return;
  // Programs lock and flush to make a mutex.
  drain::acquire(window, rank);
  drain::flush(*window.data, rank, completion);
}

void flush_all(MPI_Win win, Completion completion) {
  Win& window = Win::at(win);
  if (!window.lock_for_all) {
    // Another thread may unlock while this one waits.
    for (auto lock = window.locks.begin(); lock != window.locks.end();) {
      const int rank = lock->first;
      drain::acquire(window, rank);
      lock = window.locks.upper_bound(rank);
    }
  }
  drain::flush(*window.data, drain::kAllTargets, completion);
}

}  // namespace

void Put(const void* origin, MPI_Count count, MPI_Datatype type, int rank, MPI_Aint displacement,
         MPI_Count target_count, MPI_Datatype target_type, MPI_Win win, MPI_Request* request) {
  operate(win, rank, request, [&](const auto& memory, MPI_Request* real) {
    drain::put(memory, data_of(origin, count, type), {rank, displacement, target_count, target_type}, real);
  });
}

void Get(void* origin, MPI_Count count, MPI_Datatype type, int rank, MPI_Aint displacement,
         MPI_Count target_count, MPI_Datatype target_type, MPI_Win win, MPI_Request* request) {
  operate(win, rank, request, [&](const auto& memory, MPI_Request* real) {
    drain::get(memory, {origin, count, type}, {rank, displacement, target_count, target_type}, real);
  });
}

void Accumulate(const void* origin, MPI_Count count, MPI_Datatype type, int rank, MPI_Aint displacement,
                MPI_Count target_count, MPI_Datatype target_type, MPI_Op op, MPI_Win win,
                MPI_Request* request) {
  operate(win, rank, request, [&](const auto& memory, MPI_Request* real) {
    drain::accumulate(memory, data_of(origin, count, type), nullptr,
                      {rank, displacement, target_count, target_type}, op, real);
  });
}

void Get_accumulate(const void* origin, MPI_Count count, MPI_Datatype type, void* result,
                    MPI_Count result_count, MPI_Datatype result_type, int rank, MPI_Aint displacement,
                    MPI_Count target_count, MPI_Datatype target_type, MPI_Op op, MPI_Win win,
                    MPI_Request* request) {
  const drain::Data old{result, result_count, result_type};
  operate(win, rank, request, [&](const auto& memory, MPI_Request* real) {
    drain::accumulate(memory, data_of(origin, count, type), &old,
                      {rank, displacement, target_count, target_type}, op, real);
  });
}

void Fetch_and_op(const void* origin, void* result, MPI_Datatype type, int rank, MPI_Aint displacement,
                  MPI_Op op, MPI_Win win) {
  Get_accumulate(origin, op == MPI_NO_OP ? 0 : 1, type, result, 1, type, rank, displacement, 1, type, op,
                 win);
}

void Compare_and_swap(const void* origin, const void* expected, void* result, MPI_Datatype type, int rank,
                      MPI_Aint displacement, MPI_Win win) {
  operate(win, rank, nullptr, [&](const auto& memory, MPI_Request*) {
    drain::compare_and_swap(memory, origin, expected, result, {rank, displacement, 1, type});
  });
}

void Win_lock(int kind, int rank, int assertions, MPI_Win win) {
  if (kind != MPI_LOCK_EXCLUSIVE && kind != MPI_LOCK_SHARED) fail(MPI_ERR_LOCKTYPE);
  if (is_target(Win::at(win), rank))
    drain::lock(Win::at(win), rank, kind == MPI_LOCK_EXCLUSIVE, unchecked(assertions));
}

void Win_unlock(int rank, MPI_Win win) {
  if (is_target(Win::at(win), rank)) drain::unlock(Win::at(win), rank);
}

void Win_lock_all(int assertions, MPI_Win win) {
  drain::lock(Win::at(win), drain::kAllTargets, false, unchecked(assertions));
}

void Win_unlock_all(MPI_Win win) { drain::unlock(Win::at(win), drain::kAllTargets); }

void Win_flush(int rank, MPI_Win win) { flush_one(win, rank, Completion::AtTarget); }

void Win_flush_local(int rank, MPI_Win win) { flush_one(win, rank, Completion::AtOrigin); }

void Win_flush_all(MPI_Win win) { flush_all(win, Completion::AtTarget); }

void Win_flush_local_all(MPI_Win win) { flush_all(win, Completion::AtOrigin); }

void Win_post(MPI_Group group, int assertions, MPI_Win win) {
  drain::post(Win::at(win), ranks_in(Win::at(win), group), unchecked(assertions));
}

void Win_start(MPI_Group group, int assertions, MPI_Win win) {
  drain::start_access(Win::at(win), ranks_in(Win::at(win), group), unchecked(assertions));
}

void Win_wait(MPI_Win win) {
  while (!drain::try_end_exposure(Win::at(win))) drain::idle();
}

void Win_test(MPI_Win win, int* flag) {
  drain::run_idle_tasks();
  required(flag) = drain::try_end_exposure(Win::at(win)) ? 1 : 0;
}

}  // namespace pmpi::body
