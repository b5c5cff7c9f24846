// What the two back ends share.
#pragma once

#include <functional>
#include <numeric>

#include "steadysight/detector.hpp"

namespace steadysight {

struct Input {
  enum Type { kFloat, kUint8, kInt64 };
  const char* name;
  Type type;
  std::vector<std::int64_t> shape;
  const void* data;

  std::size_t bytes() const {
    const std::size_t each = type == kUint8 ? 1 : type == kFloat ? 4 : 8;
    return std::accumulate(shape.begin(), shape.end(), each, std::multiplies<>());
  }
};

class Backend {
 public:
  virtual ~Backend() = default;
  virtual std::string summary() const = 0;  // format, cameras, image height and width, classes
  virtual Outputs run(const std::vector<Input>& inputs) = 0;
};

std::unique_ptr<Backend> open_onnxruntime(const std::string& path, int threads);
std::unique_ptr<Backend> open_tensorrt(const std::string& path);

}  // namespace steadysight
