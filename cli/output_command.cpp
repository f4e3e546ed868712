// `ckptpmpi output`: what the job has printed, across its launches.
#include <unistd.h>

#include <cstdio>

#include "base/error.hpp"
#include "cli/commands.hpp"
#include "cli/survey.hpp"
#include "job/steps.hpp"
#include "script/steps.hpp"
#include "streams/transcript.hpp"

namespace cli {

int output(const std::string& dir) {
  require_directory(dir);
  const std::vector<job::StepId> steps = job::step_ids(dir);
  if (steps.empty()) base::fail("{} holds no job's output", dir);
  const std::uint64_t chain = script::details_of(dir, steps.back()).chain;
  for (const job::StepId step : steps) {
    if (script::details_of(dir, step).chain != chain) continue;
    const std::string place = job::transcript_dir(dir, step);
    streams::for_each_line(place, streams::ranks_in_transcripts(place), streams::kWholeTranscript,
                           [](const streams::Line& line) {
                             const bool is_error = line.channel == streams::Channel::LaunchersError ||
                                                   line.channel == streams::Channel::OwnError;
                             if (is_error) std::fflush(stdout);
                             std::fwrite(line.text.data(), 1, line.text.size(), is_error ? stderr : stdout);
                           });
  }
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0)
    base::fail_errno("cannot write to standard output");
  return 0;
}

}  // namespace cli
