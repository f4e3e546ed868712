// What a launch is to the steps that its directory remembers.
//
// The library's constructor can compare only programs, arguments and directories. Variables, standard input
// and the place in the script are known to rank 0 alone, so its shepherd makes this choice for all.
#pragma once

#include <string>

#include "base/settings.hpp"
#include "job/steps.hpp"
#include "streams/input.hpp"
#include "streams/relatives.hpp"

namespace shepherd {

struct StepChoice {
  enum class Action : char {
    GoOn = 'g',      // it is the unfinished job
    Skip = 's',      // it is `step`, which has finished, of a script that has not
    SkipDone = 'd',  // it is `step`, and the whole script has finished
    Afresh = 'a',    // it is something new
    Redo = 'r',      // it is `step`, whose files have changed, so the script goes on from there
  };

  Action action = Action::GoOn;
  job::StepId step = 0;

  std::string encode() const;
  static StepChoice decode(const std::string& text);
};

// Changes nothing. Throws base::Error if the launch must be refused.
StepChoice choose_step(const base::Settings& settings, const store::JobIdentity& identity, int ranks,
                       const streams::ScriptRun& run, streams::Feed& input);

}  // namespace shepherd
