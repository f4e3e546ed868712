#include "shepherd/java_classes.hpp"

#include <zlib.h>

#include <array>
#include <cstdint>
#include <map>
#include <string>

#include "base/error.hpp"

namespace shepherd {
namespace {

constexpr std::size_t kLargestJarEntry = std::size_t{256} << 20;

std::string_view slice(std::string_view bytes, std::size_t start, std::size_t size) {
  if (start > bytes.size() || size > bytes.size() - start) base::fail("a class or jar is cut short");
  return bytes.substr(start, size);
}

std::size_t big_endian_pair(std::string_view bytes, std::size_t start) {
  const std::string_view pair = slice(bytes, start, 2);
  return std::size_t{static_cast<std::uint8_t>(pair[0])} << 8 | static_cast<std::uint8_t>(pair[1]);
}

template <class Number>
std::size_t little_endian(std::string_view bytes, std::size_t start) {
  Number number = 0;
  slice(bytes, start, sizeof number).copy(reinterpret_cast<char*>(&number), sizeof number);
  return number;
}

std::string inflated(std::string_view packed, std::size_t size) {
  std::string whole(size, '\0');
  z_stream stream{};
  stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(packed.data()));
  stream.avail_in = static_cast<uInt>(packed.size());
  stream.next_out = reinterpret_cast<Bytef*>(whole.data());
  stream.avail_out = static_cast<uInt>(size);
  if (::inflateInit2(&stream, -MAX_WBITS) != Z_OK) throw std::bad_alloc();
  ::inflate(&stream, Z_FINISH);
  ::inflateEnd(&stream);
  return whole;
}

// Goes by the archive's central directory, since an entry's own header may lack its sizes.
void visit_jar(std::string_view bytes, const std::function<void(std::string_view)>& visit, bool is_nested) {
  const std::size_t end = bytes.rfind("PK\5\6");
  const std::size_t directory = end - little_endian<std::uint32_t>(slice(bytes, end, 22), 12);
  // A script that starts the jar may stand before it.
  const std::size_t origin = directory - little_endian<std::uint32_t>(bytes, end + 16);
  for (std::size_t at = directory; at < end;) {
    const std::string_view entry = slice(bytes, at, 46);
    const std::string_view name = slice(bytes, at + entry.size(), little_endian<std::uint16_t>(entry, 28));
    at += entry.size() + name.size() + little_endian<std::uint16_t>(entry, 30) +
          little_endian<std::uint16_t>(entry, 32);
    const bool is_jar = name.ends_with(".jar") && !is_nested;
    const std::size_t size = little_endian<std::uint32_t>(entry, 24);
    if ((!is_jar && !name.ends_with(".class")) || size > kLargestJarEntry) continue;
    const std::size_t start = origin + little_endian<std::uint32_t>(entry, 42);
    const std::string_view header = slice(bytes, start, 30);
    const std::string_view stored = slice(bytes,
                                          start + header.size() + little_endian<std::uint16_t>(header, 26) +
                                              little_endian<std::uint16_t>(header, 28),
                                          little_endian<std::uint32_t>(entry, 20));
    const std::string contents =
        little_endian<std::uint16_t>(entry, 10) == Z_DEFLATED ? inflated(stored, size) : std::string(stored);
    if (is_jar) {
      visit_jar(contents, visit, true);
    } else {
      visit(contents);
    }
  }
}

}  // namespace

std::vector<std::string_view> strings_of_class(std::string_view bytes) {
  constexpr std::uint8_t kText = 1;
  constexpr std::uint8_t kString = 8;
  constexpr std::size_t kPoolStart = 10;
  // By tag: how many bytes follow it. The constants of 8 bytes take two places in the pool.
  constexpr std::array<std::size_t, 21> kSizes{0, 2, 0, 4, 4, 8, 8, 2, 2, 4, 4, 4, 4, 0, 0, 3, 2, 4, 4, 2, 2};
  std::map<std::size_t, std::string_view> texts;
  std::vector<std::size_t> wanted;
  const std::size_t count = big_endian_pair(bytes, kPoolStart - 2);
  for (std::size_t index = 1, at = kPoolStart; index < count; ++index) {
    const std::size_t tag = little_endian<std::uint8_t>(bytes, at++);
    if (tag >= kSizes.size() || kSizes[tag] == 0) break;
    if (tag == kString) wanted.push_back(big_endian_pair(bytes, at));
    if (tag == kText) {
      texts[index] = slice(bytes, at + 2, big_endian_pair(bytes, at));
      at += texts[index].size();
    }
    if (kSizes[tag] == sizeof(std::uint64_t)) ++index;
    at += kSizes[tag];
  }
  std::vector<std::string_view> strings;
  strings.reserve(wanted.size());
  for (const std::size_t index : wanted) strings.push_back(texts[index]);
  return strings;
}

void for_each_class_in_jar(std::string_view bytes, const std::function<void(std::string_view)>& visit) {
  visit_jar(bytes, visit, false);
}

}  // namespace shepherd
