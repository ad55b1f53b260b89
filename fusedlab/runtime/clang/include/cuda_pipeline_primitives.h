// Copies from global to shared memory that run while the thread goes on, in groups that it commits and waits for.
#pragma once

#if __CUDA_ARCH__ >= 800

// PTX wants constants for a copy's size and for the number of groups, so each possible value has its own line.
#define FUSEDLAB_COPY(cache, size)                                           \
  asm volatile("cp.async." cache ".shared.global [%0], [%1], " #size ", %2;" \
               :: "r"(unsigned(__cvta_generic_to_shared(target))), "l"(source), "r"(unsigned(size - zeros)) : "memory")
FUSEDLAB_BUILTIN void __pipeline_memcpy_async(void* target, const void* source, size_t bytes, size_t zeros = 0) {
  if (bytes == 4) FUSEDLAB_COPY("ca", 4);
  else if (bytes == 8) FUSEDLAB_COPY("ca", 8);
  else if (bytes == 16) FUSEDLAB_COPY("cg", 16);
  else assert(bytes == 4 || bytes == 8 || bytes == 16);
}
#undef FUSEDLAB_COPY

FUSEDLAB_BUILTIN void __pipeline_commit() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Waits until at most `pending` of the latest groups are unfinished.
#define FUSEDLAB_WAIT(count) asm volatile("cp.async.wait_group " #count ";" ::: "memory"); break
FUSEDLAB_BUILTIN void __pipeline_wait_prior(size_t pending) {
  switch (pending) {
    case 0: FUSEDLAB_WAIT(0);
    case 1: FUSEDLAB_WAIT(1);
    case 2: FUSEDLAB_WAIT(2);
    case 3: FUSEDLAB_WAIT(3);
    case 4: FUSEDLAB_WAIT(4);
    case 5: FUSEDLAB_WAIT(5);
    case 6: FUSEDLAB_WAIT(6);
    case 7: FUSEDLAB_WAIT(7);
    default: FUSEDLAB_WAIT(8);
  }
}
#undef FUSEDLAB_WAIT

#else  // Older cards copy at once.

FUSEDLAB_BUILTIN void __pipeline_memcpy_async(void* target, const void* source, size_t bytes, size_t zeros = 0) {
  memcpy(target, source, bytes - zeros);
  memset(static_cast<char*>(target) + bytes - zeros, 0, zeros);
}
FUSEDLAB_BUILTIN void __pipeline_commit() {}
FUSEDLAB_BUILTIN void __pipeline_wait_prior(size_t) {}

#endif
