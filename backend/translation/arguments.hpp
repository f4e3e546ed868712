// The arguments of a call to the guest. Each class makes the guest's form of one argument, and copies results
// back when it goes away: a temporary lives exactly until the call has returned.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <climits>
#include <cstring>
#include <memory>

#include "backend/translation/dictionary.hpp"

namespace translation {

// The guest's functions, in the order of backend::Functions. Null where it has none.
struct GuestFunctions {
#define CKPT_MPI_FUNCTION(name, symbol, result, parameters) void* name;
#include "backend/functions.inc"
#undef CKPT_MPI_FUNCTION
};

// Interposer state.
extern constinit GuestFunctions guest __attribute__((visibility("hidden")));

template <class Result, class... Arguments>
Result call(void* function, Arguments... arguments) {
  return reinterpret_cast<Result (*)(Arguments...)>(function)(arguments...);
}

using HomeStatus = backend::Home::Status;
using GuestStatus = backend::Home::Guest::Status;
template <Kind K>
using GuestHandle =
    std::conditional_t<K == Kind::File || std::is_pointer_v<backend::Home::Guest::Handle>, Word, int>;
static_assert(sizeof(HomeStatus) == sizeof(MPI_Status) &&
              offsetof(HomeStatus, source) == offsetof(MPI_Status, MPI_SOURCE));

// ---- How one value is converted. `Guest` is its type there. ----

template <Kind K>
struct Handle {
  using Guest = GuestHandle<K>;
  template <class Home>
  static Guest there(Home handle) {
    return static_cast<Guest>(handle_to_guest<K>(word_of(handle)));
  }
  template <class Home>
  static void back(Guest handle, Home& home) {
    home = from_word<Home>(handle_to_home<K>(handle));
  }
};

template <Kind K>
struct Number {
  using Guest = int;
  static int there(int number) { return number_to_guest<K>(number); }
  static void back(int number, int& home) { home = number_to_home<K>(number); }
};

// Most calls must leave the error field alone.
struct Status {
  using Guest = GuestStatus;
  static constexpr int kUntouched = INT_MIN;

  static Guest there(const MPI_Status& status) {
    const auto home = std::bit_cast<HomeStatus>(status);
    Guest made{};
    made.source = number_to_guest<Kind::Rank>(home.source);
    made.tag = home.tag;
    made.error = kUntouched;
    made.set(home.bytes(), home.cancelled());
    return made;
  }
  static void back(const Guest& status, MPI_Status& home) {
    HomeStatus made{};
    made.source = number_to_home<Kind::Rank>(status.source);
    made.tag = status.tag;
    made.error = status.error == kUntouched ? home.MPI_ERROR : number_to_home<Kind::Error>(status.error);
    made.set(status.bytes(), status.cancelled());
    home = std::bit_cast<MPI_Status>(made);
  }
};

// A large count, for a guest that has only the function with ints.
struct Narrow {
  using Guest = int;
  static int there(MPI_Count count) { return static_cast<int>(count); }
  template <class Wide>
  static void back(int count, Wide& home) {
    home = count;
  }
  static bool fits(MPI_Count count) { return count == there(count); }
  template <class Wide>
  static bool all_fit(const Wide* counts, MPI_Count length) {
    return counts == nullptr || length <= 0 || std::all_of(counts, counts + length, fits);
  }
};

// ---- Pointers. What is const is not copied back, and null stays null. ----

template <class Home>
bool is_absent(Home* pointer) {
  if constexpr (std::is_same_v<Home, MPI_Status>) return pointer == MPI_STATUS_IGNORE || pointer == nullptr;
  return pointer == nullptr;
}

template <class Guest, class Home>
Guest* absent(Home* /*pointer*/) {
  return std::is_same_v<Home, MPI_Status> ? from_word<Guest*>(dictionary->status_ignore) : nullptr;
}

template <class Convert, class Home>
class One {
 public:
  using Guest = typename Convert::Guest;
  explicit One(Home* home) : home_(home) {
    if (!is_absent(home)) value_ = Convert::there(*home);
  }
  One(const One&) = delete;
  One& operator=(const One&) = delete;
  ~One() {
    if constexpr (!std::is_const_v<Home>) {
      if (!is_absent(home_)) Convert::back(value_, *home_);
    }
  }
  Guest* get() { return is_absent(home_) ? absent<Guest>(home_) : &value_; }

 private:
  Home* home_;
  Guest value_{};
};

template <class Convert, class Home>
class Many {
 public:
  using Guest = typename Convert::Guest;
  Many(Home* home, MPI_Count length) : home_(home), length_(is_absent(home) ? 0 : length) {
    if (length_ > kInPlace) {
      large_ = std::make_unique_for_overwrite<Guest[]>(length_);
      values_ = large_.get();
    }
    for (MPI_Count at = 0; at < length_; ++at) values_[at] = Convert::there(home[at]);
  }
  Many(const Many&) = delete;
  Many& operator=(const Many&) = delete;
  ~Many() {
    if constexpr (!std::is_const_v<Home>) {
      for (MPI_Count at = 0; at < length_; ++at) Convert::back(values_[at], home_[at]);
    }
  }
  Guest* get() { return is_absent(home_) ? absent<Guest>(home_) : values_; }

 private:
  static constexpr MPI_Count kInPlace = 64;
  Home* home_;
  MPI_Count length_;
  std::array<Guest, kInPlace> small_;
  std::unique_ptr<Guest[]> large_;
  Guest* values_ = small_.data();
};

template <class Convert, class Home>
One<Convert, Home> one(Home* home) {
  return One<Convert, Home>(home);
}

template <class Convert, class Home>
Many<Convert, Home> many(Home* home, MPI_Count length) {
  return {home, length};
}

inline const void* buffer(const void* address) {
  return address == MPI_IN_PLACE ? from_word<const void*>(dictionary->in_place) : address;
}

inline const void* weight_list(const int* list) {
  const Word address = word_of(list);
  return list == MPI_UNWEIGHTED || list == MPI_WEIGHTS_EMPTY
             ? from_word<const void*>(dictionary->of(Kind::Address).to_guest.find(address, address))
             : list;
}

// A text that MPI returns, into a buffer whose size was fixed by the home's mpi.h.
class Text {
 public:
  Text(char* home, std::size_t room, int* length) : home_(home), room_(room), length_(length) {}
  Text(const Text&) = delete;
  Text& operator=(const Text&) = delete;
  ~Text() {
    if (home_ == nullptr) return;
    const std::size_t size = ::strnlen(text_.get(), room_ - 1);
    *std::copy_n(text_.get(), size, home_) = '\0';
    if (length_ != nullptr) *length_ = static_cast<int>(size);
  }
  char* get() { return home_ == nullptr ? nullptr : text_.get(); }

 private:
  static constexpr std::size_t kLongest = 8192;  // MPICH's MPI_MAX_LIBRARY_VERSION_STRING
  char* home_;
  std::size_t room_;
  int* length_;
  std::unique_ptr<char[]> text_ = std::make_unique<char[]>(kLongest + 1);
};

}  // namespace translation
