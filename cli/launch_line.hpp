// The command that `ckptpmpi run` launches. It is a list of words and never meets a shell.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/settings.hpp"

namespace cli {

// As the shell would find it; the name itself if it does not.
std::string find_program(const std::string& name);

class LaunchLine {
 public:
  explicit LaunchLine(std::vector<std::string> words) : words_(std::move(words)) {}

  // What the ranks will see: our environment, under what the words set in any launcher's manner
  // (`-x NAME=value`, `-genv NAME value`, `--export=ALL,NAME=value`, `env NAME=value`).
  base::Settings settings() const;

  // In our environment, and wherever the words set it.
  void set(const std::string& name, const std::string& value);

  // Wherever the words set it.
  void change(std::string_view name, const std::function<std::string(std::string_view)>& value);

  const std::vector<std::string>& words() const { return words_; }
  bool has_rank_placeholder() const;
  std::vector<std::string> words_for(int ranks) const;  // with each {n} filled in

 private:
  struct Assignment {
    std::string name;
    std::size_t word;
    std::size_t start;  // of the value
    std::size_t size;
  };

  std::vector<Assignment> assignments(std::string_view prefix) const;

  std::vector<std::string> words_;
};

}  // namespace cli
