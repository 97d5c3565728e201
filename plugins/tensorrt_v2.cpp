// The NMS layer as an IPluginV2DynamicExt, for TensorRT before 10.
#include <string>

#include "tensorrt_layer.h"

namespace yolo_edge {
using namespace nvinfer1;

class NmsPlugin final : public IPluginV2DynamicExt {
public:
    explicit NmsPlugin(NmsLayer layer) : layer_(std::move(layer)) {}

    const char* getPluginType() const noexcept override { return kPluginName; }
    const char* getPluginVersion() const noexcept override { return kPluginVersion; }
    const char* getPluginNamespace() const noexcept override { return namespace_.c_str(); }
    void setPluginNamespace(const char* name) noexcept override { namespace_ = name; }

    IPluginV2DynamicExt* clone() const noexcept override { return new NmsPlugin(*this); }
    int32_t initialize() noexcept override { return 0; }
    void terminate() noexcept override {}
    void destroy() noexcept override { delete this; }

    size_t getSerializationSize() const noexcept override {
        return layer_.head.size() * sizeof(int32_t);
    }
    void serialize(void* buffer) const noexcept override {
        std::memcpy(buffer, layer_.head.data(), getSerializationSize());
    }

    int32_t getNbOutputs() const noexcept override { return 2; }
    DataType getOutputDataType(int32_t index, const DataType*, int32_t) const noexcept override {
        return NmsLayer::output_type(index);
    }
    DimsExprs getOutputDimensions(int32_t index, const DimsExprs* inputs, int32_t,
                                  IExprBuilder& builder) noexcept override {
        return layer_.output_shape(index, inputs, builder);
    }
    bool supportsFormatCombination(int32_t position, const PluginTensorDesc* tensors, int32_t,
                                   int32_t) noexcept override {
        return layer_.supports(position, tensors[position], tensors[0]);
    }
    void configurePlugin(const DynamicPluginTensorDesc*, int32_t, const DynamicPluginTensorDesc*,
                         int32_t) noexcept override {}
    size_t getWorkspaceSize(const PluginTensorDesc*, int32_t, const PluginTensorDesc* outputs,
                            int32_t) const noexcept override {
        return layer_.workspace_bytes(outputs[1].dims);
    }

    int32_t enqueue(const PluginTensorDesc* tensors, const PluginTensorDesc*,
                    const void* const* inputs, void* const* outputs, void* workspace,
                    cudaStream_t stream) noexcept override {
        return layer_.enqueue(tensors, inputs, outputs, workspace, stream);
    }

private:
    NmsLayer layer_;
    std::string namespace_;
};

class NmsCreator final : public IPluginCreator {
public:
    const char* getPluginName() const noexcept override { return kPluginName; }
    const char* getPluginVersion() const noexcept override { return kPluginVersion; }
    const char* getPluginNamespace() const noexcept override { return namespace_.c_str(); }
    void setPluginNamespace(const char* name) noexcept override { namespace_ = name; }
    const PluginFieldCollection* getFieldNames() noexcept override {
        return NmsLayer::field_names();
    }

    IPluginV2* createPlugin(const char*, const PluginFieldCollection* fields) noexcept override {
        return create(NmsLayer::from_fields(fields));
    }
    IPluginV2* deserializePlugin(const char*, const void* data, size_t bytes) noexcept override {
        return create(NmsLayer::from_bytes(data, bytes));
    }

private:
    static IPluginV2* create(const NmsLayer& layer) {
        return layer.is_valid() ? new NmsPlugin(layer) : nullptr;
    }

    std::string namespace_;
};

REGISTER_TENSORRT_PLUGIN(NmsCreator);

}  // namespace yolo_edge
