#include "store/rank_writer.hpp"

namespace store {

void RankWriter::put(std::string_view name, std::string_view contents) {
  append(open(name), std::as_bytes(std::span(contents)));
}

void RankWriter::put_records(const base::Records& records) {
  for (const auto& [name, contents] : records) put(std::string(kRecordStreamPrefix) + name, contents);
}

}  // namespace store
