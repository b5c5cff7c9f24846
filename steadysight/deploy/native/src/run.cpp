// steadysight-run: one KITTI frame in, one line of JSON out.
#include <algorithm>
#include <filesystem>
#include <fstream>
#include <iomanip>
#include <iostream>
#include <sstream>
#include <stdexcept>

#include "steadysight/detector.hpp"

#ifdef STEADYSIGHT_STB
#define STB_IMAGE_IMPLEMENTATION
#define STBI_ONLY_PNG
#define STBI_ONLY_JPEG
#define STBI_MAX_DIMENSIONS 12000
#include <stb_image.h>
#endif

namespace {

using steadysight::Object;
constexpr const char* kUsage =
    "usage: steadysight-run MODEL.onnx|MODEL.engine SCAN.bin [IMAGE KITTI_CALIBRATION]\n";

std::vector<float> read_scan(const std::string& path) {
  const auto bytes = std::filesystem::file_size(path);
  if (bytes % 16 || bytes > 80'000'000)
    throw std::runtime_error(path + ": not a whole number of 4-float points, up to 5 million");
  std::vector<float> points(bytes / 4);
  if (!std::ifstream(path, std::ios::binary).read(reinterpret_cast<char*>(points.data()), bytes))
    throw std::runtime_error(path + ": cannot be read");
  return points;
}

using Matrix = std::array<double, 16>;

Matrix read_matrix(const std::string& path, const std::vector<std::string>& keys, int columns) {
  std::ifstream file(path);
  for (std::string line, key; std::getline(file, line);) {
    std::replace(line.begin(), line.end(), ':', ' ');
    std::istringstream words(line);
    if (!(words >> key) || !std::count(keys.begin(), keys.end(), key)) continue;
    Matrix matrix{};
    matrix[15] = 1;
    for (int cell = 0; cell < 3 * columns; ++cell) words >> matrix[cell / columns * 4 + cell % columns];
    if (words) return matrix;
  }
  throw std::runtime_error(path + ": calibration key " + keys[0] + " is missing or short");
}

Matrix operator*(const Matrix& a, const Matrix& b) {
  Matrix product{};
  for (int cell = 0; cell < 16; ++cell)
    for (int k = 0; k < 4; ++k) product[cell] += a[cell / 4 * 4 + k] * b[k * 4 + cell % 4];
  return product;
}

steadysight::Camera read_camera(const std::string& image, const std::string& calibration) {
  steadysight::Camera camera;
  const Matrix matrix = read_matrix(calibration, {"P2"}, 4) *
                        read_matrix(calibration, {"R0_rect", "R_rect"}, 3) *
                        read_matrix(calibration, {"Tr_velo_to_cam", "Tr_velo_cam"}, 4);
  std::copy_n(matrix.begin(), 12, camera.lidar_to_image.begin());
#ifdef STEADYSIGHT_STB
  camera.rgb = stbi_load(image.c_str(), &camera.width, &camera.height, nullptr, 3);
  if (!camera.rgb) throw std::runtime_error(image + ": not a readable PNG or JPEG image");
  return camera;
#else
  throw std::runtime_error(image + ": built with no image reader; install libstb-dev and rebuild");
#endif
}

void print(float value) { std::cout << value; }
void print(const std::string& text) { std::cout << std::quoted(text); }
void print(const Object& object);

template <typename Items>
void print(const Items& items) {
  std::cout << '[';
  for (const auto& item : items) {
    if (&item != items.data()) std::cout << ", ";
    print(item);
  }
  std::cout << ']';
}

template <typename Value>
void print_field(const char* before, const char* key, const Value& value) {
  std::cout << before << std::quoted(key) << ": ";
  print(value);
}

void print(const Object& object) {
  print_field("{", "box", object.box);
  print_field(", ", "label", object.label);
  print_field(", ", "score", object.score);
  print_field(", ", "reason", object.rejection);
  std::cout << '}';
}

template <typename Value>
std::vector<Value> column(const std::vector<Object>& objects, Value Object::*field) {
  std::vector<Value> values;
  for (const Object& object : objects) values.push_back(object.*field);
  return values;
}

}  // namespace

int main(int count, char** arguments) try {
  if (count != 3 && count != 5) {
    const bool asked = count == 2 && arguments[1] == std::string("--help");
    (asked ? std::cout : std::cerr) << kUsage;
    return asked ? 0 : 2;
  }
  const auto points = read_scan(arguments[2]);
  steadysight::Frame frame;
  frame.points = points.data();
  frame.count = points.size() / 4;
  if (count == 5) frame.cameras.push_back(read_camera(arguments[3], arguments[4]));
  const auto result = steadysight::Detector(arguments[1])(frame);
  print_field("{", "boxes", column(result.objects, &Object::box));
  print_field(", ", "labels", column(result.objects, &Object::label));
  print_field(", ", "scores", column(result.objects, &Object::score));
  print_field(", ", "box_std", column(result.objects, &Object::box_std));
  print_field(", ", "rejected", result.rejected);
  print_field(", ", "obstacles", result.obstacles);
  std::cout << ", \"health\": {\"ok\": " << std::boolalpha << result.healthy << "}}\n";
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
