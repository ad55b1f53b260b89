// Copies from global to shared memory that run while the thread goes on, and the barrier that tells when they land.
#pragma once

__device__ inline unsigned shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

// An `mbarrier`. A phase completes once its arrivals and the bytes announced to it are in, and the next phase begins.
// `wait` names a phase by its parity: 0 for the first, 1 for the second, 0 for the third.
struct Barrier {
  unsigned long long state;

  __device__ void expect_arrivals(int count) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(this)), "r"(count) : "memory");
  }

  __device__ void arrive() {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared_address(this)) : "memory");
  }

  // Arrives at the moment when all of this thread's `copy_async` calls so far have landed.
  __device__ void arrive_after_copies() {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(shared_address(this)) : "memory");
  }

  __device__ void expect_bytes(int bytes) {
    asm volatile("mbarrier.expect_tx.relaxed.cta.shared::cta.b64 [%0], %1;" ::"r"(shared_address(this)), "r"(bytes)
                 : "memory");
  }

  __device__ void wait(int parity) {
    int open;
    do {
      asm volatile("{.reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.b32 %0, 1, 0, p;}"
                   : "=r"(open)
                   : "r"(shared_address(this)), "r"(parity)
                   : "memory");
    } while (!open);
  }
};

// Makes freshly initialised barriers visible to the copy engine, and puts earlier loads and stores before its copies.
__device__ inline void publish_barriers() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// Copies one or four floats. If `exists` is false it reads nothing and writes zeros.
template <int WIDTH>
__device__ inline void copy_async(float* target, const float* source, bool exists) {
  static_assert(WIDTH == 1 || WIDTH == 4, "copy_async moves one float or four");
  const int bytes = exists ? 4 * WIDTH : 0;
  if constexpr (WIDTH == 4) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(target)), "l"(source),
                 "r"(bytes));
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(shared_address(target)), "l"(source), "r"(bytes));
  }
}

__device__ inline void wait_for_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

// One thread has the copy engine (TMA) fill a whole array. The barrier's phase cannot complete before it has landed.
template <class Element, int COUNT>
__device__ inline void copy_bulk(Element (&target)[COUNT], const Element* source, Barrier& barrier) {
  static_assert(sizeof(target) % 16 == 0, "a bulk copy moves a multiple of 16 bytes");
  barrier.expect_bytes(sizeof(target));
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(
                   shared_address(target)),
               "l"(source), "n"(sizeof(target)), "r"(shared_address(&barrier))
               : "memory");
}
