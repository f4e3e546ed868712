// Include platform/arch.hpp, which picks the processor.
#pragma once

// Defines vfork() around two functions with C linkage: `void before()`, and `pid_t after(long result)`, which
// runs in both processes. The child overwrites the parent's return address, so that is kept in a register.
#define CKPT_DEFINE_VFORK(before, after) \
  asm(".pushsection .text\n"             \
      ".globl vfork\n"                   \
      ".type vfork, @function\n"         \
      "vfork:\n"                         \
      "  subq $8, %rsp\n"                \
      "  call " #before                  \
      "\n"                               \
      "  addq $8, %rsp\n"                \
      "  popq %rdi\n"                    \
      "  movl $58, %eax\n"               \
      "  syscall\n"                      \
      "  pushq %rdi\n"                   \
      "  movq %rax, %rdi\n"              \
      "  jmp " #after                    \
      "\n"                               \
      ".size vfork, . - vfork\n"         \
      ".popsection")
