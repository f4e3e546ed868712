// One-sided operations on exposed memory: done at once where it is mapped here, and otherwise handed to MPI.
// They know nothing of epochs, and have no safe points.
#pragma once

#include <climits>

#include "drain/requests/request.hpp"
#include "handles/exposure.hpp"

namespace drain {

using handles::Exposure;

struct Target {
  int rank;
  MPI_Aint displacement;
  MPI_Count count;
  MPI_Datatype type;
};

// Each takes a null `real`, or gives there the real request, which is null if the operation is complete.
void put(const Exposure& memory, const Data& origin, const Target& target, MPI_Request* real);
void get(const Exposure& memory, const Data& origin, const Target& target, MPI_Request* real);
// `result` is null unless the old contents are wanted.
void accumulate(const Exposure& memory, const Data& origin, const Data* result, const Target& target,
                MPI_Op op, MPI_Request* real);
void compare_and_swap(const Exposure& memory, const void* origin, const void* expected, void* result,
                      const Target& target);

// For what one of the above gave. A drain completes it.
Ref<Request> track_access(MPI_Request real);

inline constexpr int kAllTargets = INT_MIN;
enum class Completion { AtOrigin, AtTarget };
void flush(const Exposure& memory, int rank, Completion completion);
// Orders this rank's own loads and stores against the operations of others.
void synchronize(const Exposure& memory);

}  // namespace drain
