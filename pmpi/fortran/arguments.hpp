// Fortran's arguments as C wants them, and back.
//
// Invariant: conversions run outside the layer and through its own PMPI_*_f2c and PMPI_*_c2f, so they yield
// the application's handles, never real ones. They may be kept across a call that returns in a restored
// process.
#pragma once

#include <array>
#include <concepts>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "pmpi/entry/entry.hpp"

// A profiler sees our Fortran entry points call C only if it would see the MPI's own bindings do so.
#define CKPT_FROM_FORTRAN(function) (backend::Home::kProfilersSeeFortran ? function : P##function)

namespace pmpi::fortran {

static_assert(std::is_same_v<MPI_Fint, int>, "arrays of INTEGER and LOGICAL are passed on as they are");

// An argument that C takes by address too.
struct Reference {
  template <class T>
  operator T*() const {  // NOLINT(google-explicit-constructor): becomes whatever the prototype asks for
    return reinterpret_cast<T*>(address);
  }

  void* address;
};

template <class T>
T by_value(const void* argument) {
  return *static_cast<const T*>(argument);
}

// Only handles that are pointers need converting. The second argument of from_number chooses the kind.
inline MPI_Fint to_number(int handle) { return handle; }
inline int from_number(MPI_Fint number, int) { return number; }
// Where `Handle` is int, the two functions above are preferred to these, which only their tags tell apart.
#define CKPT_CONVERT(Handle, Name)                                             \
  template <std::same_as<Handle> H, class Number, struct Name##Tag* = nullptr> \
  H from_number(Number number, H) {                                            \
    return PMPI_##Name##_f2c(number);                                          \
  }                                                                            \
  template <std::same_as<Handle> H, struct Name##Tag* = nullptr>               \
  MPI_Fint to_number(H handle) {                                               \
    return PMPI_##Name##_c2f(handle);                                          \
  }
CKPT_CONVERT(MPI_File, File)
CKPT_CONVERT(MPI_Comm, Comm)
CKPT_CONVERT(MPI_Datatype, Type)
CKPT_CONVERT(MPI_Errhandler, Errhandler)
CKPT_CONVERT(MPI_Group, Group)
CKPT_CONVERT(MPI_Info, Info)
CKPT_CONVERT(MPI_Op, Op)
CKPT_CONVERT(MPI_Request, Request)
CKPT_CONVERT(MPI_Win, Win)
#ifdef CKPT_HAS_Session_init
CKPT_CONVERT(MPI_Session, Session)
#endif
#undef CKPT_CONVERT

template <class Handle>
Handle to_c(const void* argument) {
  return from_number(by_value<MPI_Fint>(argument), Handle{});
}

template <class Handle>
void to_fortran(Handle handle, void* argument) {
  *static_cast<MPI_Fint*>(argument) = to_number(handle);
}

template <class Handle>
class HandleArray {
 public:
  HandleArray(void* argument, int length)
      : numbers_(static_cast<MPI_Fint*>(argument), static_cast<std::size_t>(std::max(length, 0))) {
    if (numbers_.size() > few_.size()) many_.resize(numbers_.size());
    std::ranges::transform(numbers_, get(), [](const MPI_Fint& number) { return to_c<Handle>(&number); });
  }

  Handle* get() { return many_.empty() ? few_.data() : many_.data(); }

  void write_back() {
    const Handle* handle = get();
    for (MPI_Fint& number : numbers_) number = to_number(*handle++);
  }

 private:
  std::span<MPI_Fint> numbers_;
  std::array<Handle, 16> few_;
  std::vector<Handle> many_;
};

// A CHARACTER argument: padded with blanks, and not terminated.
class Text {
 public:
  Text(void* argument, int length) : field_(static_cast<char*>(argument), static_cast<std::size_t>(length)) {}

  std::string trimmed() const;
  void assign(std::string_view text) const;

 private:
  std::span<char> field_;
};

// ---- Defined in pmpi/family/ ----

// Before MPI starts: makes sure that C knows the addresses of Fortran's MPI_STATUS_IGNORE and its like.
void locate_sentinels();

// The rest only by a family that needs the group `objects` of entry_points.txt.

// These recognise MPI_BOTTOM, MPI_IN_PLACE, MPI_STATUS_IGNORE and MPI_STATUSES_IGNORE.
void* buffer(void* argument);
MPI_Status* statuses(void* argument);

// The length of one of a collective's arrays. 0 if the communicator is wrong, which the call itself reports.
int extent_of(const void* comm, void* send_buffer, int (Extent::*length)() const);

}  // namespace pmpi::fortran
