// The one binary encoding of stored records. Released checkpoints need it, for the chunk index and for the
// description of a data set's arrays, so it cannot change. Use it elsewhere only for what JSON (manifest.hpp)
// would make slow or large, such as a list with an entry for each file.
//
// Encoder and Decoder have the same methods, so that one function template describes a record for both
// directions. Decoding throws Damaged.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <vector>

#include "store/manifest.hpp"

namespace store {

static_assert(std::endian::native == std::endian::little, "numbers are stored as they lie in memory");

inline void require(bool holds, const char* otherwise) {
  if (!holds) throw Damaged(otherwise);
}

class Encoder {
 public:
  template <class... Plain>
  void fields(const Plain&... values) {
    (bytes.append(reinterpret_cast<const char*>(&values), sizeof values), ...);
  }

  template <class Items>
  void array(const Items& items) {
    fields(static_cast<std::uint32_t>(items.size()));
    bytes.append(reinterpret_cast<const char*>(items.data()), items.size() * sizeof(items[0]));
  }

  template <class Item, class Each>
  void list(const std::vector<Item>& items, Each each) {
    fields(static_cast<std::uint32_t>(items.size()));
    for (const Item& item : items) each(item);
  }

  std::string bytes;
};

// Allocates only for bytes that are there, whatever the counts claim.
class Decoder {
 public:
  explicit Decoder(std::string_view bytes) : rest(bytes) {}

  template <class... Plain>
  void fields(Plain&... values) {
    (std::memcpy(&values, take(sizeof values).data(), sizeof values), ...);
  }

  template <class Items>
  void array(Items& items) {
    const std::string_view bytes = take(count() * sizeof(items[0]));
    items.resize(bytes.size() / sizeof(items[0]));
    bytes.copy(reinterpret_cast<char*>(items.data()), bytes.size());
  }

  template <class Item, class Each>
  void list(std::vector<Item>& items, Each each) {
    for (std::size_t left = count(); left > 0; --left) each(items.emplace_back());
  }

  std::string_view rest;

 private:
  std::string_view take(std::size_t size) {
    require(size <= rest.size(), "it is cut short");
    rest.remove_prefix(size);
    return {rest.data() - size, size};
  }

  std::size_t count() {
    std::uint32_t value = 0;
    fields(value);
    return value;
  }
};

}  // namespace store
