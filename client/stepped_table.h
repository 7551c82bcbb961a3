#pragma once

#include <optional>
#include <vector>

#include "client/declaration.h"

namespace gradwire {

// What all tables share: the checks on a step's calls, and the order in which tensors leave.
class SteppedTable : public Table {
 public:
  // The flat arrays must outlive it.
  SteppedTable(Declaration declaration, std::span<float> gradient, std::span<const float> values);
  virtual ~SteppedTable() = default;

  std::span<float> gradient(int tensor) final;
  std::span<const float> values(int tensor) final;
  void Push(int tensor) final;
  void Pull() final;
  void Wait() final;
  void SetLearningRate(double rate) final;
  void Skip(int tensor) final;
  void AwaitOtherRanks() final;
  OptimizerState FetchState() final;

  // Whether every push and pull has been waited for.
  bool at_rest() const { return pushes_ == 0 && !awaits_; }
  // Tells the servers that this rank is done. Call it at rest, and destroy the table next.
  virtual void Release() = 0;

  // The steps in which this rank has pushed every tensor.
  int64_t steps() const { return steps_; }

 protected:
  const wire::JobSpec& spec() const { return declaration_.spec; }

 private:
  // Is called for the tensors of step steps(), from the last to the first.
  virtual void Send(int tensor, double rate, bool skipped) = 0;
  virtual void AskForValues() = 0;
  // `stepped` says that the values follow from a step of this rank's, rather than from a Pull().
  virtual void AwaitValues(bool stepped) = 0;
  virtual void AwaitSlowerRanks() = 0;
  virtual OptimizerState CopyState() = 0;

  size_t Checked(int tensor) const;
  void HandOver(int tensor, bool skipped);
  void RequireBetweenSteps(const char* call) const;
  void RequireAsync(const char* call) const;

  const Declaration declaration_;
  const std::span<float> gradient_;
  const std::span<const float> values_;
  std::vector<size_t> offsets_;  // by tensor, and then the end
  std::optional<double> rate_;
  double rate_of_step_ = 0;
  int64_t steps_ = 0;
  std::vector<bool> pushed_;   // by tensor, in this step
  std::vector<bool> skipped_;  // by tensor, in this step
  int pushes_ = 0;
  int unsent_;            // the count of tensors not yet sent, which are the first ones
  bool stepped_ = false;  // since the last Wait()
  bool awaits_ = false;
};

}  // namespace gradwire
