// The arithmetic of one candidate. It mirrors yolo_edge/host/decode.py and nms.py bit for bit,
// given --fmad=false, and also compiles for the host so that tests can run it without a GPU.
#pragma once

#include <cuda_fp16.h>

#include <cmath>
#include <cstring>

#include "yolo_edge.h"

#define YOLO_EDGE_SHARED __host__ __device__ inline

namespace yolo_edge {

// The channels of one cell of one map.
struct Channels {
    const void* map;
    size_t first, step;
    bool is_half;

    YOLO_EDGE_SHARED float operator[](int channel) const {
        const size_t at = first + channel * step;
        return is_half ? __half2float(static_cast<const __half*>(map)[at])
                       : static_cast<const float*>(map)[at];
    }
};

struct Cell {
    Channels scores, boxes;
    int column, row, stride;
};

YOLO_EDGE_SHARED int cell_count(const YoloEdgeHeads& heads) {
    int cells = 0;
    for (int i = 0; i < heads.level_count; ++i) {
        cells += heads.levels[i].rows * heads.levels[i].columns;
    }
    return cells;
}

// Cells are numbered by level, row and column.
YOLO_EDGE_SHARED Cell cell_at(const YoloEdgeHeads& heads, int image, int index) {
    // A loop of fixed length keeps the levels in kernel parameters; indexing would copy them out.
    YoloEdgeLevel level = heads.levels[0];
    for (int i = 1; i < YOLO_EDGE_MAX_LEVELS; ++i) {
        if (index >= level.rows * level.columns) {
            index -= level.rows * level.columns;
            level = heads.levels[i];
        }
    }
    const size_t area = size_t(level.rows) * level.columns;
    const bool is_half = heads.is_half, channels_last = heads.channels_last;
    const auto channels = [=](const void* map, size_t count) {
        return channels_last
                   ? Channels{map, (image * area + index) * ((count + 7) / 8 * 8), 1, is_half}
                   : Channels{map, image * area * count + index, area, is_half};
    };
    return {channels(level.scores, heads.classes), channels(level.boxes, 4 * heads.bins),
            index % level.columns, index / level.columns, level.stride};
}

struct BestClass {
    float logit;
    int id;
};

YOLO_EDGE_SHARED BestClass better(BestClass a, BestClass b) {
    return b.logit > a.logit || (b.logit == a.logit && b.id < a.id) ? b : a;
}

// Among the classes first, first + step, ..., so that several threads can share a cell.
YOLO_EDGE_SHARED BestClass best_class(const Channels& scores, int classes, int first, int step) {
    BestClass best{-INFINITY, 0};
#pragma unroll 4
    for (int id = first; id < classes; id += step) best = better(best, {scores[id], id});
    return best;
}

YOLO_EDGE_SHARED float min_logit(float conf) {
    if (conf <= 0) return -INFINITY;
    return conf >= 1 ? INFINITY : float(log(double(conf) / (1 - double(conf))));
}

YOLO_EDGE_SHARED float score_of(float logit) { return float(1 / (1 + exp(-double(logit)))); }

// Side 0 to 3 is left, top, right, bottom. In double and rounded once, because float exp differs
// between libraries in the last bit, which is enough to flip a suppression.
YOLO_EDGE_SHARED float box_edge(const Cell& cell, int bins, int side) {
    double distance = cell.boxes[side * bins];
    if (bins > 1) {
        float peak = -INFINITY;
        for (int bin = 0; bin < bins; ++bin) peak = fmaxf(peak, cell.boxes[side * bins + bin]);
        double total = 0, moment = 0;
#pragma unroll 4
        for (int bin = 0; bin < bins; ++bin) {
            const double weight = exp(double(cell.boxes[side * bins + bin]) - peak);
            total += weight;
            moment += weight * bin;
        }
        distance = moment / total;
    }
    const double centre = (side % 2 ? cell.row : cell.column) + 0.5;
    return float((centre + (side < 2 ? -distance : distance)) * cell.stride);
}

// A greater rank is a higher logit, then an earlier cell. No candidate's rank is 0.
using Rank = unsigned long long;

YOLO_EDGE_SHARED Rank rank_of(float logit, int cell) {
    if (logit == 0) logit = 0;  // -0 ties with +0
    uint32_t bits;
    memcpy(&bits, &logit, sizeof bits);
    bits = bits >> 31 ? ~bits : bits | 0x80000000u;
    return Rank(bits) << 32 | ~uint32_t(cell);
}

YOLO_EDGE_SHARED int cell_of(Rank rank) { return int(~uint32_t(rank)); }

struct alignas(16) Candidate {
    float edges[4];
    float score;
    int class_id;
};

YOLO_EDGE_SHARED bool clash(const Candidate& a, const Candidate& b,
                            const YoloEdgeThresholds& thresholds) {
    if (thresholds.agnostic == 0 && a.class_id != b.class_id) return false;
    const float *p = a.edges, *q = b.edges;
    const float shared = fmaxf(fminf(p[2], q[2]) - fmaxf(p[0], q[0]), 0) *
                         fmaxf(fminf(p[3], q[3]) - fmaxf(p[1], q[1]), 0);
    const float areas = (p[2] - p[0]) * (p[3] - p[1]) + (q[2] - q[0]) * (q[3] - q[1]);
    return shared > thresholds.iou * (areas - shared);
}

YOLO_EDGE_SHARED void write_row(const Candidate& candidate, float* row) {
    for (int side = 0; side < 4; ++side) row[side] = candidate.edges[side];
    row[4] = candidate.score;
    row[5] = float(candidate.class_id);
}

}  // namespace yolo_edge
