// The MPI families that ckptpmpi knows. Nothing here needs mpi.h, so every layer may use it.
//
// A family NAME is three files, and an entry in kAll:
//   backend/family/NAME.hpp    a struct with the members below
//   backend/family/NAME.cmake  how the build recognises and packages it, and what its Fortran bindings need
//   pmpi/family/NAME.cpp       our stand-ins for the private symbols that its language bindings use
// Other code asks for a property, never for a family by name. The MPI layers are compiled once for each
// family, whose struct is then backend::Home.
//
// The binary interface:
//   kFacts                     see facts.hpp
//   Guest                      the family of the other MPIs under which a job of this one can resume
//   Handle                     int, or a pointer. A file's handle is a pointer in every family
//   kVirtualMask, kVirtualMark the bits that no real handle has, among those that are pointers
// If Guest is another family:
//   Status                     the layout of MPI_Status
//   class_of_error             of a code that MPI made, without calling MPI
// Behaviour that the standard leaves open, and that the layer imitates because programs rely on it:
//   kChecksEpochs              a one-sided call in the wrong epoch is an error
//   kErrorsDeferToWorld        an object that was never given an error handler uses MPI_COMM_WORLD's
//   kFileHandlersSetTheCode    a call on a file returns the code as its error handler left it
//   kReportsUnknownHints       MPI_Comm_get_info gives back keys that mean nothing to MPI
//   kGetStatusReturnsErrors    MPI_Request_get_status returns the error of a failed request, as MPI_Test does
// The Fortran bindings, if it has any:
//   kProfilersSeeFortran       they call MPI_X and not PMPI_X
//   kCopiesFortranKeyvalState  a keyval's callbacks get a copy of its state and not the program's variable
//   predefined_keyval_in_c     of the valid number that Fortran has for it
#pragma once

#include <algorithm>
#include <array>
#include <string>

#include "backend/family/abi.hpp"
#include "backend/family/mpich.hpp"
#include "backend/family/openmpi.hpp"

namespace family {

// Where the rank variables of several are set, the first is believed.
inline constexpr std::array kAll{&OpenMpi::kFacts, &Mpich::kFacts, &Abi::kFacts};

// Whether any family has `name` in that list, as in lists(&Facts::daemons, "orted").
constexpr bool lists(Names Facts::*list, std::string_view name) {
  return std::ranges::any_of(kAll, [&](const Facts* facts) { return (facts->*list).matches(name); });
}

// Null for a library that tells no family.
constexpr const Facts* of_library(std::string_view library) {
  for (const Facts* facts : kAll) {
    if (facts->sonames.matches(library) || facts->linked_libraries.matches(library)) return facts;
  }
  return nullptr;
}

// Null for an unknown name.
constexpr const Facts* named(std::string_view name) {
  const auto found = std::ranges::find(kAll, name, &Facts::name);
  return found != kAll.end() ? *found : nullptr;
}

// Whether several MPIs implement it, with the same values and layouts.
constexpr bool is_standard(const Facts& facts) { return *facts.mark == '\0'; }

// For messages: "srun needs --mpi=pmi2 for MPICH and --mpi=pmix for Open MPI".
inline std::string srun_advice() {
  std::string each;
  for (const Facts* facts : kAll) {
    if (is_standard(*facts)) continue;
    if (!each.empty()) each.insert(0, " and ");
    each.insert(0, std::string("--mpi=").append(facts->srun_plugin).append(" for ").append(facts->title));
  }
  return "srun needs " + each;
}

}  // namespace family
