#include "handles/attributes.hpp"

#include <vector>

#include "handles/call.hpp"

namespace handles {

Keyval& Keyval::at(int keyval, Kind kind) {
  Keyval* const found = find(keyval);
  if (found == nullptr || found->kind != kind) fail(MPI_ERR_KEYVAL);
  return *found;
}

AttributeValue* Attributes::find(const Keyval& keyval) {
  for (Entry& entry : entries_) {
    if (entry.keyval.get() == &keyval) return &entry.value;
  }
  return nullptr;
}

void Attributes::set(const void* handle, Keyval& keyval, AttributeValue value) {
  Ref kept(&keyval);
  erase(handle, keyval);
  entries_.push_back({std::move(kept), value});
}

void Attributes::erase(const void* handle, const Keyval& keyval) {
  const auto has_keyval = [&](const Entry& entry) { return entry.keyval.get() == &keyval; };
  const auto found = std::ranges::find_if(entries_, has_keyval);
  if (found == entries_.end()) return;
  // The callback may itself change the list, or free the keyval.
  Entry entry = *found;
  if (keyval.remove) {
    int code = MPI_SUCCESS;
    {
      const Outside outside;
      code = keyval.remove(handle, keyval.handle(), entry.value);
    }
    check(code);
  }
  entries_.remove_if(has_keyval);
}

void Attributes::erase_all(const void* handle) {
  while (!entries_.empty()) erase(handle, *entries_.back().keyval);
}

void Attributes::copy_to(const void* handle, Attributes& duplicate) {
  for (Entry& entry : std::vector(entries_.begin(), entries_.end())) {
    AttributeValue* const original = find(*entry.keyval);
    if (original == nullptr || !entry.keyval->copy) continue;
    bool keep = false;
    int code = MPI_SUCCESS;
    {
      const Outside outside;
      code = entry.keyval->copy(handle, entry.keyval->handle(), *original, entry.value, keep);
    }
    check(code);
    if (keep) duplicate.entries_.push_back(std::move(entry));
  }
}

}  // namespace handles
