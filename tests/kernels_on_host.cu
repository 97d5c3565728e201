// The kernels' per-candidate and per-pixel arithmetic, driven by plain loops on the CPU.
#include <algorithm>
#include <functional>
#include <vector>

#include "candidate.cuh"
#include "resample.cuh"

using namespace yolo_edge;

extern "C" YOLO_EDGE_API int nms_on_host(const YoloEdgeHeads* heads, int image,
                                         const YoloEdgeThresholds* thresholds,
                                         const int32_t* class_mask, float* rows) {
    std::vector<Candidate> by_cell(cell_count(*heads)), kept;
    std::vector<Rank> ranks;
    for (int index = 0; index < int(by_cell.size()); ++index) {
        const Cell cell = cell_at(*heads, image, index);
        BestClass best = best_class(cell.scores, heads->classes, 3, 4);
        for (int part = 2; part >= 0; --part) {
            best = better(best, best_class(cell.scores, heads->classes, part, 4));
        }
        if (!(best.logit > min_logit(thresholds->conf) && class_mask[best.id])) continue;
        Candidate& candidate = by_cell[index] = {{}, score_of(best.logit), best.id};
        for (int side = 0; side < 4; ++side) candidate.edges[side] = box_edge(cell, heads->bins, side);
        ranks.push_back(rank_of(best.logit, index));
    }
    std::sort(ranks.begin(), ranks.end(), std::greater<>());
    for (const Rank rank : ranks) {
        const Candidate& next = by_cell[cell_of(rank)];
        const auto beats_it = [&](const Candidate& other) { return clash(other, next, *thresholds); };
        if (kept.size() < thresholds->max_det && std::none_of(kept.begin(), kept.end(), beats_it)) {
            write_row(next, rows + kept.size() * YOLO_EDGE_ROW_FLOATS);
            kept.push_back(next);
        }
    }
    return int(kept.size());
}

extern "C" YOLO_EDGE_API void letterbox_on_host(const YoloEdgeFrame* frame, int height, int width,
                                                uint8_t* canvas) {
    for (int at = 0; at < height * width; ++at) {
        const Bgr pixel = letterbox_pixel(*frame, at % width, at / width);
        std::copy_n(pixel.channels, 3, canvas + 3 * at);
    }
}
