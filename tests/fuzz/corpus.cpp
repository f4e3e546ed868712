// Under libFuzzer: puts a target's seeds into the corpus directory, which is the last argument.
#include <fstream>

#include "target.hpp"

// NOLINTNEXTLINE(readability-identifier-naming,readability-non-const-parameter): libFuzzer's declaration
extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  const std::string corpus = (*argv)[*argc - 1];
  int number = 0;
  for (const std::string& seed : fuzz::seeds())
    std::ofstream(corpus + "/seed-" + std::to_string(++number)) << seed;
  return 0;
}
