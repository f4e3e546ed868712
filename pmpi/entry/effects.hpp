// The drain::Effects of each collective. A function has the parameters of its collective, with the
// communicator first. It reads no argument that MPI ignores.
#pragma once

#include <numeric>

#include <limits>
#include "drain/collectives/effects.hpp"
#include "drain/collectives/input_copy.hpp"

namespace pmpi::effects {

using drain::data_of;
using drain::Effects;
using handles::Comm;
using Kind = drain::Part::Kind;
using Type = MPI_Datatype;

// Whether a barrier costs little beside a collective of so much data. All members find the same.
bool is_large(MPI_Count count, Type type);
// The piece at `displacement` elements.
drain::Data piece_of(void* buffer, MPI_Count displacement, MPI_Count count, Type type);

// Open MPI also takes a call whose two buffers are the same.
inline bool in_place(const void* in, const void* out) { return in == MPI_IN_PLACE || in == out; }

inline Effects reduction(const Comm& comm, bool is_in_place, void* out, MPI_Count count, Type type) {
  constexpr MPI_Count kNeverLarge = 8192;
  return {.overwritten = {out, is_in_place ? count : 0, type},
          .meets_first = count > kNeverLarge && comm.remote_size == 0 && is_large(count, type)};
}

inline Effects prefix_reduction(Kind kind, const Comm& comm, const void* in, void* out, MPI_Count count,
                                Type type, MPI_Op op) {
  Effects effects = reduction(comm, in_place(in, out), out, count, type);
  effects.part = {kind, true, 0, data_of(in == MPI_IN_PLACE ? out : in, count, type), op};
  return effects;
}

inline Effects Bcast(const Comm& comm, void* buffer, MPI_Count count, Type type, int root) {
  return {.part = {Kind::Bcast, root == comm.rank, root, {buffer, count, type}}};
}

inline Effects Allreduce(const Comm& comm, const void* in, void* out, MPI_Count count, Type type, MPI_Op) {
  return reduction(comm, in_place(in, out), out, count, type);
}

inline Effects Reduce(const Comm& comm, const void* in, void* out, MPI_Count count, Type type, MPI_Op op,
                      int root) {
  const bool is_root = root == comm.rank && comm.remote_size == 0;
  Effects effects = reduction(comm, is_root && in_place(in, out), out, count, type);
  if (!is_root && in != MPI_IN_PLACE) effects.part = {Kind::Reduce, true, root, data_of(in, count, type), op};
  return effects;
}

inline Effects Scan(const Comm& comm, const void* in, void* out, MPI_Count count, Type type, MPI_Op op) {
  return prefix_reduction(Kind::Scan, comm, in, out, count, type, op);
}

inline Effects Exscan(const Comm& comm, const void* in, void* out, MPI_Count count, Type type, MPI_Op op) {
  return prefix_reduction(Kind::Exscan, comm, in, out, count, type, op);
}

inline Effects Reduce_scatter_block(const Comm& comm, const void* in, void* out, MPI_Count count, Type type,
                                    MPI_Op) {
  return reduction(comm, in_place(in, out), out, count * comm.size, type);
}

template <class Count>
Effects Reduce_scatter(const Comm& comm, const void* in, void* out, const Count* counts, Type type, MPI_Op) {
  const MPI_Count all = counts != nullptr ? std::accumulate(counts, counts + comm.size, MPI_Count{0}) : 0;
  return reduction(comm, in_place(in, out), out, all, type);
}

// The same holds for a rank's own piece of a gather.
inline bool in_place(const void* in, const void* out, MPI_Count displacement, Type type) {
  const std::uintptr_t offset = reinterpret_cast<std::uintptr_t>(in) - reinterpret_cast<std::uintptr_t>(out);
  return in == MPI_IN_PLACE || offset == displacement * drain::element_size(type);
}

// Some algorithms move this rank's own piece while they work.
inline Effects Allgather(const Comm& comm, const void* in, MPI_Count, Type, void* out, MPI_Count count,
                         Type type) {
  if (comm.remote_size != 0 || !in_place(in, out, comm.rank * count, type)) return {};
  return {.overwritten = piece_of(out, comm.rank * count, count, type)};
}

template <class Count, class Displacement>
Effects Allgatherv(const Comm& comm, const void* in, MPI_Count, Type, void* out, const Count* counts,
                   const Displacement* displacements, Type type) {
  if (comm.remote_size != 0 || counts == nullptr || displacements == nullptr) return {};
  if (!in_place(in, out, displacements[comm.rank], type)) return {};
  return {.overwritten = piece_of(out, displacements[comm.rank], counts[comm.rank], type)};
}

inline Effects Gather(const Comm& comm, const void* in, MPI_Count in_count, Type in_type, void* out,
                      MPI_Count count, Type type, int root) {
  if (root == comm.rank) return Allgather(comm, in, in_count, in_type, out, count, type);
  if (in == MPI_IN_PLACE) return {};
  return {.part = {Kind::Gather, true, root, data_of(in, in_count, in_type)}};
}

template <class Count, class Displacement>
Effects Gatherv(const Comm& comm, const void* in, MPI_Count in_count, Type in_type, void* out,
                const Count* counts, const Displacement* displacements, Type type, int root) {
  if (root == comm.rank) return Allgatherv(comm, in, in_count, in_type, out, counts, displacements, type);
  if (in == MPI_IN_PLACE) return {};
  return {.part = {Kind::Gatherv, true, root, data_of(in, in_count, in_type)}};
}

inline Effects Scatter(const Comm& comm, const void* in, MPI_Count in_count, Type in_type, void* out,
                       MPI_Count count, Type type, int root) {
  const bool sends = root == comm.rank;
  if (in == MPI_IN_PLACE) return {};
  return {.part = {Kind::Scatter, sends, root,
                   sends ? data_of(in, in_count, in_type) : data_of(out, count, type)}};
}

template <class Count, class Displacement>
Effects Scatterv(const Comm& comm, const void* in, const Count* counts, const Displacement* displacements,
                 Type in_type, void* out, MPI_Count count, Type type, int root) {
  if (root != comm.rank) return {.part = {Kind::Scatterv, false, root, {out, count, type}}};
  if constexpr (std::is_same_v<Count, int>) {
    if (in != MPI_IN_PLACE)
      return {.part = {Kind::Scatterv, true, root, data_of(in, 0, in_type), {}, counts, displacements}};
  }
  return {};
}

inline Effects Alltoall(const Comm& comm, const void* in, MPI_Count, Type, void* out, MPI_Count count,
                        Type type) {
  if (in != MPI_IN_PLACE) return {};
  return {.overwritten = {out, count * comm.size, type}, .meets_first = is_large(count * comm.size, type)};
}

// No copy of so many elements is ever taken.
inline Effects Unknown(const Comm&, const auto&...) {
  return {.overwritten = {nullptr, std::numeric_limits<MPI_Count>::max(), MPI_BYTE}};
}

// For MPI_Alltoallv and MPI_Alltoallw.
inline Effects Scattered(const Comm& comm, const void* in, const auto&...) {
  if (in != MPI_IN_PLACE) return {};
  return {.overwritten = Unknown(comm).overwritten, .meets_first = true};
}

inline Effects None(const Comm&, const auto&...) { return {}; }

}  // namespace pmpi::effects
