// The TensorRT back end: pinned buffers, one stream, and one CUDA graph for copies and all.
#include <NvInfer.h>
#include <cuda_runtime_api.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <iostream>
#include <iterator>
#include <mutex>
#include <stdexcept>
#include <type_traits>

#include "backend.hpp"

namespace steadysight {
namespace {

void check(cudaError_t status) {
  if (status != cudaSuccess)
    throw std::runtime_error(std::string("CUDA: ") + cudaGetErrorString(status));
}

template <typename Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, cudaError_t (*)(Handle)>;

struct Logger : nvinfer1::ILogger {
  void log(Severity severity, const char* message) noexcept override {
    if (severity <= Severity::kERROR) std::cerr << "TensorRT: " << message << '\n';
  }
} logger;

struct Buffer {
  Owned<void*> host{nullptr, cudaFreeHost}, device{nullptr, cudaFree};
  std::size_t capacity = 0, bytes = 0;
  std::vector<std::int64_t> shape;
  bool is_input = false, is_float = false;
};

class TensorRt : public Backend {
 public:
  explicit TensorRt(const std::string& path) {
    check(cudaGetDevice(&gpu_));
    std::ifstream file(path, std::ios::binary);
    const std::vector<char> plan(std::istreambuf_iterator<char>(file), {});
    runtime_.reset(nvinfer1::createInferRuntime(logger));
    if (runtime_) engine_.reset(runtime_->deserializeCudaEngine(plan.data(), plan.size()));
    if (engine_) context_.reset(engine_->createExecutionContext());
    if (!context_)
      throw std::runtime_error(path + ": does not load here; run `steadysight engine` again");
    for (int index = 0; index < engine_->getNbIOTensors(); ++index)
      allocate(engine_->getIOTensorName(index));
    cudaStream_t stream;
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    stream_.reset(stream);
  }

  std::string summary() const override { return engine_->getName(); }

  Outputs run(const std::vector<Input>& inputs) override {
    const std::lock_guard<std::mutex> lock(mutex_);
    check(cudaSetDevice(gpu_));
    for (const Input& input : inputs) stage(input);
    if (!recording_) record();
    check(cudaGraphLaunch(recording_.get(), stream_.get()));
    check(cudaStreamSynchronize(stream_.get()));
    Outputs outputs;
    for (const auto& [name, buffer] : buffers_) {
      const auto* floats = static_cast<const float*>(buffer.host.get());
      const auto* whole = static_cast<const std::int32_t*>(buffer.host.get());
      if (buffer.is_input) continue;
      if (buffer.is_float)
        outputs[name].assign(floats, floats + buffer.bytes / 4);
      else
        outputs[name].assign(whole, whole + buffer.bytes / 4);
    }
    return outputs;
  }

 private:
  void allocate(const char* name) {
    using nvinfer1::DataType;
    Buffer& buffer = buffers_[name];
    const DataType type = engine_->getTensorDataType(name);
    buffer.is_input = engine_->getTensorIOMode(name) == nvinfer1::TensorIOMode::kINPUT;
    buffer.is_float = type == DataType::kFLOAT;
    auto dims = engine_->getTensorShape(name);
    if (std::count(dims.d, dims.d + dims.nbDims, -1))
      dims = engine_->getProfileShape(name, 0, nvinfer1::OptProfileSelector::kMAX);
    const std::size_t each = type == DataType::kUINT8 ? 1 : type == DataType::kINT64 ? 8 : 4;
    buffer.capacity = std::accumulate(dims.d, dims.d + dims.nbDims, each, std::multiplies<>());
    buffer.bytes = buffer.capacity;
    void* memory;
    check(cudaMallocHost(&memory, buffer.capacity));
    buffer.host.reset(memory);
    check(cudaMalloc(&memory, buffer.capacity));
    buffer.device.reset(memory);
    context_->setTensorAddress(name, memory);
  }

  void stage(Input input) {
    Buffer& buffer = buffers_.at(input.name);
    const std::size_t given = input.bytes();
    if (given > buffer.capacity)
      throw std::runtime_error(std::string("the engine has no room for so much in ") + input.name +
                               "; for points, build it with a larger --max-points");
    std::memcpy(buffer.host.get(), input.data, given);
    if (std::strcmp(input.name, "points") == 0) {  // all bits set is NaN, which is padding
      std::memset(static_cast<char*>(buffer.host.get()) + given, 0xFF, buffer.capacity - given);
      input.shape[0] = static_cast<std::int64_t>(buffer.capacity / 16);
    }
    if (input.shape == buffer.shape) return;
    recording_.reset();
    nvinfer1::Dims dims{static_cast<std::int32_t>(input.shape.size()), {}};
    std::copy(input.shape.begin(), input.shape.end(), dims.d);
    if (!context_->setInputShape(input.name, dims))
      throw std::runtime_error(std::string("the engine does not take this shape of ") + input.name);
    buffer.shape = input.shape;
    buffer.bytes = input.bytes();
  }

  bool enqueue() {
    bool done = true;
    for (const auto& [name, b] : buffers_)
      if (b.is_input)
        done &= !cudaMemcpyAsync(b.device.get(), b.host.get(), b.bytes, cudaMemcpyHostToDevice, stream_.get());
    done &= context_->enqueueV3(stream_.get());
    for (const auto& [name, b] : buffers_)
      if (!b.is_input)
        done &= !cudaMemcpyAsync(b.host.get(), b.device.get(), b.bytes, cudaMemcpyDeviceToHost, stream_.get());
    return done;
  }

  void record() {
    bool done = enqueue();  // after a change of shape, TensorRT does work that cannot be recorded
    check(cudaStreamSynchronize(stream_.get()));
    check(cudaStreamBeginCapture(stream_.get(), cudaStreamCaptureModeThreadLocal));
    done &= enqueue();
    cudaGraph_t graph;
    check(cudaStreamEndCapture(stream_.get(), &graph));
    const Owned<cudaGraph_t> owner(graph, cudaGraphDestroy);
    if (!done) throw std::runtime_error("TensorRT could not run the engine");
    cudaGraphExec_t recording;
    check(cudaGraphInstantiateWithFlags(&recording, graph, 0));
    recording_.reset(recording);
  }

  int gpu_ = 0;
  std::unique_ptr<nvinfer1::IRuntime> runtime_;
  std::unique_ptr<nvinfer1::ICudaEngine> engine_;
  std::unique_ptr<nvinfer1::IExecutionContext> context_;
  std::map<std::string, Buffer> buffers_;
  Owned<cudaStream_t> stream_{nullptr, cudaStreamDestroy};
  Owned<cudaGraphExec_t> recording_{nullptr, cudaGraphExecDestroy};
  std::mutex mutex_;
};

}  // namespace

std::unique_ptr<Backend> open_tensorrt(const std::string& path) {
  return std::make_unique<TensorRt>(path);
}

}  // namespace steadysight
