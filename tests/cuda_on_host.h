// Enough of CUDA's execution model to run the kernels themselves on a CPU. Each thread is
// a coroutine, which yields at barriers and warp operations. It finds wrong logic, not races.
#pragma once

#include <cuda_runtime_api.h>
#include <ucontext.h>

#include <algorithm>
#include <cstring>
#include <functional>
#include <vector>

#undef __shared__
#define __shared__ static
#define __launch_bounds__(threads)
#define cudaGetLastError() 0

using std::min;
inline dim3 threadIdx, blockIdx, blockDim;

namespace emulated {

struct Barrier {
    unsigned waiting = 0, round = 0;
    unsigned lanes[32];
};

inline ucontext_t scheduler, threads[1024];
inline Barrier block, warps[32];
inline unsigned running, finished;
inline std::function<void()> body;

inline void wait(Barrier& barrier, unsigned members) {
    const unsigned round = barrier.round;
    if (++barrier.waiting == members) barrier.waiting = 0, ++barrier.round;
    while (barrier.round == round) swapcontext(&threads[running], &scheduler);
}

// Every lane posts a value, then reads what it likes of them all.
template <typename Value, typename Read>
auto exchange(Value value, Read read) {
    Barrier& warp = warps[running / 32];
    std::memcpy(&warp.lanes[running % 32], &value, 4);
    wait(warp, 32);
    const auto result = read(warp.lanes, running % 32);
    wait(warp, 32);
    return result;
}

template <typename Value, typename Lane>
Value shuffle(Value value, Lane from) {
    char bytes[sizeof value];
    std::memcpy(bytes, &value, sizeof value);
    for (size_t at = 0; at < sizeof value; at += 4) {
        unsigned word;
        std::memcpy(&word, bytes + at, 4);
        word = exchange(word, [&](unsigned* lanes, unsigned lane) { return lanes[from(lane)]; });
        std::memcpy(bytes + at, &word, 4);
    }
    std::memcpy(&value, bytes, sizeof value);
    return value;
}

inline void launch(dim3 grid, dim3 size, int, cudaStream_t, std::function<void()> kernel) {
    constexpr size_t kStack = 32 << 10;
    const unsigned count = size.x * size.y;
    std::vector<char> stacks(count * kStack);
    std::vector<bool> done;
    blockDim = size;
    body = [&] { kernel(), done[running] = true, ++finished; };
    for (unsigned index = 0; index < grid.x * grid.y * grid.z; ++index) {
        blockIdx = dim3(index % grid.x, index / grid.x % grid.y, index / grid.x / grid.y);
        done.assign(count, false);
        for (unsigned i = 0; i < count; ++i) {
            getcontext(&threads[i]);
            threads[i].uc_stack = {&stacks[i * kStack], 0, kStack};
            threads[i].uc_link = &scheduler;
            makecontext(&threads[i], [] { body(); }, 0);
        }
        for (finished = 0, running = 0; finished < count; running = (running + 1) % count) {
            threadIdx = dim3(running % size.x, running / size.x);
            if (!done[running]) swapcontext(&scheduler, &threads[running]);
        }
    }
}

}  // namespace emulated

inline void __syncthreads() { emulated::wait(emulated::block, blockDim.x * blockDim.y); }
inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline int __ffs(unsigned bits) { return __builtin_ffs(bits); }
inline int atomicAdd(int* at, int more) { return (*at += more) - more; }

inline unsigned __ballot_sync(unsigned, bool vote) {
    return emulated::exchange(unsigned(vote), [](unsigned* lanes, unsigned) {
        unsigned bits = 0;
        for (int lane = 0; lane < 32; ++lane) bits |= lanes[lane] << lane;
        return bits;
    });
}

inline bool __any_sync(unsigned mask, bool vote) { return __ballot_sync(mask, vote); }

template <typename Value>
Value __shfl_xor_sync(unsigned, Value value, int gap) {
    return emulated::shuffle(value, [=](unsigned lane) { return lane ^ gap; });
}

template <typename Value>
Value __shfl_sync(unsigned, Value value, int source, int width) {
    return emulated::shuffle(value, [=](unsigned lane) { return lane / width * width + source; });
}
