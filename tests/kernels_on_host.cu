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
    const YoloEdgeMeaning& meaning = heads->meaning;
    std::vector<Rank> ranks;
    for (int index = 0; index < int(by_cell.size()); ++index) {
        const Cell cell = cell_at(*heads, image, index);
        BestClass best = best_class(cell.scores, meaning.classes, 3, 4);
        for (int part = 2; part >= 0; --part) {
            best = better(best, best_class(cell.scores, meaning.classes, part, 4));
        }
        const bool every = gives_every_class(*thresholds, meaning);
        for (int id = 0; id < meaning.classes; ++id) {
            const bool passes = cell.scores[id] > bar_for(thresholds->conf, meaning);
            if (passes && class_mask[id] && (every || id == best.id)) {
                ranks.push_back(rank_of({cell.scores[id], id}, index, meaning));
            }
        }
        double reach[4];
        for (int side = 0; side < 4; ++side) reach[side] = reach_of(cell, meaning.bins, side);
        by_cell[index] = candidate_of(cell, index, reach, meaning);
    }
    std::sort(ranks.begin(), ranks.end(), std::greater<>());
    for (const Rank rank : ranks) {
        const Candidate next = ranked(rank, by_cell.data(), meaning);
        if (kept.size() >= std::min<float>(thresholds->max_det, by_cell.size())) break;
        const auto beats_it = [&](const Candidate& other) {
            return clash(other, next, *thresholds, meaning);
        };
        if (std::none_of(kept.begin(), kept.end(), beats_it)) {
            for (int column = 0; column < YOLO_EDGE_ROW_FLOATS + meaning.extras; ++column) {
                *rows++ = row_value(*heads, image, next, column);
            }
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
