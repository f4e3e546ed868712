// Takes what a step has printed back to a cut, so that no line is lost or printed twice.
#pragma once

#include <cstdint>

#include "job/steps.hpp"
#include "shepherd/relaunch.hpp"
#include "shepherd/team.hpp"

namespace shepherd {

// Whether the transcripts are those of this launch's ranks. A job with data sets may have had more.
enum class EarlierRanks { TheSame, Any };

// On every rank. `cut` is a period, or streams::kWholeTranscript.
void put_output_back(Relaunch& launch, Team& team, job::StepId step, std::uint64_t cut, EarlierRanks earlier,
                     streams::PutBack::Elsewhere elsewhere = streams::PutBack::Elsewhere::PrintNothing);

}  // namespace shepherd
