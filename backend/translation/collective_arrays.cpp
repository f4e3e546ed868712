#include "backend/translation/collective_arrays.hpp"

#include <mutex>
#include <unordered_map>

#include "base/immortal.hpp"

namespace translation {

backend::PeerCounts members_of(MPI_Comm comm) {
  int size = 0;
  backend::mpi.Comm_size(comm, &size);
  return {size, size};
}

backend::PeerCounts peers_of(MPI_Comm comm) {
  int inter = 0;
  int size = 0;
  backend::mpi.Comm_test_inter(comm, &inter);
  (inter != 0 ? backend::mpi.Comm_remote_size : backend::mpi.Comm_size)(comm, &size);
  return {size, size};
}

backend::PeerCounts peers_of_root(MPI_Comm comm, int root) {
  int inter = 0;
  int rank = MPI_ROOT;
  backend::mpi.Comm_test_inter(comm, &inter);
  if (inter == 0) backend::mpi.Comm_rank(comm, &rank);
  return root == rank ? peers_of(comm) : backend::PeerCounts{};
}

void CollectiveArrays::keep_for(MPI_Request request) {
  struct Open {
    std::mutex mutex;
    std::unordered_map<MPI_Request, decltype(counts_)> counts;
    std::unordered_map<MPI_Request, decltype(types_)> types;
  };
  // Interposer state.
  auto& open = base::immortal<Open>();
  const std::lock_guard lock(open.mutex);
  if (!counts_.empty()) open.counts[request] = std::move(counts_);
  if (!types_.empty()) open.types[request] = std::move(types_);
}

}  // namespace translation
