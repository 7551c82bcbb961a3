#pragma once

#include <cstddef>
#include <memory>
#include <span>

namespace gradwire {

// A fixed array of floats that starts as zeros. It is page-aligned, on huge pages when it is large,
// and takes memory only where it has been touched. Move-only; moving keeps the address.
class FloatBuffer {
 public:
  FloatBuffer() = default;
  // Throws an Error if the system refuses the memory.
  explicit FloatBuffer(size_t size);

  float* data() { return floats_.get(); }
  const float* data() const { return floats_.get(); }
  size_t size() const { return floats_ ? floats_.get_deleter().bytes / sizeof(float) : 0; }
  std::span<float> span() { return {data(), size()}; }
  std::span<const float> span() const { return {data(), size()}; }

 private:
  struct Unmap {
    size_t bytes;
    void operator()(float* floats) const;
  };
  std::unique_ptr<float, Unmap> floats_;
};

}  // namespace gradwire
