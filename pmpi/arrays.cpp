#include "pmpi/arrays.hpp"

namespace pmpi {
namespace {

using backend::mpi;
using handles::check;

struct Degrees {
  int in = 0;
  int out = 0;
};

Degrees degrees_of(const handles::Comm& comm) {
  int topology = MPI_UNDEFINED;
  int count = 0;
  Degrees degrees;
  check(mpi.Topo_test(comm.real, &topology));
  if (topology == MPI_CART) {
    check(mpi.Cartdim_get(comm.real, &count));
    degrees = {2 * count, 2 * count};
  } else if (topology == MPI_GRAPH) {
    check(mpi.Graph_neighbors_count(comm.real, comm.rank, &count));
    degrees = {count, count};
  } else if (topology == MPI_DIST_GRAPH) {
    check(mpi.Dist_graph_neighbors_count(comm.real, &degrees.in, &degrees.out, &count));
  }
  return degrees;
}

}  // namespace

int Extent::sources() const { return degrees_of(comm).in; }

int Extent::destinations() const { return degrees_of(comm).out; }

TypeArray::TypeArray(const MPI_Datatype* types, MPI_Count length) : given_(types) {
  if (types == nullptr || length <= 0) return;
  elements_.reserve(length);
  for (MPI_Count i = 0; i < length; ++i) {
    elements_.push_back({types[i], handles::Ref(handles::Datatype::find(types[i]))});
  }
  reals_.resize(length);
}

MPI_Datatype* TypeArray::get() {
  if (elements_.empty()) return const_cast<MPI_Datatype*>(given_);
  std::ranges::transform(elements_, reals_.begin(), handles::real_of<handles::Datatype>, &Element::handle);
  return reals_.data();
}

}  // namespace pmpi
