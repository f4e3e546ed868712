#include "drain/collectives/part_log.hpp"

#include <algorithm>

namespace drain {

PartLog part_log;

void PartLog::add(const Comm& comm, const Part& part, bool is_blocking) {
  const std::size_t element = element_size(part.data.type);
  if (static_cast<std::uint64_t>(part.data.count) > kMostReceived || element - 1 >= kMostReceived) return;
  std::size_t bytes = part.data.count * element;
  if (!part.sends) {
    if (bytes > kMostReceived) return;
    bytes = 0;
  } else if (part.kind == Part::Kind::Scatter || part.kind == Part::Kind::Scatterv) {
    if (!add_pieces(comm, part, element, bytes)) return;
  } else if (bytes > kMostSent || !copy_out(part.data, make_room(bytes), bytes)) {
    return;
  }
  note(comm, part, element, bytes, is_blocking);
}

void PartLog::drop(const NativeCall& call) {
  for (LoggedPart& part : parts_) {
    if (part.number == call.number && part.comm() == call.counter->id()) part.kind = Part::Kind::None;
  }
}

std::vector<LoggedPart> PartLog::parts() const {
  std::vector<LoggedPart> whole;
  for (std::uint64_t next = added_ - std::min<std::uint64_t>(added_, kParts); next < added_; ++next) {
    const LoggedPart& part = parts_[next % kParts];
    if (part.kind == Part::Kind::None) continue;
    if (part.bytes == 0 || end_ - part.offset <= kRing) whole.push_back(part);
  }
  return whole;
}

bool PartLog::add_pieces(const Comm& comm, const Part& part, std::size_t element, std::size_t& bytes) {
  if (part.kind == Part::Kind::Scatter) {
    bytes *= comm.size;
    return bytes <= kMostSent &&
           copy_out({part.data.buffer, part.data.count * comm.size, part.data.type}, make_room(bytes), bytes);
  }
  if (part.counts == nullptr || part.displacements == nullptr) return false;
  const std::span counts(part.counts, comm.size);
  bytes = counts.size_bytes();
  for (const int count : counts) {
    if (count < 0 || (bytes += count * element) > kMostSent) return false;
  }
  MPI_Count lower_bound = 0;
  MPI_Count extent = 0;
  mpi.Type_get_extent_x(handles::real_of<handles::Datatype>(part.data.type), &lower_bound, &extent);
  std::byte* to = std::ranges::copy(std::as_bytes(counts), make_room(bytes)).out;
  for (int rank = 0; rank < comm.size; to += counts[rank++] * element) {
    void* const piece = static_cast<char*>(part.data.buffer) + part.displacements[rank] * extent;
    if (!copy_out({piece, counts[rank], part.data.type}, to, counts[rank] * element)) return false;
  }
  return true;
}

}  // namespace drain
