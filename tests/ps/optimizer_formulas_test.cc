// Each optimizer against its published formula, written out again in double precision.
#include <cmath>
#include <functional>
#include <map>

#include <gmock/gmock.h>
#include <google/protobuf/text_format.h>

#include "common/base/random.h"
#include "optim/optimizer.h"
#include "optim/settings.h"

namespace gradwire {
namespace {

constexpr double kRate = 0.05;
constexpr double kDecay = 0.1;

struct Textbook {
  double w = 0;
  double a = 0;
  double b = 0;
  int t = 0;
};

struct FormulaCase {
  const char* settings;
  std::function<void(Textbook&, double)> step;  // gets the gradient with the decay in it
};

double SoftThreshold(double x, double by) {
  return std::copysign(std::max(std::abs(x) - by, 0.0), x);
}

void TextbookMomentum(Textbook& s, double g) { s.w -= kRate * (s.a = 0.7 * s.a + g); }

void TextbookAdam(Textbook& s, double g) {
  s.a = 0.8 * s.a + 0.2 * g;
  s.b = 0.95 * s.b + 0.05 * g * g;
  s.w -=
      kRate * s.a / (1 - std::pow(0.8, s.t)) / (std::sqrt(s.b / (1 - std::pow(0.95, s.t))) + 0.01);
}

const std::map<std::string, FormulaCase> kFormulas = {
    {"sgd", {"momentum: 0.7", TextbookMomentum}},
    {"momentum", {"momentum: 0.7", TextbookMomentum}},
    {"nesterov",
     {"momentum: 0.7",
      [](Textbook& s, double g) { s.w -= kRate * (g + 0.7 * (s.a = 0.7 * s.a + g)); }}},
    {"adagrad",
     {"initial_accumulator: 0.3 epsilon: 0.01",
      [](Textbook& s, double g) { s.w -= kRate * g / (std::sqrt(0.3 + (s.a += g * g)) + 0.01); }}},
    {"adagrad_da",
     {"initial_accumulator: 0.3 l1: 0.1 l2: 0.4",
      [](Textbook& s, double g) {
        s.a += g;
        s.b += g * g;
        s.w = -s.t * SoftThreshold(s.a / s.t, 0.1) / (0.4 * s.t + std::sqrt(0.3 + s.b) / kRate);
      }}},
    {"adadelta",
     {"rho: 0.8 epsilon: 0.01",
      [](Textbook& s, double g) {
        s.a = 0.8 * s.a + 0.2 * g * g;
        const double delta = g * std::sqrt((s.b + 0.01) / (s.a + 0.01));
        s.b = 0.8 * s.b + 0.2 * delta * delta;
        s.w -= kRate * delta;
      }}},
    {"rmsprop",
     {"rho: 0.8 epsilon: 0.01 momentum: 0.7",
      [](Textbook& s, double g) {
        s.b = 0.8 * s.b + 0.2 * g * g;
        TextbookMomentum(s, g / (std::sqrt(s.b) + 0.01));
      }}},
    {"adam", {"beta1: 0.8 beta2: 0.95 epsilon: 0.01", TextbookAdam}},
    {"adamw",
     {"beta1: 0.8 beta2: 0.95 epsilon: 0.01",
      [](Textbook& s, double g) {
        g -= kDecay * s.w;
        s.w -= kRate * kDecay * s.w;
        TextbookAdam(s, g);
      }}},
    {"ftrl",
     {"initial_accumulator: 0.3 l1: 0.1 l2: 0.4",
      [](Textbook& s, double g) {
        const double n = 0.3 + s.b;
        s.a += g - (std::sqrt(n + g * g) - std::sqrt(n)) / kRate * s.w;
        s.b += g * g;
        s.w = -SoftThreshold(s.a, 0.1) / (std::sqrt(n + g * g) / kRate + 0.8);
      }}},
    {"proximal_sgd",
     {"l1: 0.1 l2: 0.4",
      [](Textbook& s, double g) {
        s.w = SoftThreshold(s.w / kRate - g, 0.1) / (1 / kRate + 0.4);
      }}},
    {"proximal_adagrad",
     {"initial_accumulator: 0.3 l1: 0.1 l2: 0.4",
      [](Textbook& s, double g) {
        const double stiffness = std::sqrt(0.3 + (s.a += g * g)) / kRate;
        s.w = SoftThreshold(s.w * stiffness - g, 0.1) / (stiffness + 0.4);
      }}},
};

class EachOptimizer : public testing::TestWithParam<std::string> {
 protected:
  static std::unique_ptr<Optimizer> Make(const std::string& settings) {
    JobConfig job;
    EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(settings, &job));
    job.set_optimizer(GetParam());
    return MakeOptimizer(job);
  }

  static float AfterOneStep(double rate, float gradient) {
    std::array<float, 3> values = {0.5F};
    const float* term = &gradient;
    Make("")->Apply({rate, 1, 1, 1, values.data(), values.data()}, {&term, 1});
    return values[0];
  }
};
INSTANTIATE_TEST_SUITE_P(Optimizers, EachOptimizer, testing::ValuesIn(OptimizerNames()),
                         [](const auto& name) { return name.param; });

TEST_P(EachOptimizer, FollowsItsFormulaForTwentyStepsWhereverChunksBegin) {
  constexpr size_t kSize = 77;
  const FormulaCase& formula = kFormulas.at(GetParam());
  const auto optimizer = Make(formula.settings + std::string(" weight_decay: 0.1"));
  std::vector<float> values(kSize * (1 + optimizer->state_arrays()));
  std::vector<Textbook> expected(kSize);
  for (size_t i = 0; i < kSize; ++i) expected[i].w = values[i] = UnitFloat(RandomBits(0, i)) - 0.5F;
  std::vector<float> one_by_one = values;

  for (int number = 1; number <= 20; ++number) {
    std::vector<float> gradient(kSize);
    for (size_t i = 0; i < kSize; ++i) {
      gradient[i] = 2 * UnitFloat(RandomBits(number, i)) - 1;
      expected[i].t = number;
      formula.step(expected[i], gradient[i] + kDecay * expected[i].w);
      optimizer->Apply({kRate, number, 1, kSize, &one_by_one[i], &one_by_one[i]},
                       std::vector<const float*>{&gradient[i]});
    }
    optimizer->Apply({kRate, number, kSize, kSize, values.data(), values.data()},
                     std::vector<const float*>{gradient.data()});
    for (size_t i = 0; i < kSize; ++i) ASSERT_NEAR(values[i], expected[i].w, 2e-6) << number;
  }
  EXPECT_EQ(values, one_by_one);
}

TEST_P(EachOptimizer, StaysFiniteWithoutAGradientOrARateAndNeverHidesNan) {
  EXPECT_TRUE(std::isfinite(AfterOneStep(0.1, 0)));
  EXPECT_TRUE(std::isfinite(AfterOneStep(0, 0)));
  EXPECT_TRUE(std::isfinite(AfterOneStep(0, 1)));
  EXPECT_TRUE(std::isnan(AfterOneStep(0.1, NAN)));
}

}  // namespace
}  // namespace gradwire
