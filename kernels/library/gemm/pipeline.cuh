// A warp-specialised pipeline, as in lesson 12: a ring of stages in shared memory. One warpgroup, the producer, fills
// stages, and two others, the consumers, multiply them. So loads run several stages ahead, even across a tile's end.
#pragma once

#include "common/index.cuh"
#include "common/wgmma.cuh"

constexpr int WARPGROUP = 4 * WARP;
constexpr int CONSUMERS = 2;  // while one prepares its operands, the tensor cores work for the other
constexpr int PIPELINE_THREADS = (CONSUMERS + 1) * WARPGROUP;
// A thread starts with 168 registers, its share of 65536. The producer gives up 112, so each consumer can gain 56.
constexpr int PRODUCER_REGISTERS = 56, CONSUMER_REGISTERS = 224;

// A barrier for the consumers alone. Number 0 is that of `__syncthreads`.
__device__ inline void sync_consumers() { asm volatile("bar.sync 1, %0;" ::"n"(CONSUMERS * WARPGROUP) : "memory"); }

// One role's place in the ring. If EDITED, a stage that has landed is not full until the producer has edited it.
template <class Stage, int STAGES, bool EDITED = false>
class Pipeline {
 public:
  struct Ring {
    Stage stages[STAGES];
    Barrier landed[STAGES];
    Barrier full[STAGES];
    Barrier empty[STAGES];
  };

  __device__ explicit Pipeline(Ring& ring) : ring(ring) {}

  // Waits until the next stage is free, then has `start_copies(stage, barrier)` fill it.
  template <class StartCopies>
  __device__ void produce(StartCopies start_copies) {
    ring.empty[slot].wait(lap ^ 1);  // the previous lap's phase. A new barrier takes parity 1 as already complete
    Barrier& landed = EDITED ? ring.landed[slot] : ring.full[slot];
    start_copies(ring.stages[slot], landed);
    landed.arrive_after_copies();
    advance();
  }

  // Waits until the next stage has landed, and calls `change(stage)`. For a copy of the producer's pipeline, which
  // follows a few stages behind it.
  template <class Change>
  __device__ void edit(Change change) {
    ring.landed[slot].wait(lap);
    change(ring.stages[slot]);
    publish_barriers();  // the same fence shows these writes to wgmma, and puts them before the copy engine's next
    ring.full[slot].arrive();
    advance();
  }

  // Waits until the next stage is full, calls `use(stage)`, and frees it. `use` must end by waiting for a `wgmma`:
  // the copy engine could overtake a load that came after the last one.
  template <class Use>
  __device__ void consume(Use use) {
    ring.full[slot].wait(lap);
    use(ring.stages[slot]);
    ring.empty[slot].arrive();
    advance();
  }

 private:
  __device__ void advance() {
    if (++slot < STAGES) return;
    slot = 0;
    lap ^= 1;
  }

  Ring& ring;
  int slot = 0;
  int lap = 0;  // of the ring, modulo 2: the parity of the barriers' current phase
};

// Splits a block into its two roles. Each gets the pipeline and its index in that role.
// Each consumer thread gets SHIFTED more registers than usual, or fewer, and the producer what that leaves.
template <class Stage, int STAGES, bool EDITED = false, int SHIFTED = 0, class Producer, class Consumer>
__device__ inline void run_pipeline(Producer producer, Consumer consumer) {
  using Ring = typename Pipeline<Stage, STAGES, EDITED>::Ring;
  extern __shared__ __align__(alignof(Stage)) char ring_memory[];
  Ring& ring = *reinterpret_cast<Ring*>(ring_memory);
  if (threadIdx.x < STAGES) {
    if constexpr (EDITED) ring.landed[threadIdx.x].expect_arrivals(WARPGROUP);
    ring.full[threadIdx.x].expect_arrivals(WARPGROUP);
    ring.empty[threadIdx.x].expect_arrivals(CONSUMERS * WARPGROUP);
    publish_barriers();
  }
  __syncthreads();

  Pipeline<Stage, STAGES, EDITED> pipeline(ring);
  if (threadIdx.x >= CONSUMERS * WARPGROUP) {
    shrink_registers<PRODUCER_REGISTERS - CONSUMERS * SHIFTED>();
    producer(pipeline, threadIdx.x % WARPGROUP);
    wait_for_copies();
  } else {
    grow_registers<CONSUMER_REGISTERS + SHIFTED>();
    consumer(pipeline, threadIdx.x);
  }
}
