// One source pixel of any format as BGR, in the integer arithmetic that gives OpenCV's values.
#pragma once

#include <cmath>

#include "yolo_edge.h"

namespace yolo_edge {

struct Bgr {
    int channels[3];
};

__host__ __device__ inline int clamped(int value, int least, int most) {
    return value < least ? least : value > most ? most : value;
}

__host__ __device__ inline const uint8_t* row_of(const YoloEdgeFrame& frame, int y) {
    return frame.pixels + size_t(y) * frame.pitch;
}

// Of a mono or Bayer frame, in 8 bits. Bytes are read singly, so any alignment will do.
__host__ __device__ inline int sample_at(const YoloEdgeFrame& frame, int x, int y) {
    const uint8_t* row = row_of(frame, y);
    if (!frame.bits) return row[x];
    const float scale = float(255.0 / ((1 << frame.bits) - 1));
    return clamped(int(rintf((row[2 * x] | row[2 * x + 1] << 8) * scale)), 0, 255);
}

// BT.601's coefficients, 1.164, 2.018, 0.391, 0.813 and 1.596, in 20-bit fixed point.
__host__ __device__ inline Bgr from_yuv(int y, int u, int v) {
    const int luma = (y < 16 ? 0 : y - 16) * 1220542 + (1 << 19);
    u -= 128, v -= 128;
    const auto with = [&](int chroma) { return clamped((luma + chroma) >> 20, 0, 255); };
    return {{with(2116026 * u), with(-409993 * u - 852492 * v), with(1673527 * v)}};
}

// Each missing colour is the mean of the nearest pixels that have it. The border repeats its inside.
__host__ __device__ inline Bgr demosaiced(const YoloEdgeFrame& frame, int x, int y) {
    x = clamped(x, 1, frame.width - 2), y = clamped(y, 1, frame.height - 2);
    const auto at = [&](int right, int down) { return sample_at(frame, x + right, y + down); };
    const int red_at = frame.format - YOLO_EDGE_RGGB;  // its place in the 2x2 tile
    const bool red_column = (x & 1) == (red_at & 1), red_row = (y & 1) == red_at >> 1;
    const int across = at(-1, 0) + at(1, 0), down = at(0, -1) + at(0, 1);
    // The colour that this row has besides green, and the one that it lacks.
    int own = (across + 1) >> 1, green = at(0, 0), other = (down + 1) >> 1;
    if (red_column == red_row) {
        own = green;
        green = (across + down + 2) >> 2;
        other = (at(-1, -1) + at(1, -1) + at(-1, 1) + at(1, 1) + 2) >> 2;
    }
    return {{red_row ? other : own, green, red_row ? own : other}};
}

__host__ __device__ inline Bgr colour_at(const YoloEdgeFrame& frame, int x, int y) {
    const int format = frame.format;
    const uint8_t* row = row_of(frame, y);
    if (format <= YOLO_EDGE_RGBA) {
        const uint8_t* pixel = row + x * (format < YOLO_EDGE_BGRA ? 3 : 4);
        const int blue = format == YOLO_EDGE_RGB || format == YOLO_EDGE_RGBA ? 2 : 0;
        return {{pixel[blue], pixel[1], pixel[2 - blue]}};
    }
    if (format == YOLO_EDGE_MONO) {
        const int grey = sample_at(frame, x, y);
        return {{grey, grey, grey}};
    }
    if (format <= YOLO_EDGE_NV21) {
        const uint8_t* chroma = row_of(frame, frame.height + y / 2) + (x & ~1);
        const int u = format == YOLO_EDGE_NV21;
        return from_yuv(row[x], chroma[u], chroma[1 - u]);
    }
    if (format <= YOLO_EDGE_UYVY) {
        const int luma = format == YOLO_EDGE_UYVY;
        const uint8_t* chroma = row + 2 * (x & ~1) + 1 - luma;
        return from_yuv(row[2 * x + luma], chroma[0], chroma[2]);
    }
    return demosaiced(frame, x, y);
}

}  // namespace yolo_edge
