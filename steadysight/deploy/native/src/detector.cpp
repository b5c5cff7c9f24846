// A frame to the graph's inputs, and its outputs to a result.
#include <algorithm>
#include <cmath>
#include <filesystem>
#include <iterator>
#include <random>
#include <sstream>
#include <stdexcept>

#include "backend.hpp"

namespace steadysight {
namespace {

constexpr std::size_t kMaxPoints = 5'000'000;
constexpr const char* kRejections[] = {"", "rays_pass_through", "no_shadow", "too_few_points"};

std::unique_ptr<Backend> open(const std::string& path, [[maybe_unused]] int threads) {
  if (!std::filesystem::is_regular_file(path)) throw std::runtime_error(path + ": no such file");
  if (std::filesystem::path(path).extension() == ".engine") {
#ifdef STEADYSIGHT_TENSORRT
    return open_tensorrt(path);
#else
    throw std::runtime_error(path + ": built without TensorRT; give CMake -DTensorRT_ROOT");
#endif
  }
#ifdef STEADYSIGHT_ONNXRUNTIME
  return open_onnxruntime(path, threads);
#else
  throw std::runtime_error(path + ": built without ONNX Runtime; use `steadysight engine --out`");
#endif
}

// Means over blocks of pixels, since the graph's resize would alias a large image.
void shrink(const Camera& camera, int across, int down, std::uint8_t* out) {
  for (int top = 0; top < camera.height; top += down) {
    for (int left = 0; left < camera.width; left += across) {
      const int bottom = std::min(top + down, camera.height);
      const int right = std::min(left + across, camera.width);
      const int count = (bottom - top) * (right - left);
      for (int channel = 0; channel < 3; ++channel) {
        int sum = count / 2;
        for (int y = top; y < bottom; ++y)
          for (int x = left; x < right; ++x) sum += camera.rgb[(y * camera.width + x) * 3 + channel];
        *out++ = static_cast<std::uint8_t>(sum / count);
      }
    }
  }
}

Box row_of(const std::vector<float>& boxes, std::size_t row) {
  Box box;
  std::copy_n(boxes.begin() + row * box.size(), box.size(), box.begin());
  return box;
}

bool is_healthy(const Outputs& out) {
  const auto &lidar = out.at("lidar_health"), &cameras = out.at("camera_health");
  const auto any = [](auto first, auto last) { return std::find(first, last, 1.0f) != last; };
  const auto& wedges = out.at("missing_bearings");
  bool healthy = lidar[0] == 0 && lidar[1] == 0 && lidar[5] > 0 && !any(wedges.begin(), wedges.end());
  for (auto camera = cameras.begin(); camera != cameras.end(); camera += 6)
    healthy = healthy && (camera[0] != 0 || !any(camera + 1, camera + 6));  // absent is no fault
  return healthy;
}

}  // namespace

Detector::Detector(const std::string& path, Options options) : options_(options) {
  if (!(options.min_score >= 0 && options.min_score <= 1) || options.threads < 0)
    throw std::runtime_error("min_score must be from 0 to 1, and threads 0 or more");
  backend_ = open(path, options.threads);
  std::istringstream summary(backend_->summary());
  int format = 0;
  summary >> format >> cameras_ >> image_height_ >> image_width_;
  classes_.assign(std::istream_iterator<std::string>(summary), {});
  if (format != 1 || classes_.empty())
    throw std::runtime_error(path + ": not a steadysight detector of format 1");
}

Detector::Detector(Detector&&) noexcept = default;
Detector::~Detector() = default;

Result Detector::operator()(const Frame& frame) const {
  if (frame.count > kMaxPoints || frame.floats_per_point < 3 || (frame.count && !frame.points))
    throw std::runtime_error("a scan is at most 5 million points, of 3 or more floats each");
  if (frame.cameras.size() > cameras_)
    throw std::runtime_error("the model takes " + std::to_string(cameras_) + " cameras at most");
  std::vector<float> points(4 * std::max<std::size_t>(frame.count, 1), NAN);
  for (std::size_t row = 0; row < frame.count; ++row)
    std::copy_n(frame.points + row * frame.floats_per_point, 3, &points[4 * row]);

  const auto first = std::find_if(frame.cameras.begin(), frame.cameras.end(),
                                  [](const Camera& camera) { return camera.rgb; });
  const Camera sized = first == frame.cameras.end() ? Camera{nullptr, 2, 2} : *first;
  if (sized.height < 1 || sized.width < 1 || 1e-6 * sized.height * sized.width > 50)
    throw std::runtime_error("an image is empty or over 50 megapixels");
  const int across = std::max(sized.width / image_width_, 1);
  const int down = std::max(sized.height / image_height_, 1);
  const int height = (sized.height + down - 1) / down, width = (sized.width + across - 1) / across;
  std::vector<std::uint8_t> images(cameras_ * height * width * 3);
  std::vector<float> projections(cameras_ * 12);
  for (std::size_t index = 0; index < frame.cameras.size(); ++index) {
    const Camera& camera = frame.cameras[index];
    if (!camera.rgb) continue;
    if (camera.height != sized.height || camera.width != sized.width)
      throw std::runtime_error("the cameras' images must all have one size");
    shrink(camera, across, down, &images[index * height * width * 3]);
    const int divisors[] = {across, down, 1};
    for (int cell = 0; cell < 12; ++cell)
      projections[index * 12 + cell] = camera.lidar_to_image[cell] / divisors[cell / 4];
  }

  const std::int64_t seed = options_.seed < 0 ? std::random_device()() >> 1 : options_.seed;
  const auto cameras = static_cast<std::int64_t>(cameras_);
  Result result;
  result.outputs = backend_->run({
      {"points", Input::kFloat, {static_cast<std::int64_t>(points.size() / 4), 4}, points.data()},
      {"image", Input::kUint8, {cameras, height, width, 3}, images.data()},
      {"lidar_to_image", Input::kFloat, {cameras, 3, 4}, projections.data()},
      {"points_from_sensor", Input::kFloat, {4, 4}, frame.points_from_sensor.data()},
      {"seed", Input::kInt64, {1}, &seed},
  });

  const Outputs& out = result.outputs;
  const float cut = std::max(options_.min_score, 1e-30f);  // a score of 0 marks an unused row
  for (std::size_t row = 0; row < out.at("scores").size(); ++row) {
    const auto reason = static_cast<std::size_t>(out.at("rejections")[row]);
    const float score = out.at(reason ? "rejected_scores" : "scores")[row];
    if (score < cut) continue;
    const auto& label = classes_.at(static_cast<std::size_t>(out.at("labels")[row]));
    (reason ? result.rejected : result.objects)
        .push_back({row_of(out.at("boxes"), row), row_of(out.at("box_std"), row), label, score,
                    kRejections[reason]});
  }
  std::stable_sort(result.rejected.begin(), result.rejected.end(),
                   [](const Object& a, const Object& b) { return a.score > b.score; });
  for (std::size_t row = 0; row < out.at("obstacle_cover").size(); ++row) {
    const Box box = row_of(out.at("obstacles"), row);
    if (box[3] > 0 && out.at("obstacle_cover")[row] < cut) result.obstacles.push_back(box);
  }
  result.healthy = is_healthy(out);
  return result;
}

}  // namespace steadysight
