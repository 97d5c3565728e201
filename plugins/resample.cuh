// One pixel of the letterbox, in the 11-bit fixed point of OpenCV's INTER_LINEAR, so that the
// network sees what it sees on the host. It also compiles for the host, for tests without a GPU.
#pragma once

#include <cmath>

#include "colour.cuh"

namespace yolo_edge {

// The two source pixels that one target pixel blends, along one axis.
struct Taps {
    int first, second, first_weight, second_weight;
};

__host__ __device__ inline Taps taps_of(int target, int target_size, int source_size) {
    const float position = float((target + 0.5) * (double(source_size) / target_size) - 0.5);
    const int before = int(floorf(position));
    const float fraction = position - before;
    return {before < 0 ? 0 : before, before + 1 < source_size ? before + 1 : source_size - 1,
            int(rintf((1 - fraction) * 2048)), int(rintf(fraction * 2048))};
}

// The part of the frame that the network sees.
struct Window {
    int left, top, width, height;
};

__host__ __device__ inline Bgr bilinear(const YoloEdgeFrame& frame, Window seen, int x, int y) {
    const Taps across = taps_of(x, frame.scaled_width, seen.width);
    const Taps down = taps_of(y, frame.scaled_height, seen.height);
    Bgr pixel = {{2, 2, 2}};  // rounds the last shift
    for (int side = 0; side < 2; ++side) {
        const int row = seen.top + (side ? down.second : down.first);
        const int weight = side ? down.second_weight : down.first_weight;
        const Bgr first = colour_at(frame, seen.left + across.first, row);
        const Bgr second = colour_at(frame, seen.left + across.second, row);
        for (int channel = 0; channel < 3; ++channel) {
            const int sum = first.channels[channel] * across.first_weight +
                            second.channels[channel] * across.second_weight;
            pixel.channels[channel] += (sum >> 4) * weight >> 16;
        }
    }
    for (int& value : pixel.channels) value >>= 2;
    return pixel;
}

// As OpenCV's INTER_AREA: each source pixel weighs as much of it as the target pixel covers.
__host__ __device__ inline Bgr averaged(const YoloEdgeFrame& frame, Window seen, int x, int y) {
    const float wide = float(seen.width) / frame.scaled_width, left = x * wide;
    const float high = float(seen.height) / frame.scaled_height, top = y * high;
    float sums[3] = {};
    for (int row = int(top); row < top + high && row < seen.height; ++row) {
        const float down = fminf(row + 1, top + high) - fmaxf(row, top);
        for (int column = int(left); column < left + wide && column < seen.width; ++column) {
            const float weight = down * (fminf(column + 1, left + wide) - fmaxf(column, left));
            const Bgr colour = colour_at(frame, seen.left + column, seen.top + row);
            for (int channel = 0; channel < 3; ++channel) {
                sums[channel] += weight * colour.channels[channel];
            }
        }
    }
    const auto mean = [&](int channel) { return int(rintf(sums[channel] / (wide * high))); };
    return {{mean(0), mean(1), mean(2)}};
}

__host__ __device__ inline Bgr letterbox_pixel(const YoloEdgeFrame& frame, int x, int y) {
    x -= frame.left;
    y -= frame.top;
    if (x < 0 || x >= frame.scaled_width || y < 0 || y >= frame.scaled_height) {
        return {{frame.padding, frame.padding, frame.padding}};
    }
    Window seen = {frame.seen_left, frame.seen_top, frame.seen_width, frame.seen_height};
    if (!seen.width) seen = {0, 0, frame.width, frame.height};
    return frame.smooth ? averaged(frame, seen, x, y) : bilinear(frame, seen, x, y);
}

}  // namespace yolo_edge
