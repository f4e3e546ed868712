#include "cli/outlook.hpp"

#include <unistd.h>

#include "cli/file_conditions.hpp"
#include "store/disk.hpp"
#include "store/lock.hpp"
#include "store/moves.hpp"
#include "store/outage.hpp"

namespace cli {
namespace {

std::string why_files_refuse(const base::Settings& settings, const store::Manifest& manifest) {
  FileConditions conditions(settings, manifest.id, FileConditions::Viewpoint::Anywhere);
  for (int rank = 0; rank < manifest.job.ranks; ++rank) {
    UsedFiles files(settings, manifest, rank);
    if (std::string refusal = conditions.judge(files).refusal; !refusal.empty()) return refusal;
  }
  return {};
}

}  // namespace

std::string why_not_resumable(const Entry& entry) {
  if (!entry.checkpoint.manifest || !entry.data_set.empty()) return {};
  const store::Manifest& manifest = *entry.checkpoint.manifest;
  base::Settings settings = base::read_settings(environ);
  settings.dir = store::real_path(entry.dir);
  if (const auto move = store::moved_along(manifest.job, settings.dir)) {
    const std::string working_dir = base::map_path({*move}, manifest.job.identities.front().working_dir);
    if (store::exists(working_dir)) settings.path_map = store::moves_for(manifest.job, working_dir, settings);
  }
  try {
    std::string why = process::files::why_roll_back_is_refused(settings.dir, manifest.id, settings);
    if (why.empty() && entry.checkpoint.superseded && latest(entry.dir)) {
      why =
          "the job has since started afresh or gone back to an older checkpoint. Only 'restart --id' takes "
          "it";
    }
    if (why.empty() && !store::live_owner(settings.dir)) why = why_files_refuse(settings, manifest);
    // A job may have started meanwhile, and dropped it.
    return store::exists(store::checkpoint_dir(settings.dir, manifest.id)) ? why : "";
  } catch (const store::Unreadable&) {
    throw;
  } catch (const base::Error& error) {
    return store::exists(store::checkpoint_dir(settings.dir, manifest.id)) ? error.what() : "";
  }
}

}  // namespace cli
