// The ONNX Runtime back end, on the CPU.
#include <onnxruntime_cxx_api.h>

#include <cstdlib>
#include <filesystem>
#include <stdexcept>

#include "backend.hpp"

namespace steadysight {
namespace {

Ort::Env& environment() {
  static Ort::Env env = [] {
#ifndef _WIN32
    setenv("ORT_DISABLE_TELEMETRY", "1", 0);
#endif
    Ort::Env made(ORT_LOGGING_LEVEL_ERROR, "steadysight");
    made.DisableTelemetryEvents();
    return made;
  }();
  return env;
}

class OnnxRuntime : public Backend {
 public:
  OnnxRuntime(const std::filesystem::path& path, const Ort::SessionOptions& options)
      : session_(environment(), path.c_str(), options) {
    for (std::size_t index = 0; index < session_.GetOutputCount(); ++index)
      names_.emplace_back(session_.GetOutputNameAllocated(index, allocator_).get());
  }

  std::string summary() const override {
    const auto text =
        session_.GetModelMetadata().LookupCustomMetadataMapAllocated("summary", allocator_);
    return text ? text.get() : "";
  }

  Outputs run(const std::vector<Input>& inputs) override {
    const auto memory = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault);
    constexpr ONNXTensorElementDataType types[] = {ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT,
                                                   ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8,
                                                   ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64};
    std::vector<const char*> given, wanted;
    std::vector<Ort::Value> values;
    for (const Input& in : inputs) {
      given.push_back(in.name);
      values.push_back(Ort::Value::CreateTensor(memory, const_cast<void*>(in.data), in.bytes(),
                                                in.shape.data(), in.shape.size(), types[in.type]));
    }
    for (const auto& name : names_) wanted.push_back(name.c_str());
    std::vector<Ort::Value> results;
    try {
      results = session_.Run(Ort::RunOptions(), given.data(), values.data(), values.size(),
                             wanted.data(), wanted.size());
    } catch (const Ort::Exception& error) {
      throw std::runtime_error(error.what());
    }
    Outputs outputs;
    for (std::size_t index = 0; index < results.size(); ++index) {
      const auto info = results[index].GetTensorTypeAndShapeInfo();
      const auto keep = [&](const auto* first) {
        outputs[names_[index]].assign(first, first + info.GetElementCount());
      };
      if (info.GetElementType() == ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT)
        keep(results[index].GetTensorData<float>());
      else
        keep(results[index].GetTensorData<std::int32_t>());
    }
    return outputs;
  }

 private:
  Ort::Session session_;
  mutable Ort::AllocatorWithDefaultOptions allocator_;
  std::vector<std::string> names_;
};

}  // namespace

std::unique_ptr<Backend> open_onnxruntime(const std::string& path, int threads) {
  environment();
  Ort::SessionOptions options;
  // A memory plan would be kept for each length of scan.
  options.SetIntraOpNumThreads(threads).DisableMemPattern();
  try {
    return std::make_unique<OnnxRuntime>(path, options);
  } catch (const Ort::Exception& error) {
    throw std::runtime_error(path + ": not a usable ONNX file (" + error.what() + ")");
  }
}

}  // namespace steadysight
