#include "handles/group.hpp"

namespace handles {

MPI_Group Group::adopt(MPI_Group real) {
  return real == MPI_GROUP_NULL || real == MPI_GROUP_EMPTY ? real : create(real).handle();
}

Group::~Group() { mpi.Group_free(&real); }

void Group::describe() {
  if (!members_.empty()) return;
  Members members = members_of(real);
  if (std::ranges::count(members, MPI_UNDEFINED) != 0) {
    base::fail(
        "a group holds processes of another job (from MPI_Comm_spawn, MPI_Comm_connect or the like); no "
        "checkpoint can be taken until it is freed");
  }
  members_ = std::move(members);
}

}  // namespace handles
