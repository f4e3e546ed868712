#include "platform/return_point.hpp"

#include <unwind.h>

namespace arch {
namespace {

// DWARF's numbers for rbx, rbp and r12 to r15. The stack pointer and the return address follow them.
constexpr std::array kPreserved{3, 6, 12, 13, 14, 15};

struct OwnerSearch {
  std::uintptr_t local = 0;
  ReturnPoint last{};
  bool passed = false;
};

_Unwind_Reason_Code visit_frame(_Unwind_Context* frame, void* argument) {
  auto& search = *static_cast<OwnerSearch*>(argument);
  const std::uintptr_t stack = _Unwind_GetCFA(frame);
  search.passed = stack > search.local;
  if (search.passed) return _URC_NORMAL_STOP;
  std::size_t next = 0;
  for (const int number : kPreserved) search.last.registers[next++] = _Unwind_GetGR(frame, number);
  search.last.registers[next++] = stack;
  search.last.registers[next] = _Unwind_GetIP(frame);
  return _URC_NO_REASON;
}

}  // namespace

std::optional<ReturnPoint> return_point_of_owner(const void* local) {
  OwnerSearch search{reinterpret_cast<std::uintptr_t>(local)};
  _Unwind_Backtrace(visit_frame, &search);
  const bool found = search.passed && search.last.registers.back() != 0;
  return found ? std::optional(search.last) : std::nullopt;
}

void return_to(const ReturnPoint& point, int result) {
  asm volatile(R"(
    movq 0(%0), %%rbx
    movq 8(%0), %%rbp
    movq 16(%0), %%r12
    movq 24(%0), %%r13
    movq 32(%0), %%r14
    movq 40(%0), %%r15
    movq 56(%0), %%rcx
    movq 48(%0), %%rsp
    jmp *%%rcx)"
               :
               : "D"(point.registers.data()), "a"(result)
               : "memory");
  __builtin_unreachable();
}

}  // namespace arch
