// Which MPI a restored rank starts. docs/another-mpi.md says what users see.
//
// | the job                            | runs under                                                      |
// |------------------------------------|-----------------------------------------------------------------|
// | is given `restart --mpi`           | that library                                                    |
// | uses the standard ABI              | the implementation that this launch has                         |
// | has another family's launcher now  | the library beside that launcher                                |
// | any other                          | the family that it last ran under; if that is its own, its copy |
#pragma once

#include <string>

#include "base/records.hpp"
#include "criu_bridge/handover.hpp"

namespace shepherd {

// Sets the members of `handover` that name an MPI, once it has the directory and the tool. `last_family` is
// the one that the checkpoint was taken under. Throws base::Error if the MPI cannot be had.
void choose_mpi(criu_bridge::Handover& handover, const std::string& last_family,
                const base::Records& records);

}  // namespace shepherd
