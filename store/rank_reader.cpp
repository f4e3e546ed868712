#include "store/rank_reader.hpp"

#include <cstring>

#include "store/rank_writer.hpp"

namespace store {

void RankReader::read(std::string_view name, std::uint64_t offset, std::span<std::byte> into) {
  read(name, offset, into.size(), [&into](std::span<const std::byte> bytes) {
    std::memcpy(into.data(), bytes.data(), bytes.size());
    into = into.subspan(bytes.size());
  });
}

std::string RankReader::get(std::string_view name) {
  std::string contents(size(name).value_or(0), '\0');
  read(name, 0, std::as_writable_bytes(std::span(contents)));
  return contents;
}

base::Records RankReader::records() {
  base::Records records;
  for (const std::string& name : streams()) {
    if (name.starts_with(kRecordStreamPrefix)) records[name.substr(kRecordStreamPrefix.size())] = get(name);
  }
  return records;
}

}  // namespace store
