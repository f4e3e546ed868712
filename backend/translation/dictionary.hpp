// The values of the home MPI and of the guest, side by side.
//
// Invariant: the layers above see only values of the home's types. A predefined handle keeps the home's
// value. Any other handle of the guest is packed into a value that is neither predefined nor virtual. Looking
// up takes no lock, and is safe for any bits, since an argument that MPI ignores may hold anything.
#pragma once

#include <array>
#include <map>
#include <string>

#include "backend/mpi.hpp"
#include "backend/translation/abi.hpp"
#include "backend/translation/packing.hpp"

namespace translation {

// A fixed map of a few words.
class WordMap {
 public:
  void add(Word key, Word value);  // the first for a key stays

  Word find(Word key, Word otherwise) const {
    for (std::size_t at = slot_of(key);; at = (at + 1) % kSlots) {
      if (!slots_[at].used) return otherwise;
      if (slots_[at].key == key) return slots_[at].value;
    }
  }

 private:
  static constexpr int kBits = 8;
  static constexpr std::size_t kSlots = std::size_t{1} << kBits;
  static std::size_t slot_of(Word key) {
    return static_cast<std::uint64_t>(key) * 0x9e3779b97f4a7c15U >> (64 - kBits);
  }

  struct Slot {
    Word key = 0;
    Word value = 0;
    bool used = false;
  };
  std::array<Slot, kSlots> slots_{};
};

struct Pairs {
  WordMap to_guest;
  WordMap to_home;
  Word home_null = 0;  // for a kind of handle
  Word guest_null = 0;
};

class Dictionary : public Packing {
 public:
  // Throws base::Error if the guest is not as this file expects.
  explicit Dictionary(const std::map<std::string, Word>& guest);

  const Pairs& of(Kind kind) const { return pairs_[static_cast<std::size_t>(kind)]; }

  Word in_place = 0;
  Word status_ignore = 0;

 private:
  std::array<Pairs, kKinds> pairs_{};
};

// Interposer state. Set while the job runs under a guest.
extern constinit const Dictionary* dictionary __attribute__((visibility("hidden")));

// A file is a pointer in both MPIs. One that the guest does not know becomes its null.
template <Kind K>
Word handle_to_guest(Word handle) {
  if (K != Kind::File && Dictionary::is_packed(handle)) return dictionary->unpack(handle);
  const Pairs& pairs = dictionary->of(K);
  if (K == Kind::Request) return pairs.guest_null;
  return pairs.to_guest.find(handle, K == Kind::File ? handle : pairs.guest_null);
}

template <Kind K>
Word handle_to_home(Word handle) {
  const Pairs& pairs = dictionary->of(K);
  if (handle == pairs.guest_null) return pairs.home_null;
  if (K == Kind::File) return handle;
  const Word predefined = K == Kind::Request ? 0 : pairs.to_home.find(handle, 0);
  return predefined != 0 ? predefined : dictionary->pack(handle);
}

int mask_with(const WordMap& bits, int mask);
// The guest's codes come home as their classes.
int error_to_home(int code);
int error_to_guest(int code);

// A number that is no constant stays as it is.
template <Kind K>
int number_to_guest(int number) {
  if (K == Kind::Rank && number >= 0) return number;
  if (K == Kind::Error) return error_to_guest(number);
  const WordMap& map = dictionary->of(K).to_guest;
  return K >= Kind::Assertion ? mask_with(map, number) : static_cast<int>(map.find(number, number));
}

template <Kind K>
int number_to_home(int number) {
  if (K == Kind::Rank && number >= 0) return number;
  if (K == Kind::Error) return number == MPI_SUCCESS ? number : error_to_home(number);
  const WordMap& map = dictionary->of(K).to_home;
  return K >= Kind::Assertion ? mask_with(map, number) : static_cast<int>(map.find(number, number));
}

}  // namespace translation
