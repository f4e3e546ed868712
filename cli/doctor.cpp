#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "cli/diagnosis.hpp"
#include "cli/entries.hpp"

namespace cli {
namespace {

const char* name_of(Finding::Verdict verdict) {
  if (verdict == Finding::Verdict::Ok) return "ok";
  return verdict == Finding::Verdict::Warning ? "warning" : "failed";
}

void print_text(const std::vector<Finding>& findings) {
  for (const Finding& finding : findings) {
    fmt::print("{:<8} {}: {}\n", name_of(finding.verdict), finding.check, finding.detail);
    const char* lead = "to mend it,";
    for (const std::string& remedy : finding.remedies)
      fmt::print("{:<8} {} {}\n", "", std::exchange(lead, "or"), remedy);
  }
}

void print_json(const std::vector<Finding>& findings) {
  nlohmann::json all = nlohmann::json::array();
  for (const Finding& finding : findings) {
    all.push_back({{"check", finding.check},
                   {"verdict", name_of(finding.verdict)},
                   {"detail", finding.detail},
                   {"remedies", finding.remedies}});
  }
  fmt::print("{}\n", all.dump(2, ' ', false, nlohmann::json::error_handler_t::replace));
}

}  // namespace

int doctor(const std::string& program, bool json) {
  const std::vector<Finding> findings = diagnose(program);
  (json ? print_json : print_text)(findings);
  return std::ranges::count(findings, Finding::Verdict::Failed, &Finding::verdict) == 0 ? 0 : 1;
}

}  // namespace cli
