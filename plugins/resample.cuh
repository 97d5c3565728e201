// One pixel of the letterbox, in the 11-bit fixed point of OpenCV's INTER_LINEAR, so that the
// network sees what it sees on the host. It also compiles for the host, for tests without a GPU.
#pragma once

#include <cmath>

#include "yolo_edge.h"

namespace yolo_edge {

struct Bgr {
    int channels[3];
};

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

__host__ __device__ inline Bgr letterbox_pixel(const YoloEdgeFrame& frame, int x, int y) {
    x -= frame.left;
    y -= frame.top;
    if (x < 0 || x >= frame.scaled_width || y < 0 || y >= frame.scaled_height) {
        return {{frame.padding, frame.padding, frame.padding}};
    }
    const Taps across = taps_of(x, frame.scaled_width, frame.width);
    const Taps down = taps_of(y, frame.scaled_height, frame.height);
    Bgr pixel;
    for (int channel = 0; channel < 3; ++channel) {
        const uint8_t* plane = frame.pixels + (frame.is_rgb ? 2 - channel : channel);
        const auto blend = [&](int row, int weight) {
            const uint8_t* line = plane + size_t(row) * frame.pitch;
            const int sum = line[3 * across.first] * across.first_weight +
                            line[3 * across.second] * across.second_weight;
            return (sum >> 4) * weight >> 16;
        };
        pixel.channels[channel] =
            (blend(down.first, down.first_weight) + blend(down.second, down.second_weight) + 2) >> 2;
    }
    return pixel;
}

}  // namespace yolo_edge
