#pragma once

#include <algorithm>

#include "models/kernels/backend.h"

namespace gradwire {

// Softmax cross-entropy, which ends every model. Its input is the logits and its output the
// probabilities, both (N, classes). It is no Layer, because it takes labels and starts the backward
// pass.
class SoftmaxLoss {
 public:
  explicit SoftmaxLoss(int classes) : classes_(classes) {}

  bool Knows(std::span<const int32_t> labels) const {
    return std::ranges::all_of(labels,
                               [this](int32_t label) { return label >= 0 && label < classes_; });
  }

  Score Forward(const Backend& backend, std::span<const int32_t> labels, const Operands& io) const {
    return backend.SoftmaxLossForward(classes_, labels, io);
  }
  void Backward(const Backend& backend, std::span<const int32_t> labels, float scale,
                const Operands& io) const {
    backend.SoftmaxLossBackward(classes_, labels, scale, io);
  }

 private:
  int classes_;
};

}  // namespace gradwire
