// Owners of a device's memory, and of the host's memory that it copies from and to.
#pragma once

#include <memory>
#include <span>

#include "common/tensors/float_buffer.h"
#include "models/kernels/gpu/device.h"

namespace gradwire::gpu {

// Owns uninitialised floats on a device. It can be moved but not copied, and moving keeps the
// address.
class Array {
 public:
  Array() = default;
  // Throws an Error that says what to lower if the device lacks the memory.
  Array(Device& device, size_t size);

  float* data() const { return floats_.get(); }
  // Makes it hold at least `size` floats. What it held may be lost.
  float* Reserve(Device& device, size_t size);

 private:
  struct Release {
    Device* device;
    void operator()(float* floats) const { device->Free(floats); }
  };
  std::unique_ptr<float, Release> floats_;
  size_t size_ = 0;
};

// Throws the same Error as Array does, but before anything is allocated and with the total that is
// needed.
void RequireFreeMemory(Device& device, size_t bytes);

// Keeps host memory pinned while it lives, if the device can and the memory begins on a page.
class Pinned {
 public:
  Pinned() = default;
  Pinned(Device& device, std::span<const float> host);

 private:
  struct Release {
    Device* device;
    void operator()(const float* host) const { device->Unpin(host); }
  };
  std::unique_ptr<const float, Release> host_;
};

// Host memory for a device's results.
class PinnedBuffer {
 public:
  PinnedBuffer(Device& device, size_t size) : floats_(size), pinned_(device, floats_.span()) {}
  PinnedBuffer(PinnedBuffer&&) = default;
  PinnedBuffer& operator=(PinnedBuffer&&) = delete;  // it would release the memory while pinned

  std::span<float> span() { return floats_.span(); }

 private:
  FloatBuffer floats_;
  Pinned pinned_;
};

// Waits until all the work in the queue is done.
void Finish(Device& device, Queue queue);

// For destructors: waits for both queues, so that no copy outlives its memory, and throws nothing.
void Drain(Device& device) noexcept;

}  // namespace gradwire::gpu
