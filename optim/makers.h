// One function for each optimizer of this folder. settings.cc gives them their names and defaults.
#pragma once

#include <memory>

#include "optim/optimizer.h"

namespace gradwire {

// The flags of the same names, checked and with their defaults.
struct OptimizerSettings {
  double weight_decay = 0;
  double momentum = 0;
  double beta1 = 0;
  double beta2 = 0;
  double rho = 0;
  double epsilon = 0;
  double initial_accumulator = 0;  // state starts as zeros, so rules add this to what they read
  double l1 = 0;
  double l2 = 0;

  double DecayAt(const OptimizerStep& step) const { return weight_decay * step.decay_factor; }
};

std::unique_ptr<Optimizer> MakeSgd(const OptimizerSettings& settings);
std::unique_ptr<Optimizer> MakeNesterov(const OptimizerSettings& settings);
std::unique_ptr<Optimizer> MakeAdagrad(const OptimizerSettings& settings);
std::unique_ptr<Optimizer> MakeAdagradDa(const OptimizerSettings& settings);
std::unique_ptr<Optimizer> MakeAdadelta(const OptimizerSettings& settings);
std::unique_ptr<Optimizer> MakeRmsprop(const OptimizerSettings& settings);
std::unique_ptr<Optimizer> MakeAdam(const OptimizerSettings& settings);
std::unique_ptr<Optimizer> MakeAdamW(const OptimizerSettings& settings);
std::unique_ptr<Optimizer> MakeFtrl(const OptimizerSettings& settings);
std::unique_ptr<Optimizer> MakeProximalSgd(const OptimizerSettings& settings);
std::unique_ptr<Optimizer> MakeProximalAdagrad(const OptimizerSettings& settings);
std::unique_ptr<Optimizer> MakeReduction();
std::unique_ptr<Optimizer> MakeReductionOfDoubles();

}  // namespace gradwire
