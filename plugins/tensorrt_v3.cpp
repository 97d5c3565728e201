// The NMS layer as an IPluginV3, for TensorRT 10 and later.
#include "tensorrt_layer.h"

namespace yolo_edge {
using namespace nvinfer1;

class NmsPlugin final : public IPluginV3,
                        public IPluginV3OneCore,
                        public IPluginV3OneBuild,
                        public IPluginV3OneRuntime {
public:
    explicit NmsPlugin(NmsLayer layer)
        : layer_(std::move(layer)),
          field_(kHeadField, layer_.head.data(), PluginFieldType::kINT32,
                 int32_t(layer_.head.size())),
          fields_{1, &field_} {}
    NmsPlugin(const NmsPlugin&) = delete;  // the fields point into this object

    IPluginCapability* getCapabilityInterface(PluginCapabilityType type) noexcept override {
        if (type == PluginCapabilityType::kBUILD) return static_cast<IPluginV3OneBuild*>(this);
        if (type == PluginCapabilityType::kRUNTIME) return static_cast<IPluginV3OneRuntime*>(this);
        return static_cast<IPluginV3OneCore*>(this);
    }
    IPluginV3* clone() noexcept override { return new NmsPlugin(layer_); }

    const char* getPluginName() const noexcept override { return kPluginName; }
    const char* getPluginVersion() const noexcept override { return kPluginVersion; }
    const char* getPluginNamespace() const noexcept override { return ""; }

    int32_t getNbOutputs() const noexcept override { return 2; }
    int32_t getOutputDataTypes(DataType* types, int32_t count, const DataType*,
                               int32_t) const noexcept override {
        for (int i = 0; i < count; ++i) types[i] = NmsLayer::output_type(i);
        return 0;
    }
    int32_t getOutputShapes(const DimsExprs* inputs, int32_t, const DimsExprs*, int32_t,
                            DimsExprs* shapes, int32_t count,
                            IExprBuilder& builder) noexcept override {
        for (int i = 0; i < count; ++i) shapes[i] = layer_.output_shape(i, inputs, builder);
        return 0;
    }
    bool supportsFormatCombination(int32_t position, const DynamicPluginTensorDesc* tensors,
                                   int32_t, int32_t) noexcept override {
        return layer_.supports(position, tensors[position].desc, tensors[0].desc);
    }
    int32_t configurePlugin(const DynamicPluginTensorDesc*, int32_t, const DynamicPluginTensorDesc*,
                            int32_t) noexcept override {
        return 0;
    }
    size_t getWorkspaceSize(const DynamicPluginTensorDesc*, int32_t,
                            const DynamicPluginTensorDesc* outputs,
                            int32_t) const noexcept override {
        return layer_.workspace_bytes(outputs[1].max);
    }

    int32_t onShapeChange(const PluginTensorDesc*, int32_t, const PluginTensorDesc*,
                          int32_t) noexcept override {
        return 0;
    }
    int32_t enqueue(const PluginTensorDesc* tensors, const PluginTensorDesc*,
                    const void* const* inputs, void* const* outputs, void* workspace,
                    cudaStream_t stream) noexcept override {
        return layer_.enqueue(tensors, inputs, outputs, workspace, stream);
    }
    IPluginV3* attachToContext(IPluginResourceContext*) noexcept override { return clone(); }
    const PluginFieldCollection* getFieldsToSerialize() noexcept override { return &fields_; }

private:
    NmsLayer layer_;
    PluginField field_;
    PluginFieldCollection fields_;
};

class NmsCreator final : public IPluginCreatorV3One {
public:
    const char* getPluginName() const noexcept override { return kPluginName; }
    const char* getPluginVersion() const noexcept override { return kPluginVersion; }
    const char* getPluginNamespace() const noexcept override { return ""; }
    const PluginFieldCollection* getFieldNames() noexcept override {
        return NmsLayer::field_names();
    }

    IPluginV3* createPlugin(const char*, const PluginFieldCollection* fields,
                            TensorRTPhase) noexcept override {
        const NmsLayer layer = NmsLayer::from_fields(fields);
        return layer.is_valid() ? new NmsPlugin(layer) : nullptr;
    }
};

REGISTER_TENSORRT_PLUGIN(NmsCreator);

}  // namespace yolo_edge
