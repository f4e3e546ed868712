// Feeds a target its seeds and mutations of them: the same ones on every run, so that a failure repeats.
#include <array>
#include <random>
#include <string_view>

#include "target.hpp"

namespace {

constexpr int kRounds = 20000;

std::size_t below(std::size_t bound) {
  static std::mt19937_64 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  return random() % bound;
}

void mutate(std::string& input, const std::string& donor) {
  using namespace std::string_view_literals;
  constexpr std::array kAwkward{"\0\0\0\0"sv,
                                "\xff\xff\xff\xff"sv,
                                "\xff\xff\xff\x7f"sv,
                                "-1"sv,
                                "1e999"sv,
                                "99999999999999999999"sv,
                                "nan"sv,
                                "[["sv,
                                "%"sv,
                                "null"sv};
  const std::size_t at = below(input.size() + 1);
  const std::string_view token = kAwkward.at(below(kAwkward.size()));
  const auto byte = static_cast<char>(below(256));
  switch (below(7)) {
    case 0:
      input.replace(at, 1, 1, byte);
      break;
    case 1:
      input.replace(at, 1, 1, static_cast<char>(input[at] ^ (1 << below(8))));
      break;
    case 2:
      input.erase(at, below(16));
      break;
    case 3:
      input.resize(at);
      break;
    case 4:
      input.insert(at, token);
      break;
    case 5:
      input.replace(at, token.size(), token);
      break;
    default:
      input.insert(at, donor, below(donor.size() + 1), below(64));
  }
}

void feed(const std::string& input) {
  LLVMFuzzerTestOneInput(reinterpret_cast<const std::uint8_t*>(input.data()), input.size());
}

}  // namespace

int main() {
  const std::vector<std::string> seeds = fuzz::seeds();
  for (const std::string& seed : seeds) feed(seed);
  for (int round = 0; round < kRounds; ++round) {
    std::string input = seeds[below(seeds.size())];
    for (std::size_t left = 1 + below(3); left > 0; --left) mutate(input, seeds[below(seeds.size())]);
    feed(input);
  }
}
