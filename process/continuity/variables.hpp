// The variables that the program has read, which are part of its job's identity. shepherd/variables.hpp
// compares them with a later launch's.
//
// Values are those that the launch gave, whatever the program or MPI have set since.
#pragma once

#include <span>
#include <string>
#include <vector>

#include <optional>
#include <string_view>
#include "base/variables.hpp"

namespace process {

// In the library's constructor.
void note_first_launch();

const base::Variables& launch_variables();

// What the program has used so far. Takes the loader's lock, and needs MPI to have started once.
std::string variables_record();
// A member's part in that, and the record with it added.
std::string variables_used_by_member();
std::string with_members_variables(std::string_view record, std::string_view members);

// In a restored process: the values of the new launch become the job's. Returns its environment, to which
// are added the variables that the program has read and that it lacks, as `ckptpmpi restart` may. With
// `as_it_is`, none is added.
std::vector<std::string> note_new_launch(std::span<const std::string> environment, bool as_it_is);

// The same for a member, whose parents may have set variables of their own. The rank had been launched with
// `former`, and now with `present`.
std::vector<std::string> note_new_launch_of_member(std::span<const std::string> former,
                                                   std::span<const std::string> present);

// A shell or an interpreter gives its children a copy of the environment that it took at its start. Returns
// `environment` with what earlier launches had set replaced by the present launch's; nothing if there is no
// such entry.
std::optional<std::vector<std::string>> with_present_launch(const char* const* environment);

}  // namespace process
