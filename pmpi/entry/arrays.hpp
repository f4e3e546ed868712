// Array arguments: how long they are, and copies that outlive the call.
#pragma once

#include <memory_resource>
#include <vector>

#include "drain/requests/pool.hpp"
#include "handles/comm.hpp"
#include "handles/datatype.hpp"

namespace pmpi {

// The lengths of a collective's arrays. One that MPI ignores on this rank has none, and is not read.
struct Extent {
  int local() const { return comm.size; }
  int peers() const { return comm.remote_size != 0 ? comm.remote_size : comm.size; }
  int sent() const { return send_buffer == MPI_IN_PLACE ? 0 : peers(); }
  int at_root() const { return root == (comm.remote_size != 0 ? MPI_ROOT : comm.rank) ? peers() : 0; }
  int sources() const;
  int destinations() const;

  const handles::Comm& comm;
  int root;
  const void* send_buffer;
};

template <class T>
class Array {
 public:
  Array(const T* values, MPI_Count length) : given_(values), copy_(drain::pool()) {
    if (values != nullptr && length > 0) copy_.assign(values, values + length);
  }
  const T* get() const { return copy_.empty() ? given_ : copy_.data(); }
  const T* given() const { return given_; }

 private:
  const T* given_;
  std::pmr::vector<T> copy_;
};

// Keeps the datatypes alive, and translates them afresh each time.
class TypeArray {
 public:
  TypeArray(const MPI_Datatype* types, MPI_Count length);
  MPI_Datatype* get();
  const MPI_Datatype* given() const { return given_; }

 private:
  struct Element {
    MPI_Datatype handle;
    handles::Ref<handles::Datatype> kept;
  };

  const MPI_Datatype* given_;
  std::pmr::vector<Element> elements_{drain::pool()};
  std::pmr::vector<MPI_Datatype> reals_{drain::pool()};
};

// For two arrays of which `other` is at least as long.
template <class Copy>
auto copy_unless_alias(Copy& copy, Copy& other) {
  return copy.given() == other.given() ? other.get() : copy.get();
}

}  // namespace pmpi
