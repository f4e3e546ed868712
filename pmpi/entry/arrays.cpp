#include "pmpi/entry/arrays.hpp"

#include "backend/peer_counts.hpp"

namespace pmpi {

int Extent::sources() const { return backend::neighbours_of(comm.real).in; }

int Extent::destinations() const { return backend::neighbours_of(comm.real).out; }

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
