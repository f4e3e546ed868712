// System V objects as the kernel has them.
