// The arithmetic of one candidate. It mirrors yolo_edge/host/decode.py and overlap.py bit for bit,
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
    YoloEdgeLevel level = heads.levels[0];
    for (int i = 1; index >= level.rows * level.columns; ++i) {
        index -= level.rows * level.columns;
        level = heads.levels[i];
    }
    const size_t area = size_t(level.rows) * level.columns;
    const bool is_half = heads.is_half, channels_last = heads.channels_last;
    const auto channels = [=](const void* map, size_t count) {
        return channels_last
                   ? Channels{map, (image * area + index) * ((count + 7) / 8 * 8), 1, is_half}
                   : Channels{map, image * area * count + index, area, is_half};
    };
    const YoloEdgeMeaning& meaning = heads.meaning;
    return {channels(level.scores, meaning.classes),
            channels(level.boxes, 4 * meaning.bins + meaning.extras),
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

YOLO_EDGE_SHARED float bar_for(float conf, const YoloEdgeMeaning& meaning) {
    if (!meaning.logits) return conf;
    if (conf <= 0) return -INFINITY;
    return conf >= 1 ? INFINITY : float(log(double(conf) / (1 - double(conf))));
}

YOLO_EDGE_SHARED float sigmoid(float logit) { return float(1 / (1 + exp(-double(logit)))); }

// Side 0 to 3 is left, top, right, bottom. In double and rounded once, because float exp
// differs between libraries in the last bit, which is enough to flip a suppression.
YOLO_EDGE_SHARED double reach_of(const Cell& cell, int bins, int side) {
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
    return side < 2 ? -distance : distance;
}

YOLO_EDGE_SHARED float to_pixels(const Cell& cell, int axis, double from_centre) {
    return float(((axis ? cell.row : cell.column) + 0.5 + from_centre) * cell.stride);
}

// A greater rank is a higher score, then an earlier cell, then an earlier class. None is 0.
using Rank = unsigned long long;

YOLO_EDGE_SHARED Rank rank_of(BestClass best, int cell, const YoloEdgeMeaning& meaning) {
    float logit = best.logit;
    if (logit == 0) logit = 0;  // -0 ties with +0
    uint32_t bits;
    memcpy(&bits, &logit, sizeof bits);
    bits = bits >> 31 ? ~bits : bits | 0x80000000u;
    return Rank(bits) << 32 | ~(uint32_t(cell) * meaning.classes + best.id);
}

YOLO_EDGE_SHARED bool gives_every_class(const YoloEdgeThresholds& thresholds,
                                        const YoloEdgeMeaning& meaning) {
    return !meaning.nms && thresholds.agnostic == 0;
}

struct alignas(16) Candidate {
    float edges[4];  // if rotated: as the box would stand when turned back about its own centre
    float score;     // as the head gave it
    int class_id, cell;
    float angle;
};

// The box alone: the score and the class travel in the rank.
YOLO_EDGE_SHARED Candidate candidate_of(const Cell& cell, int index, const double (&reach)[4],
                                        const YoloEdgeMeaning& meaning) {
    Candidate made{{}, 0, 0, index, 0};
    double shift[2] = {0, 0};
    if (meaning.extras_are == YOLO_EDGE_ANGLE) {
        made.angle = cell.boxes[4 * meaning.bins];
        const double x = (reach[0] + reach[2]) / 2, y = (reach[1] + reach[3]) / 2;
        const double c = cos(double(made.angle)), s = sin(double(made.angle));
        shift[0] = x * c - y * s - x;
        shift[1] = x * s + y * c - y;
    }
    for (int side = 0; side < 4; ++side) {
        made.edges[side] = to_pixels(cell, side % 2, reach[side] + shift[side % 2]);
    }
    return made;
}

YOLO_EDGE_SHARED Candidate ranked(Rank rank, const Candidate* by_cell,
                                  const YoloEdgeMeaning& meaning) {
    const uint32_t place = ~uint32_t(rank), high = uint32_t(rank >> 32);
    const uint32_t bits = high >> 31 ? high & 0x7fffffffu : ~high;
    Candidate found = by_cell[place / meaning.classes];
    found.class_id = int(place % meaning.classes);
    memcpy(&found.score, &bits, sizeof bits);
    return found;
}

YOLO_EDGE_SHARED bool upright_clash(const float* p, const float* q, float iou) {
    const float shared = fmaxf(fminf(p[2], q[2]) - fmaxf(p[0], q[0]), 0) *
                         fmaxf(fminf(p[3], q[3]) - fmaxf(p[1], q[1]), 0);
    const float areas = (p[2] - p[0]) * (p[3] - p[1]) + (q[2] - q[0]) * (q[3] - q[1]);
    return shared > 0 && shared > iou * (areas - shared);
}

struct Gaussian {
    double x, y, xx, yy, xy, root;
};

YOLO_EDGE_SHARED Gaussian gaussian_of(const Candidate& box) {
    const double left = box.edges[0], top = box.edges[1], right = box.edges[2], low = box.edges[3];
    const double along = (right - left) * (right - left) / 12 + 1e-3;
    const double across = (low - top) * (low - top) / 12 + 1e-3;
    const double c = cos(double(box.angle)), s = sin(double(box.angle));
    return {(left + right) / 2,
            (top + low) / 2,
            along * c * c + across * s * s,
            along * s * s + across * c * c,
            (along - across) * c * s,
            sqrt(along * across)};
}

// By ProbIoU, as a limit on the Bhattacharyya distance.
YOLO_EDGE_SHARED bool rotated_clash(const Gaussian& p, const Gaussian& q, float iou) {
    const double dx = p.x - q.x, dy = p.y - q.y, a = p.xx + q.xx, b = p.yy + q.yy, c = p.xy + q.xy;
    const double determinant = a * b - c * c, apart = (1 - double(iou)) * (1 - double(iou));
    const double offset = (b * dx * dx + a * dy * dy - 2 * c * dx * dy) / (4 * determinant);
    const double distance = offset + log(determinant / (4 * p.root * q.root)) / 2;
    return fmax(distance, 0.0) < -log(1 - apart);
}

YOLO_EDGE_SHARED bool clash(const Candidate& a, const Candidate& b,
                            const YoloEdgeThresholds& thresholds, const YoloEdgeMeaning& meaning) {
    if (!meaning.nms || (thresholds.agnostic == 0 && a.class_id != b.class_id)) return false;
    return meaning.extras_are == YOLO_EDGE_ANGLE
               ? rotated_clash(gaussian_of(a), gaussian_of(b), thresholds.iou)
               : upright_clash(a.edges, b.edges, thresholds.iou);
}

// One number of a kept candidate's row.
YOLO_EDGE_SHARED float row_value(const YoloEdgeHeads& heads, int image, const Candidate& kept,
                                 int column) {
    if (column < 4) return kept.edges[column];
    if (column == 4) return heads.meaning.logits ? sigmoid(kept.score) : kept.score;
    if (column == 5) return float(kept.class_id);
    const int extra = column - YOLO_EDGE_ROW_FLOATS;
    const Cell cell = cell_at(heads, image, kept.cell);
    const float value = cell.boxes[4 * heads.meaning.bins + extra];
    if (heads.meaning.extras_are != YOLO_EDGE_KEYPOINTS) return value;
    return extra % 3 == 2 ? sigmoid(value) : to_pixels(cell, extra % 3, value);
}

}  // namespace yolo_edge
