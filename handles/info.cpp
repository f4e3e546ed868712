#include "handles/info.hpp"

#include <array>

namespace handles {

Hints hints_of(MPI_Info real_info) {
  Hints hints;
  int count = 0;
  if (real_info != MPI_INFO_NULL) check(mpi.Info_get_nkeys(real_info, &count));
  for (int i = 0; i < count; ++i) {
    std::array<char, MPI_MAX_INFO_KEY + 1> key{};
    std::array<char, MPI_MAX_INFO_VAL + 1> value{};
    int found = 0;
    check(mpi.Info_get_nthkey(real_info, i, key.data()));
    check(mpi.Info_get(real_info, key.data(), MPI_MAX_INFO_VAL, value.data(), &found));
    hints.emplace_back(key.data(), value.data());
  }
  return hints;
}

MPI_Info info_of(const Hints& hints) {
  MPI_Info info = MPI_INFO_NULL;
  check(mpi.Info_create(&info));
  for (const auto& [key, value] : hints) {
    const int code = mpi.Info_set(info, key.c_str(), value.c_str());
    // Open MPI puts empty values into info objects of its own making, and lets nobody else.
    if (!value.empty()) check(code);
  }
  return info;
}

void merge_hints(Hints& hints, const Hints& changes) {
  for (const auto& change : changes) {
    const auto found = std::ranges::find(hints, change.first, &Hints::value_type::first);
    if (found == hints.end()) {
      hints.push_back(change);
    } else {
      *found = change;
    }
  }
}

}  // namespace handles
