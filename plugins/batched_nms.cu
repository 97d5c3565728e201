// Raw heads to final boxes in two launches, with no cap on candidates and no host round trip.
#include "candidate.cuh"

namespace yolo_edge {
namespace {

constexpr unsigned kWholeWarp = 0xffffffffu;
constexpr int kWarp = 32;
constexpr int kThreadsPerCell = 4;  // each takes a quarter of the classes, then one side
constexpr int kDecodeThreads = 128;
constexpr int kSelectThreads = kWarp * kWarp;
constexpr int kRanksInShared = 4096;

__host__ __device__ int power_of_two_from(int number) {
    int power = 1;
    while (power < number) power *= 2;
    return power;
}

// One image's share of the workspace.
struct Scratch {
    Candidate *by_cell, *kept;
    Rank *ranks_by_cell, *sorted;

    __host__ __device__ static size_t bytes(int cells) {
        const size_t ranks = size_t(cells) + power_of_two_from(cells);
        return (2 * sizeof(Candidate) * cells + sizeof(Rank) * ranks + 255) / 256 * 256;
    }

    __device__ Scratch(void* workspace, int image, int cells) {
        by_cell = reinterpret_cast<Candidate*>(static_cast<char*>(workspace) + image * bytes(cells));
        kept = by_cell + cells;
        ranks_by_cell = reinterpret_cast<Rank*>(kept + cells);
        sorted = ranks_by_cell + cells;
    }
};

// Ranks every cell, with 0 for those that do not pass, and decodes only those that do.
__global__ void decode(YoloEdgeHeads heads, int cells, const YoloEdgeThresholds* thresholds,
                       const int32_t* class_mask, void* workspace) {
    __shared__ float bar;
    if (threadIdx.x == 0) bar = min_logit(thresholds->conf);

    const int thread = blockIdx.x * blockDim.x + threadIdx.x;
    const int index = thread / kThreadsPerCell, side = thread % kThreadsPerCell;
    const Cell cell = cell_at(heads, blockIdx.y, min(index, cells - 1));
    BestClass best = best_class(cell.scores, heads.classes, side, kThreadsPerCell);
    for (int gap = 1; gap < kThreadsPerCell; gap *= 2) {
        best = better(best, {__shfl_xor_sync(kWholeWarp, best.logit, gap),
                             __shfl_xor_sync(kWholeWarp, best.id, gap)});
    }
    __syncthreads();
    if (index >= cells) return;

    const Scratch scratch(workspace, blockIdx.y, cells);
    const bool passes = best.logit > bar && class_mask[best.id];
    if (side == 0) scratch.ranks_by_cell[index] = passes ? rank_of(best.logit, index) : 0;
    if (!passes) return;
    Candidate& candidate = scratch.by_cell[index];
    candidate.edges[side] = box_edge(cell, heads.bins, side);
    if (side == 0) {
        candidate.score = score_of(best.logit);
        candidate.class_id = best.id;
    }
}

// Bitonic, greatest first, by the whole block. Ranks are unique, so the result is deterministic.
__device__ void sort(Rank* ranks, int count) {
    const int size = power_of_two_from(count);
    for (int i = count + threadIdx.x; i < size; i += blockDim.x) ranks[i] = 0;
    __syncthreads();
    for (int run = 2; run <= size; run *= 2) {
        for (int gap = run / 2; gap > 0; gap /= 2) {
            for (int pair = threadIdx.x; pair < size / 2; pair += blockDim.x) {
                const int low = 2 * pair - (pair & (gap - 1));
                const Rank a = ranks[low], b = ranks[low + gap];
                if ((a < b) == ((low & run) == 0)) {
                    ranks[low] = b;
                    ranks[low + gap] = a;
                }
            }
            __syncthreads();
        }
    }
}

// One block per image: gather, sort, then greedy NMS over 32 candidates at a time.
__global__ void __launch_bounds__(kSelectThreads)
    select(int cells, const YoloEdgeThresholds* thresholds_on_device, int32_t* counts,
           float* detections, void* workspace) {
    __shared__ Rank ranks_in_shared[kRanksInShared];
    __shared__ Candidate chunk[kWarp];
    __shared__ unsigned clashes_with[kWarp];  // bit i: the chunk's earlier member i
    __shared__ bool is_open[kWarp];           // clashes with nothing kept before this chunk
    __shared__ int count, kept_count;

    const YoloEdgeThresholds thresholds = *thresholds_on_device;
    const int max_det = int(fmaxf(fminf(thresholds.max_det, float(cells)), 0));
    const Scratch scratch(workspace, blockIdx.x, cells);
    const int warp = threadIdx.x / kWarp, lane = threadIdx.x % kWarp;

    if (threadIdx.x == 0) count = kept_count = 0;
    __syncthreads();
#pragma unroll 4
    for (int i = threadIdx.x; i < cells; i += blockDim.x) {
        if (const Rank rank = scratch.ranks_by_cell[i]) {
            const int slot = atomicAdd(&count, 1);
            scratch.sorted[slot] = rank;
            if (slot < kRanksInShared) ranks_in_shared[slot] = rank;
        }
    }
    __syncthreads();
    Rank* ranks = count <= kRanksInShared ? ranks_in_shared : scratch.sorted;
    sort(ranks, count);

    for (int start = 0; start < count && kept_count < max_det; start += kWarp) {
        const int members = min(kWarp, count - start), kept_before = kept_count;
        if (threadIdx.x < members) chunk[lane] = scratch.by_cell[cell_of(ranks[start + lane])];
        __syncthreads();

        if (warp < members) {  // a warp per member
            const Candidate member = chunk[warp];
            bool beaten = false;
            for (int i = lane; i < kept_before && !beaten; i += kWarp) {
                beaten = clash(scratch.kept[i], member, thresholds);
            }
            beaten = __any_sync(kWholeWarp, beaten);
            const unsigned earlier =
                __ballot_sync(kWholeWarp, lane < warp && clash(chunk[lane], member, thresholds));
            if (lane == 0) {
                is_open[warp] = !beaten;
                clashes_with[warp] = earlier;
            }
        }
        __syncthreads();

        if (warp == 0) {  // the one sequential step, on bits
            unsigned keep = 0;
            for (int i = 0; i < members; ++i) {
                if (is_open[i] && !(clashes_with[i] & keep)) keep |= 1u << i;
            }
            const int slot = kept_before + __popc(keep & ((1u << lane) - 1));
            if (keep >> lane & 1 && slot < max_det) scratch.kept[slot] = chunk[lane];
            if (lane == 0) kept_count = min(max_det, kept_before + __popc(keep));
        }
        __syncthreads();
    }

    float* rows = detections + size_t(blockIdx.x) * cells * YOLO_EDGE_ROW_FLOATS;
    for (int i = threadIdx.x; i < kept_count; i += blockDim.x) {
        write_row(scratch.kept[i], rows + i * YOLO_EDGE_ROW_FLOATS);
    }
    if (threadIdx.x == 0) counts[blockIdx.x] = kept_count;
}

}  // namespace
}  // namespace yolo_edge

size_t yolo_edge_nms_workspace_bytes(int32_t batch, int32_t cells) {
    return batch * yolo_edge::Scratch::bytes(cells);
}

int yolo_edge_batched_nms(const YoloEdgeHeads* heads, const YoloEdgeThresholds* thresholds,
                          const int32_t* class_mask, int32_t* counts, float* detections,
                          void* workspace, void* stream) {
    using namespace yolo_edge;
    if (heads->level_count < 1 || heads->level_count > YOLO_EDGE_MAX_LEVELS) {
        return cudaErrorInvalidValue;
    }
    const int cells = cell_count(*heads);
    const dim3 grid((cells * kThreadsPerCell + kDecodeThreads - 1) / kDecodeThreads, heads->batch);
    const auto queue = static_cast<cudaStream_t>(stream);
    decode<<<grid, kDecodeThreads, 0, queue>>>(*heads, cells, thresholds, class_mask, workspace);
    yolo_edge::select<<<heads->batch, kSelectThreads, 0, queue>>>(cells, thresholds, counts,
                                                                 detections, workspace);
    return cudaGetLastError();
}
