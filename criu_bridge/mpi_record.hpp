// What a rank tells the shepherds about its MPI, from which they choose the one that it resumes under.
#pragma once

#include <string>

namespace criu_bridge {

// In place of a family's name, for a checkpoint that was taken while no MPI ran.
inline constexpr const char* kNoMpi = "none";

inline constexpr const char* kMpiRecord = "mpi";  // among a rank's records
// Variables for a shepherd: the MPI that the program loads in this launch, and the one that the user has
// named.
inline constexpr const char* kLinkedMpi = "CKPTPMPI_LINKED_MPI";
inline constexpr const char* kChosenMpi = "CKPTPMPI_CHOSEN_MPI";

struct MpiRecord {
  std::string home;      // the family that the program was compiled for
  std::string library;   // the file that it loaded
  std::string launcher;  // family_of_launcher()
};

std::string encode(const MpiRecord& record);
MpiRecord decode_mpi_record(const std::string& bytes);

// The family whose own launcher has started this process. Empty for srun and the like, which serve several.
std::string family_of_launcher();

}  // namespace criu_bridge
