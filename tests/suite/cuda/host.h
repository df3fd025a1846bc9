// Just enough of CUDA to run a lowered kernel on the CPU. Each thread of a block is a fibre that runs
// until its next barrier, so a missing barrier shows as a wrong result every time.
#include <math.h>
#include <string.h>
#include <ucontext.h>

#define __device__
#define __global__
#define __forceinline__ inline
#define __launch_bounds__(lanes)
#define __shared__ static

static const unsigned MOST_LANES = 256, STACK_BYTES = 1 << 19;
static struct { unsigned x; } threadIdx, blockIdx;
static ucontext_t scheduler, fibres[MOST_LANES];
static char stacks[MOST_LANES][STACK_BYTES];
static bool is_done[MOST_LANES];
static void** kernel_buffers;

static void __syncthreads() { swapcontext(&fibres[threadIdx.x], &scheduler); }

static float __shfl_xor_sync(unsigned, float value, int distance) {
    static float offered[MOST_LANES];
    offered[threadIdx.x] = value;
    __syncthreads();
    float taken = offered[threadIdx.x ^ distance];
    __syncthreads();
    return taken;
}

static unsigned atomicAdd(unsigned* place, unsigned value) { return (*place += value) - value; }
static float rsqrtf(float value) { return 1.0f / sqrtf(value); }

template <class To, class From> static To reinterpreted(From value) {
    To result;
    memcpy(&result, &value, sizeof result);
    return result;
}

static unsigned __float_as_uint(float value) { return reinterpreted<unsigned>(value); }
static float __uint_as_float(unsigned bits) { return reinterpreted<float>(bits); }
static unsigned half_from_float(float value) { return reinterpreted<unsigned short>((_Float16)value); }
static unsigned halves_from_floats(float low, float high) { return half_from_float(low) | half_from_float(high) << 16; }
static float float_from_half(unsigned half) { return reinterpreted<_Float16>((unsigned short)half); }

// Converts to a pointer of any type, so that one call fits every kernel.
struct AnyBuffer {
    void* address;
    template <class T> operator T*() { return (T*)address; }
};

#define BUFFER(index) AnyBuffer{kernel_buffers[index]}

// The test defines it after the kernel.
static void call_kernel();

static void run_fibre() {
    call_kernel();
    is_done[threadIdx.x] = true;
}

extern "C" void launch(void** buffers, unsigned blocks, unsigned lanes) {
    kernel_buffers = buffers;
    for (blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++) {
        for (unsigned lane = 0; lane < lanes; lane++) {
            getcontext(&fibres[lane]);
            fibres[lane].uc_stack.ss_sp = stacks[lane];
            fibres[lane].uc_stack.ss_size = STACK_BYTES;
            fibres[lane].uc_link = &scheduler;
            makecontext(&fibres[lane], run_fibre, 0);
            is_done[lane] = false;
        }
        for (unsigned running = lanes; running > 0;) {
            running = 0;
            for (unsigned turn = 0; turn < lanes; turn++) {
                // Blocks take their lanes in opposite orders, as a race may hide in either.
                threadIdx.x = blockIdx.x % 2 ? turn : lanes - 1 - turn;
                if (!is_done[threadIdx.x]) {
                    swapcontext(&scheduler, &fibres[threadIdx.x]);
                    running++;
                }
            }
        }
    }
}
