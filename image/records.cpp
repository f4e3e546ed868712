#include "image/records.hpp"

namespace image {
namespace {

constexpr std::string_view kRecordPrefix = "record ";

}  // namespace

void save_records(store::RankWriter& writer, const base::Records& records) {
  for (const auto& [name, contents] : records) writer.put(std::string(kRecordPrefix) + name, contents);
}

base::Records load_records(store::RankReader& reader) {
  base::Records records;
  for (const std::string& name : reader.streams()) {
    if (name.starts_with(kRecordPrefix)) records[name.substr(kRecordPrefix.size())] = reader.get(name);
  }
  return records;
}

}  // namespace image
