#pragma once

namespace gradwire {

// A dense layer's weight gradient as the two small matrices whose product it is:
// output_gradient^T input, which is (outputs, inputs).
struct Factors {
  int examples = 0;
  int outputs = 0;
  int inputs = 0;
  const float* output_gradient = nullptr;  // (examples, outputs)
  const float* input = nullptr;            // (examples, inputs)
};

}  // namespace gradwire
