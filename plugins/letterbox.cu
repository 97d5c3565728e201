// Frames of any size to the network input. Their sizes are read on the device, so one captured
// launch serves them all.
#include <cuda_fp16.h>

#include "resample.cuh"

namespace yolo_edge {
namespace {

template <typename Float>
__global__ void letterbox(const YoloEdgeFrame* frames, int height, int width, Float* images) {
    const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    const Bgr pixel = letterbox_pixel(frames[blockIdx.z], x, y);
    for (int channel = 0; channel < 3; ++channel) {
        const size_t plane = blockIdx.z * 3 + channel;
        images[(plane * height + y) * width + x] = Float(float(pixel.channels[channel]));
    }
}

}  // namespace
}  // namespace yolo_edge

int yolo_edge_letterbox(const YoloEdgeFrame* frames, int32_t batch, int32_t height, int32_t width,
                        int32_t is_half, void* images, void* stream) {
    using yolo_edge::letterbox;
    const dim3 block(32, 8), grid((width + 31) / 32, (height + 7) / 8, batch);
    const auto queue = static_cast<cudaStream_t>(stream);
    if (is_half) {
        letterbox<<<grid, block, 0, queue>>>(frames, height, width, static_cast<__half*>(images));
    } else {
        letterbox<<<grid, block, 0, queue>>>(frames, height, width, static_cast<float*>(images));
    }
    return cudaGetLastError();
}
