// Prints what one cut costs the control plane, against the number of simulated ranks.
// Usage: protocol_scaling [MOST_RANKS]
#include <fmt/core.h>
#include <malloc.h>

#include <cstdio>
#include <cstdlib>
#include <new>

#include "simulator/world.hpp"

namespace {

std::size_t live_bytes = 0;

void measure(const char* name, simulator::Program program) {
  using simulator::Micros;
  simulator::World world(std::move(program), {.latency = Micros(20), .jitter = Micros(20)}, 1);
  world.run_for(Micros(300));
  world.freeze();
  const simulator::Counts counts = world.counts();
  const int ranks = world.application().ranks();
  const std::size_t before = live_bytes;
  world.drop_root();
  std::puts(fmt::format("| {} | {} | {} | {} | {:.1f} | {:.1f} | {:.1f} |", name, ranks, counts.waves,
                        counts.rounds, static_cast<double>(counts.messages) / ranks,
                        static_cast<double>(counts.root_bytes) / 1024,
                        static_cast<double>(before - live_bytes) / 1024)
                .c_str());
}

}  // namespace

void* operator new(std::size_t size) {
  void* memory = std::malloc(size);
  if (memory == nullptr) throw std::bad_alloc();
  live_bytes += ::malloc_usable_size(memory);
  return memory;
}

[[gnu::noinline]] void operator delete(void* memory) noexcept {
  live_bytes -= ::malloc_usable_size(memory);
  std::free(memory);
}

void operator delete(void* memory, std::size_t /*size*/) noexcept { operator delete(memory); }

int main(int argc, char** argv) try {
  const long most = argc > 1 ? std::strtol(argv[1], nullptr, 10) : 100'000;
  std::puts(
      "| program | ranks | waves | rounds | messages a rank | KiB to the root | KiB held by the root |");
  std::puts("|---|---:|---:|---:|---:|---:|---:|");
  for (int ranks = 10; ranks <= most; ranks *= 10) measure("allreduce", simulator::reducing_program(ranks));
  for (const int side : {3, 10, 32, 100, 316}) {
    if (long{side} * side <= most) measure("2-D grid", simulator::grid_program(side));
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
