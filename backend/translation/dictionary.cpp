#include "backend/translation/dictionary.hpp"

#include <optional>
#include <utility>

#include "backend/translation/arguments.hpp"
#include "base/error.hpp"

namespace translation {

constinit const Dictionary* dictionary = nullptr;

void WordMap::add(Word key, Word value) {
  std::size_t at = slot_of(key);
  while (slots_[at].used && slots_[at].key != key) at = (at + 1) % kSlots;
  if (!slots_[at].used) slots_[at] = {key, value, true};
}

Dictionary::Dictionary(const std::map<std::string, Word>& guest) {
  const auto guests = [&](const char* name) {
    const auto found = guest.find(name);
    if (found == guest.end()) base::fail("the other MPI has no {}", name);
    return found->second;
  };
  if (guests(kStatusSize) != sizeof(GuestStatus))
    base::fail("the other MPI has an unknown form of MPI_Status");
  in_place = guests("MPI_IN_PLACE");
  status_ignore = guests("MPI_STATUS_IGNORE");

  std::optional<Kind> last;
  for (const Constant& own : own_constants()) {
    Pairs& pairs = pairs_.at(static_cast<std::size_t>(own.kind));
    if (std::exchange(last, own.kind) != own.kind && own.kind <= Kind::Datatype) {
      pairs.home_null = own.value;
      pairs.guest_null = guests(own.name);
    }
    const auto theirs = guest.find(own.name);
    if (theirs == guest.end() || is_absent(own) || own.name == std::string_view(kStatusSize)) continue;
    if (own.kind == Kind::Common && theirs->second != own.value) {
      base::fail("the two MPIs disagree on {}, which cannot be translated", own.name);
    }
    pairs.to_guest.add(own.value, theirs->second);
    pairs.to_home.add(theirs->second, own.value);
  }
}

int mask_with(const WordMap& bits, int mask) {
  unsigned result = 0;
  for (auto rest = static_cast<unsigned>(mask); rest != 0; rest &= rest - 1) {
    const unsigned lowest = rest & -rest;
    result |= static_cast<unsigned>(bits.find(lowest, lowest));
  }
  return static_cast<int>(result);
}

int error_to_home(int code) {
  int error_class = code;
  call<int>(guest.Error_class, code, &error_class);
  return static_cast<int>(dictionary->of(Kind::Error).to_home.find(error_class, MPI_ERR_OTHER));
}

int error_to_guest(int code) {
  code = backend::Home::class_of_error(code);  // the home MPI may have made it before the job left
  const WordMap& classes = dictionary->of(Kind::Error).to_guest;
  return static_cast<int>(classes.find(code, classes.find(MPI_ERR_OTHER, code)));
}

}  // namespace translation
