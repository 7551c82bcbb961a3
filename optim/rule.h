// An optimizer's formula is written once, and compiled both here and on a GPU.
#pragma once

#include <array>
#include <cmath>
#include <tuple>

#include "common/base/vectorized.h"
#include "optim/registry.h"

// Defines the type `Name` for an update rule that keeps `arrays` state arrays. The body updates
// `weight` and `state[i]` for one parameter, from the floats in `parameters` and from `gradient`,
// which does not include the weight decay. It must be in the subset of C that C++, OpenCL and CUDA
// share. It may call sqrt and SoftThreshold, but fmax and pow would keep the loop from being
// vectorised.
#define GRADWIRE_UPDATE_RULE(Name, arrays, parameters, ...)                                 \
  struct Name {                                                                             \
    static constexpr int kArrays = arrays;                                                  \
    static constexpr const char* kParameters = #parameters;                                 \
    static constexpr const char* kBody = #__VA_ARGS__;                                      \
    using Coefficients = CoefficientsOf<void parameters>;                                   \
    [[gnu::always_inline]] static void Update(float& weight, [[maybe_unused]] float* state, \
                                              float gradient, GRADWIRE_UNWRAP parameters) { \
      using std::sqrt;                                                                      \
      __VA_ARGS__                                                                           \
    }                                                                                       \
  }
#define GRADWIRE_UNWRAP(...) __VA_ARGS__

// Defines a function for rules to call, and `source` as its text.
#define GRADWIRE_RULE_FUNCTION(source, ...)           \
  inline constexpr const char* source = #__VA_ARGS__; \
  [[gnu::always_inline]] inline __VA_ARGS__

namespace gradwire {

// Moves x towards zero by `by`, but not past it. NaN stays NaN.
GRADWIRE_RULE_FUNCTION(
    kSoftThresholdSource, float SoftThreshold(float x, float by) {
      const float capped = x > by ? by : x;
      return x - (capped < -by ? -by : capped);
    })

template <typename... Floats>
std::array<float, sizeof...(Floats)> ArrayOfParameters(void (*)(Floats...));
template <typename Signature>
using CoefficientsOf = decltype(ArrayOfParameters(static_cast<Signature*>(nullptr)));

template <typename Rule, typename... Floats>
GRADWIRE_VECTORIZED void UpdateEach(OptimizerStep step, const float* gradient,
                                    Floats... coefficients) {
  // The arrays are the same or do not overlap.
#pragma GCC ivdep
  for (size_t i = 0; i < step.size; ++i) {
    float weight = step.from[i];
    std::array<float, Rule::kArrays + 1> state;
    for (int a = 0; a < Rule::kArrays; ++a) state[a] = step.from[(a + 1) * step.stride + i];
    Rule::Update(weight, state.data(), gradient[i], coefficients...);
    step.to[i] = weight;
    for (int a = 0; a < Rule::kArrays; ++a) step.to[(a + 1) * step.stride + i] = state[a];
  }
}

// coefficients_at(step) returns a tuple of the rule's parameters.
template <typename Rule, typename CoefficientsAt>
class RuleOptimizer : public Optimizer {
 public:
  explicit RuleOptimizer(CoefficientsAt coefficients_at) : coefficients_at_(coefficients_at) {}

  int state_arrays() const override { return Rule::kArrays; }

  Formula FormulaFor(const OptimizerStep& step) const override {
    const typename Rule::Coefficients floats = FloatsFor(step);
    return {Rule::kParameters, Rule::kBody, {floats.begin(), floats.end()}};
  }

 private:
  typename Rule::Coefficients FloatsFor(const OptimizerStep& step) const {
    return std::apply([](auto... each) { return std::array{static_cast<float>(each)...}; },
                      coefficients_at_(step));
  }

  void ApplyGradient(const OptimizerStep& step, const float* gradient) const override {
    std::apply([&](auto... each) { UpdateEach<Rule>(step, gradient, each...); }, FloatsFor(step));
  }

  const CoefficientsAt coefficients_at_;
};

template <typename Rule, typename CoefficientsAt>
std::unique_ptr<Optimizer> OptimizerOf(CoefficientsAt coefficients_at) {
  return std::make_unique<RuleOptimizer<Rule, CoefficientsAt>>(coefficients_at);
}

}  // namespace gradwire
