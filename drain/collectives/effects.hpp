// What it takes to issue one call of a collective a second time. pmpi/entry/effects.hpp says it for each.
#pragma once

#include "drain/requests/request.hpp"

namespace drain {

// This rank's part in a collective that it can finish while another member has yet to call it.
struct Part {
  enum class Kind : std::uint8_t { None, Bcast, Reduce, Gather, Gatherv, Scatter, Scatterv, Scan, Exscan };

  Kind kind = Kind::None;
  bool sends = false;  // otherwise only the size of `data` matters
  int root = 0;
  Data data{};  // at the root of a scatter, the first rank's piece
  MPI_Op op{};
  const int* counts = nullptr;  // these two at the root of MPI_Scatterv
  const int* displacements = nullptr;
};

struct Effects {
  Data overwritten{};  // input that the call destroys; its count is 0 if there is none
  // The input is too large or too scattered to copy, so all members wait for each other first. They all agree
  // on this.
  bool meets_first = false;
  Part part{};
};

}  // namespace drain
