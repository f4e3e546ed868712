#include "backend/translation/dictionary.hpp"

#include <sys/mman.h>

#include <optional>
#include <utility>

#include "backend/translation/arguments.hpp"
#include "base/error.hpp"
#include "base/log.hpp"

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
    if (theirs == guest.end() || own.name == std::string_view(kStatusSize)) continue;
    if (own.kind == Kind::Common && theirs->second != own.value) {
      base::fail("the two MPIs disagree on {}, which cannot be translated", own.name);
    }
    pairs.to_guest.add(own.value, theirs->second);
    pairs.to_home.add(theirs->second, own.value);
  }
#ifndef OPEN_MPI
  void* table = ::mmap(nullptr, kSlots * sizeof(Word), PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (table == MAP_FAILED) base::fail_errno("there is no room for the other MPI's handles");
  ::madvise(table, kSlots * sizeof(Word), MADV_NOHUGEPAGE);
  pointers_ = static_cast<std::atomic<Word>*>(table);
#endif
}

#ifdef OPEN_MPI
Dictionary::~Dictionary() = default;
#else
Dictionary::~Dictionary() { ::munmap(pointers_, kSlots * sizeof(Word)); }

std::size_t Dictionary::find_slot(Word handle, std::size_t first) const {
  for (std::size_t tried = 0; tried < kSlots; ++tried) {
    const std::size_t slot = (first + tried) % kSlots;
    Word found = 0;
    if (pointers_[slot].compare_exchange_strong(found, handle) || found == handle) return slot;
  }
  base::log_line(base::LogLevel::Critical, "the other MPI has made more than 16 million different handles");
  std::abort();
}
#endif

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
#ifndef OPEN_MPI
  constexpr int kClassBits = 0x7f;  // of a code that MPICH itself made before the job left it
  code &= kClassBits;
#endif
  const WordMap& classes = dictionary->of(Kind::Error).to_guest;
  return static_cast<int>(classes.find(code, classes.find(MPI_ERR_OTHER, code)));
}

}  // namespace translation
