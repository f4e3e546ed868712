# The stubs that the library exports for MPI's functions: see binding/binding.hpp.

# Goes wherever slot `index` says.
.macro stub name, index
  .balign 8
  .type \name, @function
\name:
  jmp *ckpt_entry_slots + 8 * \index(%rip)
  .size \name, . - \name
.endm

# Where slot `index` leads at first.
.macro first_call index
  mov $\index, %r11d
  jmp ckpt_enter_unresolved
.endm

# Keeps the arguments, of which none is a floating-point number, and their count in %al.
.macro enter_unresolved
ckpt_enter_unresolved:
  .cfi_startproc
  .irp register, rdi, rsi, rdx, rcx, r8, r9, rax
    push %\register
    .cfi_adjust_cfa_offset 8
  .endr
  mov %r11d, %edi
  call ckpt_resolve_entry
  mov %rax, %r11
  .irp register, rax, r9, r8, rcx, rdx, rsi, rdi
    pop %\register
    .cfi_adjust_cfa_offset -8
  .endr
  jmp *%r11
  .cfi_endproc
.endm
