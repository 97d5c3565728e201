// What the NMS layer is, in terms that both generations of TensorRT's plugin interface share.
//   inputs:  scores and boxes of each level, thresholds float32[4], class_mask int32[classes]
//   outputs: counts int32[batch], detections float32[batch, cells, 6 + extras]
//   field:   "head" int32[6 + levels]: a YoloEdgeMeaning, then each level's stride
#pragma once

#include <NvInferRuntime.h>

#include <cstring>
#include <vector>

#include "yolo_edge.h"

namespace yolo_edge {

constexpr const char* kPluginName = "YoloEdgeBatchedNMS";
constexpr const char* kPluginVersion = "1";
constexpr const char* kHeadField = "head";

struct NmsLayer {
    std::vector<int32_t> head;

    static NmsLayer from_bytes(const void* data, size_t bytes) {
        NmsLayer layer{std::vector<int32_t>(bytes / sizeof(int32_t))};
        std::memcpy(layer.head.data(), data, layer.head.size() * sizeof(int32_t));
        return layer;
    }

    static NmsLayer from_fields(const nvinfer1::PluginFieldCollection* fields) {
        for (int i = 0; fields && i < fields->nbFields; ++i) {
            const nvinfer1::PluginField& field = fields->fields[i];
            if (std::strcmp(field.name, kHeadField) == 0) {
                return from_bytes(field.data, field.length * sizeof(int32_t));
            }
        }
        return {};
    }

    static const nvinfer1::PluginFieldCollection* field_names() {
        static const nvinfer1::PluginField field{kHeadField, nullptr,
                                                 nvinfer1::PluginFieldType::kINT32, 0};
        static const nvinfer1::PluginFieldCollection fields{1, &field};
        return &fields;
    }

    static constexpr int kStrides = sizeof(YoloEdgeMeaning) / sizeof(int32_t);

    YoloEdgeMeaning meaning() const {
        YoloEdgeMeaning read;
        std::memcpy(&read, head.data(), sizeof read);
        return read;
    }

    int levels() const { return int(head.size()) - kStrides; }
    bool is_valid() const { return levels() >= 1 && levels() <= YOLO_EDGE_MAX_LEVELS; }

    static nvinfer1::DataType output_type(int index) {
        return index == 0 ? nvinfer1::DataType::kINT32 : nvinfer1::DataType::kFLOAT;
    }

    nvinfer1::DimsExprs output_shape(int index, const nvinfer1::DimsExprs* inputs,
                                     nvinfer1::IExprBuilder& builder) const {
        using Operation = nvinfer1::DimensionOperation;
        nvinfer1::DimsExprs shape{};
        shape.nbDims = index == 0 ? 1 : 3;
        shape.d[0] = inputs[0].d[0];
        if (index == 0) return shape;
        shape.d[1] = builder.constant(0);
        for (int level = 0; level < levels(); ++level) {
            const auto& map = inputs[2 * level].d;
            const auto* area = builder.operation(Operation::kPROD, *map[2], *map[3]);
            shape.d[1] = builder.operation(Operation::kSUM, *shape.d[1], *area);
        }
        shape.d[2] = builder.constant(YOLO_EDGE_ROW_FLOATS + meaning().extras);
        return shape;
    }

    // HWC8 is what FP16 convolutions write, so taking it saves a reformat per map. All maps follow
    // the first, or the builder would time every combination.
    bool supports(int position, const nvinfer1::PluginTensorDesc& tensor,
                  const nvinfer1::PluginTensorDesc& first) const {
        using nvinfer1::DataType;
        const bool is_linear = tensor.format == nvinfer1::TensorFormat::kLINEAR;
        const int after_maps = position - 2 * levels();
        if (after_maps >= 0) {
            const bool is_integer = after_maps == 1 || after_maps == 2;
            return is_linear && tensor.type == (is_integer ? DataType::kINT32 : DataType::kFLOAT);
        }
        if (position > 0) return tensor.type == first.type && tensor.format == first.format;
        if (tensor.type == DataType::kFLOAT) return is_linear;
        return tensor.type == DataType::kHALF &&
               (is_linear || tensor.format == nvinfer1::TensorFormat::kHWC8);
    }

    size_t workspace_bytes(const nvinfer1::Dims& rows) const {
        const YoloEdgeMeaning read = meaning();
        return yolo_edge_nms_workspace_bytes(&read, int32_t(rows.d[0]), int32_t(rows.d[1]));
    }

    int enqueue(const nvinfer1::PluginTensorDesc* tensors, const void* const* inputs,
                void* const* outputs, void* workspace, cudaStream_t stream) const {
        YoloEdgeHeads heads{};
        heads.level_count = levels();
        heads.batch = int32_t(tensors[0].dims.d[0]);
        heads.meaning = meaning();
        heads.is_half = tensors[0].type == nvinfer1::DataType::kHALF;
        heads.channels_last = tensors[0].format == nvinfer1::TensorFormat::kHWC8;
        for (int level = 0; level < levels(); ++level) {
            const auto& map = tensors[2 * level].dims.d;
            heads.levels[level] = {inputs[2 * level], inputs[2 * level + 1], int32_t(map[2]),
                                   int32_t(map[3]), head[kStrides + level]};
        }
        return yolo_edge_batched_nms(
            &heads, static_cast<const YoloEdgeThresholds*>(inputs[2 * levels()]),
            static_cast<const int32_t*>(inputs[2 * levels() + 1]),
            static_cast<int32_t*>(outputs[0]), static_cast<float*>(outputs[1]), workspace, stream);
    }
};

}  // namespace yolo_edge
