#include "process/mpi_half/private_libc_state.hpp"

#include <array>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <ctime>

namespace process {
namespace {

struct PrivateLibcState {
  std::atomic<bool> own_numbers{false};
  std::array<unsigned short, 3> generator{};
  char* rest_of_tokens = nullptr;
  std::tm local_time{};
  std::tm universal_time{};
  std::array<char, 32> time_text{};
};
// Global, since MPI calls the functions below in place of libc's.
constinit PrivateLibcState mpis_own;

void reseed(unsigned long seed) {
  mpis_own.generator = {0, static_cast<unsigned short>(seed), static_cast<unsigned short>(seed >> 16)};
}

void own_srandom(unsigned seed) { mpis_own.own_numbers ? reseed(seed) : ::srandom(seed); }
void own_srand48(long seed) {
  mpis_own.own_numbers ? reseed(static_cast<unsigned long>(seed)) : ::srand48(seed);
}
long own_random() { return mpis_own.own_numbers ? ::nrand48(mpis_own.generator.data()) : ::random(); }
int own_rand() { return static_cast<int>(own_random()); }
long own_lrand48() { return mpis_own.own_numbers ? ::nrand48(mpis_own.generator.data()) : ::lrand48(); }
double own_drand48() { return mpis_own.own_numbers ? ::erand48(mpis_own.generator.data()) : ::drand48(); }

char* own_strtok(char* text, const char* separators) {
  return ::strtok_r(text, separators, &mpis_own.rest_of_tokens);
}
std::tm* own_localtime(const std::time_t* time) { return ::localtime_r(time, &mpis_own.local_time); }
std::tm* own_gmtime(const std::time_t* time) { return ::gmtime_r(time, &mpis_own.universal_time); }
char* own_ctime(const std::time_t* time) { return ::ctime_r(time, mpis_own.time_text.data()); }

}  // namespace

std::uintptr_t private_version_of(std::string_view name) {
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

void give_mpi_own_random_numbers(bool on) { mpis_own.own_numbers = on; }

}  // namespace process
