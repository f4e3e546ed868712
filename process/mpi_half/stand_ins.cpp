#include "process/mpi_half/stand_ins.hpp"

#include <array>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <ctime>

namespace process {
namespace {

using Generator = std::array<unsigned short, 3>;

constinit std::atomic<bool> own_numbers{false};
constinit Generator generator{};

void reseed(unsigned long seed) {
  generator = {0, static_cast<unsigned short>(seed), static_cast<unsigned short>(seed >> 16)};
}

void own_srandom(unsigned seed) { own_numbers ? reseed(seed) : ::srandom(seed); }
void own_srand48(long seed) { own_numbers ? reseed(static_cast<unsigned long>(seed)) : ::srand48(seed); }
long own_random() { return own_numbers ? ::nrand48(generator.data()) : ::random(); }
int own_rand() { return static_cast<int>(own_random()); }
long own_lrand48() { return own_numbers ? ::nrand48(generator.data()) : ::lrand48(); }
double own_drand48() { return own_numbers ? ::erand48(generator.data()) : ::drand48(); }

char* own_strtok(char* text, const char* separators) {
  static constinit char* rest = nullptr;
  return ::strtok_r(text, separators, &rest);
}

std::tm* own_localtime(const std::time_t* time) {
  static constinit std::tm result{};
  return ::localtime_r(time, &result);
}

std::tm* own_gmtime(const std::time_t* time) {
  static constinit std::tm result{};
  return ::gmtime_r(time, &result);
}

char* own_ctime(const std::time_t* time) {
  static constinit std::array<char, 32> result{};
  return ::ctime_r(time, result.data());
}

}  // namespace

std::uintptr_t stand_in_for(std::string_view name) {
  if (name == "srand" || name == "srandom") return word(own_srandom);
  if (name == "srand48") return word(own_srand48);
  if (name == "rand") return word(own_rand);
  if (name == "random") return word(own_random);
  if (name == "lrand48") return word(own_lrand48);
  if (name == "drand48") return word(own_drand48);
  if (name == "strtok") return word(own_strtok);
  if (name == "localtime") return word(own_localtime);
  if (name == "gmtime") return word(own_gmtime);
  return name == "ctime" ? word(own_ctime) : 0;
}

void give_mpi_own_random_numbers(bool on) { own_numbers = on; }

}  // namespace process
