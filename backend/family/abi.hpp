// The standard binary interface of MPI 5, whichever MPI implements it. families.hpp says what each member
// means. Launchers and their variables are those of the implementation's own family.
#pragma once

#include <cstdint>

#include "backend/family/facts.hpp"

namespace family {

struct Abi {
  static constexpr Facts kFacts{
      .name = "abi",
      .title = "the standard ABI",
      .srun_plugin = "",
      .mark = "",
      .sonames = {"libmpi_abi.so.1"},
      .linked_libraries = {},
      .private_libraries = {},
      .bindings = {},
      .shared_memory = {},
      .progress = {},
      .launchers = {},
      .launcher_files = {},
      .launcher_neighbour = "",
      .passing = {},
      .daemons = {},
      .remote_daemons = {},
      .terminators = {},
      .variables = {},
      .rank_variables = {},
      .local_ranks_variable = "",
      .spawn_variable = "",
  };

  using Guest = Abi;
  using Handle = void*;
  // Predefined handles are small numbers, and others are addresses or an implementation's ints.
  static constexpr std::uintptr_t kVirtualMask = std::uintptr_t{3} << 62;
  static constexpr std::uintptr_t kVirtualMark = std::uintptr_t{1} << 62;

  static constexpr bool kChecksEpochs = true;
  static constexpr bool kErrorsDeferToWorld = true;
  static constexpr bool kFileHandlersSetTheCode = true;
  static constexpr bool kReportsUnknownHints = false;
  static constexpr bool kGetStatusReturnsErrors = false;
};

}  // namespace family
