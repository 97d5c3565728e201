// Detect in one binary PPM with an engine and the plugin, as `yolo-edge compile -o out` wrote them.
//
//   nvcc -std=c++17 -Iplugins examples/run_engine.cpp -Lout -lyolo_edge -lnvinfer -o run_engine
//   LD_LIBRARY_PATH=out ./run_engine out/model.engine photo.ppm
//
// Linking libyolo_edge.so is what registers the NMS layer with TensorRT.
#include <NvInfer.h>
#include <cuda_runtime_api.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "yolo_edge.h"

namespace {

void require(bool holds, const char* what) {
    if (holds) return;
    std::fprintf(stderr, "Could not %s.\n", what);
    std::exit(1);
}

struct Logger : nvinfer1::ILogger {
    void log(Severity severity, const char* message) noexcept override {
        if (severity <= Severity::kERROR) std::fprintf(stderr, "%s\n", message);
    }
};

void* on_device(size_t bytes, const void* from = nullptr) {
    void* memory = nullptr;
    require(!cudaMalloc(&memory, bytes), "allocate GPU memory");
    require(!from || !cudaMemcpy(memory, from, bytes, cudaMemcpyHostToDevice), "upload");
    return memory;
}

std::vector<char> rest_of(std::ifstream& file) { return {std::istreambuf_iterator(file), {}}; }

}  // namespace

int main(int count, char** arguments) {
    require(count == 3, "start: give an engine and a PPM");
    std::ifstream plan_file(arguments[1], std::ios::binary), ppm(arguments[2], std::ios::binary);
    std::string magic;
    int width = 0, height = 0, white = 0;
    (ppm >> magic >> width >> height >> white).get();
    const std::vector<char> plan = rest_of(plan_file), pixels = rest_of(ppm);
    require(magic == "P6" && white == 255 && pixels.size() == 3ul * width * height, "read the PPM");

    Logger logger;
    const std::unique_ptr<nvinfer1::IRuntime> runtime(nvinfer1::createInferRuntime(logger));
    const std::unique_ptr<nvinfer1::ICudaEngine> engine(
        runtime->deserializeCudaEngine(plan.data(), plan.size()));
    require(bool(engine), "load the engine");
    const std::unique_ptr<nvinfer1::IExecutionContext> context(engine->createExecutionContext());
    require(bool(context), "make a context");

    std::map<std::string, void*> tensors;
    for (int index = 0; index < engine->getNbIOTensors(); ++index) {
        const char* name = engine->getIOTensorName(index);
        const nvinfer1::Dims shape = engine->getTensorShape(name);
        size_t bytes = 4;  // the widest type
        for (int axis = 0; axis < shape.nbDims; ++axis) bytes *= shape.d[axis];
        context->setTensorAddress(name, tensors[name] = on_device(bytes));
    }
    const nvinfer1::Dims input = engine->getTensorShape("images");
    require(tensors.count("detections") && input.d[0] == 1, "use it: NMS must be inside, at batch 1");

    const float scale = std::min(float(input.d[2]) / height, float(input.d[3]) / width);
    YoloEdgeFrame frame = {static_cast<uint8_t*>(on_device(pixels.size(), pixels.data())),
                           3 * width, YOLO_EDGE_RGB, width, height};
    frame.scaled_width = std::lrint(width * scale), frame.scaled_height = std::lrint(height * scale);
    frame.left = (input.d[3] - frame.scaled_width) / 2;
    frame.top = (input.d[2] - frame.scaled_height) / 2;
    frame.padding = 114;
    const YoloEdgeThresholds thresholds = {0.25f, 0.7f, 300, 0};
    const std::vector<int32_t> every_class(engine->getTensorShape("class_mask").d[0], 1);
    cudaMemcpy(tensors["thresholds"], &thresholds, sizeof thresholds, cudaMemcpyHostToDevice);
    cudaMemcpy(tensors["class_mask"], every_class.data(), 4 * every_class.size(), cudaMemcpyHostToDevice);

    const bool half = engine->getTensorDataType("images") == nvinfer1::DataType::kHALF;
    const auto* frames = static_cast<YoloEdgeFrame*>(on_device(sizeof frame, &frame));
    require(!yolo_edge_letterbox(frames, 1, input.d[2], input.d[3], half, tensors["images"], nullptr),
            "letterbox");
    int32_t found = 0;
    require(context->enqueueV3(nullptr) &&
                !cudaMemcpy(&found, tensors["counts"], sizeof found, cudaMemcpyDeviceToHost),
            "run the engine");

    const size_t columns = engine->getTensorShape("detections").d[2];
    std::vector<float> rows(found * columns);
    cudaMemcpy(rows.data(), tensors["detections"], 4 * rows.size(), cudaMemcpyDeviceToHost);
    for (size_t at = 0; at < rows.size(); at += columns) {  // x1 y1 x2 y2 score class
        for (int edge = 0; edge < 4; ++edge) {
            const float pixel = (rows[at + edge] - (edge % 2 ? frame.top : frame.left)) / scale;
            std::printf("%.1f ", std::clamp(pixel, 0.0f, float(edge % 2 ? height : width)));
        }
        std::printf("%.4f %d\n", rows[at + 4], int(rows[at + 5]));
    }
}
