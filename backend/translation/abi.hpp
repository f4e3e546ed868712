// What an installation tells an image about another MPI.
//
// A job's *home* is the MPI that its program was compiled for; a *guest* is another one, under which it has
// been restarted. The library in the image may never have seen the guest's mpi.h. So each family has a small
// guest library, which links an MPI of that family and lists its constants by name. Images of any later age
// read that list: the function's name and Constant never change.
#pragma once

#include <cstdint>
#include <type_traits>
#include <vector>

namespace translation {

enum class Kind : std::uint32_t {
  // Handles.
  Comm,
  Group,
  Request,
  Message,
  Win,
  File,
  Info,
  Errhandler,
  Op,
  Datatype,
  // Pointers with a meaning of their own.
  Address,
  // Integers.
  Rank,
  Topology,
  Split,
  Combiner,
  Order,
  Distribution,
  DistributionArgument,
  TypeClass,
  Keyval,
  Flavor,
  Model,
  Lock,
  Whence,
  Error,
  // Bits of a mask.
  Assertion,
  AccessMode,
  Common,
};

inline constexpr std::size_t kKinds = static_cast<std::size_t>(Kind::Common) + 1;

using Word = std::intptr_t;

template <class T>
Word word_of(T value) {
  if constexpr (std::is_pointer_v<T>) {
    return reinterpret_cast<Word>(value);
  } else {
    return static_cast<Word>(value);
  }
}

template <class T>
T from_word(Word word) {
  if constexpr (std::is_pointer_v<T>) {
    return reinterpret_cast<T>(word);
  } else {
    return static_cast<T>(word);
  }
}

struct Constant {
  const char* name;
  Word value;
  Kind kind;  // means something only within one build
};

// A handle that mpi.h names and that an older library does not define. Only a file's null is 0.
inline bool is_absent(const Constant& constant) {
  return constant.value == 0 && constant.kind <= Kind::Datatype && constant.kind != Kind::File;
}

// Those of this family, and kStatusSize. Generated from constants.txt.
std::vector<Constant> own_constants();

inline constexpr const char* kStatusSize = "sizeof(MPI_Status)";

// Exported by the guest library. Calls `visit` for each constant.
using VisitConstant = void(void* context, const char* name, Word value);
using ListConstants = void(VisitConstant* visit, void* context);
inline constexpr const char* kListConstants = "ckpt_guest_list_constants";

}  // namespace translation
