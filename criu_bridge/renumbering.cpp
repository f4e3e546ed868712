#include "criu_bridge/renumbering.hpp"

#include <fmt/core.h>

#include "base/words.hpp"

namespace criu_bridge {

std::string Renumbering::encode() const {
  std::string text;
  for (const std::vector<Pair>* list : {&processes, &groups, &sessions}) {
    for (const Pair& pair : *list) text += fmt::format("{}={} ", pair.shown, pair.kernel);
    text += ';';
  }
  return text;
}

Renumbering Renumbering::decode(std::string_view text) {
  Renumbering numbers;
  for (std::vector<Pair>* list : {&numbers.processes, &numbers.groups, &numbers.sessions}) {
    const std::string_view part = text.substr(0, text.find(';'));
    text.remove_prefix(std::min(text.size(), part.size() + 1));
    for (const std::string_view pair : base::split(part, " ")) {
      list->push_back({static_cast<pid_t>(base::to_number(pair)),
                       static_cast<pid_t>(base::to_number(pair.substr(pair.find('=') + 1)))});
    }
  }
  return numbers;
}

}  // namespace criu_bridge
