// Runs a file from `steadysight export`. All perception is in that file.
// Metres and radians; x forward, y left, z up. Errors are std::runtime_error.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

namespace steadysight {

using Box = std::array<float, 7>;  // x y z l w h yaw, in the frame of the input points

struct Camera {
  const std::uint8_t* rgb = nullptr;  // height x width x 3, undistorted; null if it is absent
  int height = 0, width = 0;
  std::array<float, 12> lidar_to_image{};  // 3x4, row by row
};

struct Frame {
  const float* points = nullptr;  // x, y and z lead each point
  std::size_t count = 0, floats_per_point = 4;
  std::vector<Camera> cameras;  // up to as many as the file was exported for, all of one size
  std::array<float, 16> points_from_sensor{1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1};
};

struct Object {
  Box box, box_std;
  std::string label;
  float score;
  std::string rejection;  // the reason, for an object in `Result::rejected`
};

using Outputs = std::map<std::string, std::vector<float>>;  // flat, and whole numbers as floats

struct Result {
  std::vector<Object> objects, rejected;  // best score first
  std::vector<Box> obstacles;             // solid things that no object explains
  bool healthy;                           // if false, no objects is not a clear road
  Outputs outputs;                        // everything that the graph returns
};

struct Options {
  int threads = 0;  // of ONNX Runtime; 0 is one to a core
  float min_score = 0.3f;
  std::int64_t seed = 0;  // negative draws a secret one for each frame
};

class Backend;

// Several threads may call one detector at once.
class Detector {
 public:
  // A .onnx file runs on ONNX Runtime; a .engine, from `steadysight engine`, on TensorRT.
  explicit Detector(const std::string& path, Options options = {});
  Detector(Detector&&) noexcept;
  ~Detector();
  Result operator()(const Frame& frame) const;

 private:
  std::unique_ptr<Backend> backend_;
  Options options_;
  std::size_t cameras_ = 0;
  int image_height_ = 0, image_width_ = 0;
  std::vector<std::string> classes_;
};

}  // namespace steadysight
