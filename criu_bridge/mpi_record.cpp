#include "criu_bridge/mpi_record.hpp"

#include "backend/family/families.hpp"
#include "base/launcher.hpp"
#include "criu_bridge/fields.hpp"

namespace criu_bridge {

std::string encode(const MpiRecord& record) {
  return Fields()
      .add("home", record.home)
      .add("library", record.library)
      .add("launcher", record.launcher)
      .bytes();
}

MpiRecord decode_mpi_record(const std::string& bytes) {
  const Fields fields(bytes);
  return {fields.text("home"), fields.text("library"), fields.text("launcher")};
}

std::string family_of_launcher() {
  for (const family::Facts* facts : family::kAll) {
    if (!base::variable(facts->local_ranks_variable).empty()) return facts->name;
  }
  return {};
}

}  // namespace criu_bridge
