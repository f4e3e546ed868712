// The restart of ranks that MPI_Comm_spawn had started.
//
// The launcher starts only their parents. Once those run MPI again, they spawn `ckptpmpi restart`, and these
// shepherds form a second team. By then the first has chosen the checkpoint and rolled the shared files back.
#pragma once

#include "criu_bridge/handover.hpp"
#include "shepherd/relaunch.hpp"
#include "shepherd/team.hpp"

namespace shepherd {

// For the first team: reads this shepherd's share of their images, since it alone can go back to an older
// checkpoint. Throws store::Damaged.
void check_spawned_images(const store::Store& store, const store::Manifest& manifest, int rank);
// For its rank 0. Throws base::Error.
void note_hosts_of_parents(const std::string& dir, const std::vector<std::uint64_t>& hosts);

// Returns the rank's wait status.
int resume_spawned(Relaunch& launch, criu_bridge::Handover handover);

}  // namespace shepherd
