#include "shepherd/output.hpp"

#include "streams/transcript.hpp"

namespace shepherd {

void put_output_back(Relaunch& launch, Team& team, job::StepId step, std::uint64_t cut, EarlierRanks earlier,
                     streams::PutBack::Elsewhere elsewhere) {
  if (step == 0) return;
  const std::string place = job::transcript_dir(launch.settings.dir, step);
  const std::string word = team.all_say([&] { return launch.output->mend(place, cut, elsewhere); });
  team.all_do([&] {
    launch.output->print_own_lines(place, cut, word);
    if (cut == streams::kWholeTranscript) return;
    const std::vector<int> ranks =
        earlier == EarlierRanks::TheSame ? std::vector{team.rank()} : streams::ranks_in_transcripts(place);
    for (const int rank : ranks) {
      if (rank % team.ranks() == team.rank()) streams::cut_transcript(place, rank, cut);
    }
  });
}

}  // namespace shepherd
