// Layers for the models that tests build in code. Each converts to its entry in a model file.
#pragma once

#include <string>

#include <fmt/core.h>
#include <glog/logging.h>
#include <google/protobuf/text_format.h>

#include "models/layers/layer.h"

namespace gradwire {

template <typename... Values>
LayerSpec ParsedLayer(const char* format, const Values&... values) {
  LayerSpec spec;
  CHECK(google::protobuf::TextFormat::ParseFromString(fmt::format(fmt::runtime(format), values...),
                                                      &spec));
  return spec;
}

// NOLINTBEGIN(google-explicit-constructor)
struct ConvolutionSpec {
  std::string name;
  int filters = 1, kernel = 1, stride = 1, padding = 0, groups = 1;
  operator LayerSpec() const {
    return ParsedLayer(
        "name: '{}' convolution <filters: {} kernel: {} stride: {} padding: {} groups: {}>", name,
        filters, kernel, stride, padding, groups);
  }
};

struct DenseSpec {
  std::string name;
  int outputs = 1;
  operator LayerSpec() const {
    return ParsedLayer("name: '{}' dense <outputs: {}>", name, outputs);
  }
};

template <bool kMax>
struct PoolSpec {
  int window = 2, stride = 2, padding = 0;
  bool round_up = false;
  operator LayerSpec() const {
    return ParsedLayer("{} <window: {} stride: {} padding: {} round_up: {}>",
                       kMax ? "max_pool" : "average_pool", window, stride, padding, round_up);
  }
};
using MaxPoolSpec = PoolSpec<true>;
using AveragePoolSpec = PoolSpec<false>;

struct LrnSpec {
  int size = 5;
  float alpha = 1e-4F, beta = 0.75F, bias = 1;
  operator LayerSpec() const {
    return ParsedLayer("lrn <size: {} alpha: {} beta: {} bias: {}>", size, alpha, beta, bias);
  }
};

struct BatchNormSpec {
  std::string name;
  float momentum = 0.1F, epsilon = 1e-5F;
  operator LayerSpec() const {
    return ParsedLayer("name: '{}' batch_norm <momentum: {} epsilon: {}>", name, momentum, epsilon);
  }
};

struct DropoutSpec {
  float rate = 0;
  operator LayerSpec() const { return ParsedLayer("dropout <rate: {}>", rate); }
};

struct ReluSpec {
  operator LayerSpec() const { return ParsedLayer("relu <>"); }
};

struct FlattenSpec {
  operator LayerSpec() const { return ParsedLayer("flatten <>"); }
};
// NOLINTEND(google-explicit-constructor)

}  // namespace gradwire
