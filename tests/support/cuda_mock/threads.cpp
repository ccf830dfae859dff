// Runs a grid on one core. Threads that wait for each other are coroutines, each on a small stack of its own.
struct Dim3 { unsigned x, y, z; };
using Kernel = int (*)(void**, long long*);

extern "C" {
Dim3 threadIdx, blockIdx, blockDim, gridDim;
unsigned long long exchange[1024];
void switch_stack(void** from, void* to);
}
// The C library's swapcontext makes a system call each time, which would take most of a run.
asm(R"(.text
switch_stack:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  ret)");

enum State { READY, WAITS_FOR_WARP, WAITS_FOR_BLOCK, DONE };
const int STACK_WORDS = 2072;  // not a power of two, so that the stacks' tops do not compete for cache lines
alignas(16) static void* stacks[1024][STACK_WORDS];
static void *tops[1024], *scheduler, **parameters;
static State states[1024];
static Kernel kernel;

static void pause(State state) {
  states[threadIdx.x] = state;
  switch_stack(&tops[threadIdx.x], scheduler);
}
extern "C" void __syncthreads() { pause(WAITS_FOR_BLOCK); }
extern "C" void __syncwarp(unsigned) { pause(WAITS_FOR_WARP); }

static void start() {
  kernel(parameters, nullptr);
  pause(DONE);
}

static void run_warp(unsigned first) {
  for (bool again = true; again;) {
    again = false;
    for (unsigned t = first; t < first + 32 && t < blockDim.x; t++) {
      if (states[t] > WAITS_FOR_WARP) continue;
      threadIdx.x = t;
      switch_stack(&scheduler, tops[t]);
      again |= states[t] == WAITS_FOR_WARP;
    }
  }
}

static void run_block_together() {
  for (unsigned t = 0; t < blockDim.x; t++) {
    void** top = stacks[t] + STACK_WORDS - 8;  // six saved registers, then where `ret` goes
    top[6] = (void*)start;
    tops[t] = top, states[t] = READY;
  }
  for (bool again = true; again;) {
    again = false;
    for (unsigned first = 0; first < blockDim.x; first += 32) run_warp(first);
    for (unsigned t = 0; t < blockDim.x; t++)
      if (states[t] == WAITS_FOR_BLOCK) states[t] = READY, again = true;
  }
}

extern "C" void run_grid(Kernel function, void** at, unsigned blocks, unsigned threads, int together) {
  kernel = function, parameters = at, gridDim = {blocks, 1, 1}, blockDim = {threads, 1, 1};
  for (blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++) {
    if (together) run_block_together();
    else for (threadIdx.x = 0; threadIdx.x < threads; threadIdx.x++) kernel(parameters, nullptr);
  }
}
