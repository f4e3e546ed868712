// The checks of `ckptpmpi doctor`.
#pragma once

#include <string>
#include <vector>

namespace cli {

struct Finding {
  enum class Verdict { Ok, Warning, Failed };

  std::string check;
  Verdict verdict = Verdict::Ok;
  std::string detail;
  std::vector<std::string> remedies;  // any one will do
};

// `program` may be empty.
std::vector<Finding> diagnose(const std::string& program);

}  // namespace cli
