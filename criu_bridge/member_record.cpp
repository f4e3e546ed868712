#include "criu_bridge/member_record.hpp"

#include "base/error.hpp"
#include "base/words.hpp"
#include "criu_bridge/fields.hpp"

namespace criu_bridge {

// Each "process" is a row of numbers, to which a later release may add. The status is one more than it was.
std::string encode(const MemberRecord& record) {
  Fields fields;
  for (const MemberRecord::Process& one : record.processes) {
    fields.add("process", fmt::format("{} {} {} {} {} {} {}", one.pid, one.kernel_pid, one.parent, one.group,
                                      one.session, one.image, one.status.value_or(-1) + 1));
  }
  for (const std::string& entry : record.launch) fields.add("env", entry);
  return fields.bytes();
}

MemberRecord decode_member_record(std::string_view bytes) {
  constexpr std::size_t kColumns = 7;
  const Fields fields{std::string(bytes)};
  MemberRecord record{{}, fields.all("env")};
  for (const std::string& row : fields.all("process")) {
    const std::vector<std::string_view> words = base::split(row, " ");
    if (words.size() < kColumns) base::fail("the record of the rank's processes cannot be read");
    const auto at = [&](std::size_t column) { return static_cast<int>(base::to_number(words[column])); };
    record.processes.push_back(
        {at(0), at(1), at(2), at(3), at(4), at(5), at(6) != 0 ? std::optional(at(6) - 1) : std::nullopt});
  }
  return record;
}

std::string stream_prefix(int image) { return image == 0 ? "" : fmt::format("member {}/", image); }

}  // namespace criu_bridge
