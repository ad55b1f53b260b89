// From Hopper on, a kernel may be started while the one before it in the stream still runs, which hides the
// microseconds that a start takes. It must then wait for that kernel before it touches global memory.
#pragma once

// Every kernel that the package launches begins with this.
__device__ inline void await_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
  asm volatile("griddepcontrol.launch_dependents;");  // the next kernel may now start early in its turn
#endif
}
