// Just enough of CUDA to run a lowered kernel on the CPU. Each thread of a block is a fibre, and each warp runs
// alone until its next barrier, so a missing barrier shows as a wrong result every time.
#include <math.h>
#include <stdlib.h>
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
static enum { AT_SHUFFLE, AT_BARRIER, DONE } states[MOST_LANES];
static void** kernel_buffers;

static void pause_at(decltype(AT_SHUFFLE) state) {
    states[threadIdx.x] = state;
    swapcontext(&fibres[threadIdx.x], &scheduler);
}

static void __syncthreads() { pause_at(AT_BARRIER); }

static float __shfl_xor_sync(unsigned, float value, int distance) {
    static float offered[MOST_LANES];
    offered[threadIdx.x] = value;
    pause_at(AT_SHUFFLE);
    float taken = offered[threadIdx.x ^ distance];
    pause_at(AT_SHUFFLE);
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
    states[threadIdx.x] = DONE;
}

// Order 0 is ascending, 1 descending, and 2 shuffled.
static void arrange(unsigned* items, unsigned count, unsigned order, unsigned seed) {
    for (unsigned at = 0; at < count; at++) {
        unsigned place = order == 2 ? rand_r(&seed) % (at + 1) : at;
        items[at] = items[place];
        items[place] = order == 1 ? count - 1 - at : at;
    }
}

// Returns whether any lane stopped at a barrier.
static bool run_warp(unsigned first, unsigned count, unsigned order, unsigned seed) {
    unsigned turns[32];
    arrange(turns, count, order, seed);
    bool is_waiting = false;
    for (auto due = AT_BARRIER; due != DONE;) {
        auto next = DONE;
        for (unsigned turn = 0; turn < count; turn++) {
            threadIdx.x = first + turns[turn];
            if (states[threadIdx.x] != due) continue;
            swapcontext(&scheduler, &fibres[threadIdx.x]);
            is_waiting |= states[threadIdx.x] == AT_BARRIER;
            if (states[threadIdx.x] == AT_SHUFFLE) next = AT_SHUFFLE;
        }
        due = next;
    }
    return is_waiting;
}

// Blocks take the three orders of lanes in turn, from `first_order` on.
extern "C" void launch(void** buffers, unsigned blocks, unsigned lanes, unsigned first_order) {
    kernel_buffers = buffers;
    for (blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++) {
        for (unsigned lane = 0; lane < lanes; lane++) {
            getcontext(&fibres[lane]);
            fibres[lane].uc_stack.ss_sp = stacks[lane];
            fibres[lane].uc_stack.ss_size = STACK_BYTES;
            fibres[lane].uc_link = &scheduler;
            makecontext(&fibres[lane], run_fibre, 0);
            states[lane] = AT_BARRIER;
        }
        unsigned order = (first_order + blockIdx.x) % 3, warps = (lanes + 31) / 32, turns[MOST_LANES / 32];
        for (unsigned seed = blockIdx.x << 16, is_waiting = true; is_waiting; seed++) {
            arrange(turns, warps, order, seed);
            is_waiting = false;
            for (unsigned turn = 0; turn < warps; turn++) {
                unsigned first = 32 * turns[turn];
                is_waiting |= run_warp(first, lanes - first < 32 ? lanes - first : 32, order, seed);
            }
        }
    }
}
