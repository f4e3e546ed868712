#include "handles/comm_shape.hpp"

#include <algorithm>

#include "base/scope_exit.hpp"
#include "handles/failure.hpp"

namespace handles {
namespace {

Members members_by(int (*get_group)(MPI_Comm, MPI_Group*), MPI_Comm real_comm) {
  MPI_Group group = MPI_GROUP_NULL;
  check(get_group(real_comm, &group));
  const base::ScopeExit free_group([&] { mpi.Group_free(&group); });
  return members_of(group);
}

int size_of(const std::vector<int>& values) { return static_cast<int>(values.size()); }

// MPI refuses a null array even when it has no elements.
int* array_of(const std::vector<int>& values) {
  static int none = 0;
  return values.empty() ? &none : const_cast<int*>(values.data());
}

}  // namespace

Members local_members(MPI_Comm real_comm) { return members_by(mpi.Comm_group, real_comm); }

CommShape::CommShape(MPI_Comm real_comm) : local_(local_members(real_comm)) {
  int inter = 0;
  check(mpi.Comm_test_inter(real_comm, &inter));
  if (inter != 0) {
    remote_ = members_by(mpi.Comm_remote_group, real_comm);
  } else {
    read_topology(real_comm);
  }
}

void CommShape::read_topology(MPI_Comm real_comm) {
  check(mpi.Topo_test(real_comm, &topology_));
  int first = 0;
  int second = 0;
  if (topology_ == MPI_CART) {
    check(mpi.Cartdim_get(real_comm, &first));
    dimensions_.resize(first);
    periods_.resize(first);
    const std::vector<int> coordinates(first);
    check(mpi.Cart_get(real_comm, first, array_of(dimensions_), array_of(periods_), array_of(coordinates)));
  } else if (topology_ == MPI_GRAPH) {
    check(mpi.Graphdims_get(real_comm, &first, &second));
    index_.resize(first);
    edges_.resize(second);
    check(mpi.Graph_get(real_comm, first, second, array_of(index_), array_of(edges_)));
  } else if (topology_ == MPI_DIST_GRAPH) {
    check(mpi.Dist_graph_neighbors_count(real_comm, &first, &second, &weighted_));
    sources_ = {std::vector<int>(first), std::vector<int>(first)};
    destinations_ = {std::vector<int>(second), std::vector<int>(second)};
    check(mpi.Dist_graph_neighbors(real_comm, first, array_of(sources_.ranks), array_of(sources_.weights),
                                   second, array_of(destinations_.ranks), array_of(destinations_.weights)));
  }
}

MPI_Comm CommShape::build() const {
  if (!remote_.empty()) return intercomm_of(local_, remote_, 0);
  MPI_Comm plain = comm_of(local_, 0);
  if (topology_ == MPI_UNDEFINED) return plain;
  const base::ScopeExit free_plain([&] { mpi.Comm_free(&plain); });
  MPI_Comm made = MPI_COMM_NULL;
  check(add_topology(plain, &made));
  check(mpi.Comm_set_errhandler(made, MPI_ERRORS_RETURN));
  return made;
}

bool CommShape::is_wide() const {
  const auto spawned = std::ranges::count_if(local_, is_spawned) + std::ranges::count_if(remote_, is_spawned);
  return spawned != 0 && spawned != size_of(local_) + size_of(remote_);
}

// Never reorders: the members already stand where the first MPI put them.
int CommShape::add_topology(MPI_Comm plain, MPI_Comm* made) const {
  if (topology_ == MPI_CART) {
    return mpi.Cart_create(plain, size_of(dimensions_), array_of(dimensions_), array_of(periods_), 0, made);
  }
  if (topology_ == MPI_GRAPH) {
    return mpi.Graph_create(plain, size_of(index_), array_of(index_), array_of(edges_), 0, made);
  }
  const auto weights = [&](const Edges& edges) {
    if (weighted_ == 0) return static_cast<int*>(MPI_UNWEIGHTED);
    return edges.ranks.empty() ? static_cast<int*>(MPI_WEIGHTS_EMPTY) : array_of(edges.weights);
  };
  return mpi.Dist_graph_create_adjacent(plain, size_of(sources_.ranks), array_of(sources_.ranks),
                                        weights(sources_), size_of(destinations_.ranks),
                                        array_of(destinations_.ranks), weights(destinations_), MPI_INFO_NULL,
                                        0, made);
}

}  // namespace handles
