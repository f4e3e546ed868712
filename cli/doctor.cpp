#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "cli/diagnosis.hpp"
#include "cli/entries.hpp"
#include "cli/output.hpp"

namespace cli {
namespace {

const char* name_of(Finding::Verdict verdict) {
  if (verdict == Finding::Verdict::Ok) return "ok";
  return verdict == Finding::Verdict::Warning ? "warning" : "failed";
}

void print_for_people(const std::vector<Finding>& findings) {
  for (const Finding& finding : findings) {
    print_line(fmt::format("{:<8} {}: {}", name_of(finding.verdict), finding.check, finding.detail));
    const char* lead = "to mend it,";
    for (const std::string& remedy : finding.remedies) {
      print_line(fmt::format("{:<8} {} {}", "", std::exchange(lead, "or"), remedy));
    }
  }
}

void print_for_scripts(const std::vector<Finding>& findings) {
  std::vector<JsonObject> all;
  all.reserve(findings.size());
  for (const Finding& finding : findings) {
    all.push_back({{"check", finding.check},
                   {"verdict", std::string(name_of(finding.verdict))},
                   {"detail", finding.detail},
                   {"remedies", finding.remedies}});
  }
  print_json(all);
}

}  // namespace

int doctor(const std::string& program, Format format) {
  const std::vector<Finding> findings = diagnose(program);
  (format == Format::Json ? print_for_scripts : print_for_people)(findings);
  return std::ranges::count(findings, Finding::Verdict::Failed, &Finding::verdict) == 0 ? 0 : 1;
}

}  // namespace cli
