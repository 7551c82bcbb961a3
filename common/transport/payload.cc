#include "common/transport/payload.h"

#include <cstdint>
#include <utility>

namespace gradwire {

Payload::Payload(zmq::message_t frame) : frame_(std::move(frame)) {
  // A small frame lies at any offset in ZeroMQ's receive buffer; a copy is aligned.
  if (reinterpret_cast<uintptr_t>(frame_.data()) % alignof(float) != 0) {
    frame_ = zmq::message_t(frame_.data(), frame_.size());
  }
}

Payload Payload::Copy(std::span<const float> floats) {
  return Payload(zmq::message_t(floats.data(), floats.size_bytes()));
}

Payload Payload::Borrow(std::span<const float> floats, Release* release, void* hint) {
  return Payload(
      zmq::message_t(const_cast<float*>(floats.data()), floats.size_bytes(), release, hint));
}

Payload Payload::Share(std::shared_ptr<const float> floats, size_t size) {
  using Owner = std::shared_ptr<const float>;
  const std::span<const float> view(floats.get(), size);
  return Borrow(
      view, [](void* /*data*/, void* hint) { delete static_cast<Owner*>(hint); },
      new Owner(std::move(floats)));
}

std::shared_ptr<const float> Payload::ToShared() && {
  const auto owner = std::make_shared<Payload>(std::move(*this));
  return {owner, owner->floats().data()};
}

}  // namespace gradwire
