#pragma once

#include <string>
#include <utility>
#include <vector>

#include "handles/object.hpp"

namespace handles {

// The keys and values of an info object, in its order.
using Hints = std::vector<std::pair<std::string, std::string>>;

// None for MPI_INFO_NULL.
Hints hints_of(MPI_Info real_info);
// A new real info object.
MPI_Info info_of(const Hints& hints);
// Replaces the values of keys that are there, and adds the rest.
void merge_hints(Hints& hints, const Hints& changes);

class Info : public Object<Info, MPI_Info, Kind::Info> {
 public:
  static MPI_Info null() { return MPI_INFO_NULL; }
  static MPI_Info adopt(MPI_Info real) { return real == MPI_INFO_NULL ? real : create(real).handle(); }

  explicit Info(MPI_Info info) : real(info) {}
  ~Info() { mpi.Info_free(&real); }

  void describe() { hints_ = hints_of(real); }
  void rebuild() { real = info_of(hints_); }

  MPI_Info real;

 private:
  Hints hints_;
};

}  // namespace handles
