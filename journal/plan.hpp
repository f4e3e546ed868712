// The steps that take the files of one domain back to a cut, and why that would not be right.
#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "base/paths.hpp"
#include "base/settings.hpp"
#include "journal/activity.hpp"
#include "journal/obstacles.hpp"
#include "journal/paths.hpp"
#include "journal/section.hpp"

namespace journal {

// Changes nothing. Throws base::Error only if the journal cannot be read.
class RollbackPlan {
 public:
  // `sections` are oldest first, and not loaded. With `starts_afresh` the program will run from its
  // beginning, on whatever the user has made of its files since.
  RollbackPlan(const base::Settings& settings, std::vector<Section> sections, const Activity& activity,
               bool starts_afresh);

  // With today's paths.
  const std::vector<Section>& sections() const { return sections_; }
  bool is_to_be_undone(const Step& step) const;

  // Each refuses the restart, unless CKPT_ACCEPT allows it. The files that they name then stay as they are.
  const std::vector<Obstacle>& obstacles() const { return obstacles_; }
  const std::set<std::string>& edited() const { return edited_; }  // which stay anyway

  // Whether it is no loss if `path` is gone. What the job needs of its scratch files is in its images.
  bool may_vanish(const std::string& path) const;

 private:
  void locate(Record& record, const Section& section) const;
  bool is_left_alone(const std::string& path) const;
  void hold_steps_for_missing_paths();
  void hold_steps_before_held_renames();
  void weigh(Obstacle obstacle);

  base::Settings settings_;
  Exclusions excluded_;
  std::vector<Section> sections_;
  bool starts_afresh_;
  std::vector<std::string> temporary_dirs_;
  std::set<base::FileId> launch_outputs_;
  std::vector<Obstacle> obstacles_;
  std::set<std::string> edited_;
  std::set<std::string> staying_;
};

}  // namespace journal
