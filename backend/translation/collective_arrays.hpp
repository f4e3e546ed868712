// The arrays of a collective that have one element for each peer, in the form that the guest takes.
#pragma once

#include <list>
#include <vector>

#include "backend/peer_counts.hpp"
#include "backend/translation/arguments.hpp"

namespace translation {

// How many elements MPI reads of the arrays for receiving and for sending.
backend::PeerCounts peers_of(MPI_Comm comm);
backend::PeerCounts peers_of_root(MPI_Comm comm, int root);
backend::PeerCounts members_of(MPI_Comm comm);

class CollectiveArrays {
 public:
  using Type = Handle<Kind::Datatype>;

  CollectiveArrays(backend::PeerCounts counts, const void* send_buffer)
      : in(counts.in), out(send_buffer == MPI_IN_PLACE ? 0 : counts.out) {}

  template <class Wide>
  const int* narrowed(const Wide* values, int length) {
    fit = fit && Narrow::all_fit(values, length);
    return converted(counts_, values, length, Narrow::there);
  }
  const Type::Guest* types(const MPI_Datatype* values, int length) {
    return converted(types_, values, length, Type::there<MPI_Datatype>);
  }

  // MPI may read them until the request is done. They stay until it gives that handle to another such call.
  void keep_for(MPI_Request request);

  const int in;
  const int out;
  bool fit = true;

 private:
  template <class To, class From, class Convert>
  static const To* converted(std::list<std::vector<To>>& owner, const From* values, int length,
                             Convert convert) {
    std::vector<To>& made = owner.emplace_back(std::max(length, 1));
    if (values != nullptr) std::transform(values, values + length, made.begin(), convert);
    return made.data();
  }

  std::list<std::vector<int>> counts_;
  std::list<std::vector<Type::Guest>> types_;
};

}  // namespace translation
