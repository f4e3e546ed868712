// The variables that the program has read, which are part of its job's identity. shepherd/variables.hpp
// compares them with a later launch's.
//
// Values are those that the launch gave, whatever the program or MPI have set since.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/variables.hpp"

namespace process {

// In the library's constructor.
void note_first_launch();

const base::Variables& launch_variables();

// What the program has used so far. Takes the loader's lock, and needs MPI to have started once.
std::string variables_record();

// In a restored process: the values of the new launch become the job's. Returns its environment, to which
// are added the variables that the program has read and that it lacks, as `ckptpmpi restart` may. With
// `as_it_is`, none is added.
std::vector<std::string> note_new_launch(std::span<const std::string> environment, bool as_it_is);

}  // namespace process
