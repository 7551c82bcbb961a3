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
  // Tells the servers that this rank is done with it. The table must be at rest, and destroyed
  // next.
  virtual void Release() = 0;

  // Those that this rank has pushed whole.
  int64_t steps() const { return steps_; }

 protected:
  const wire::JobSpec& spec() const { return declaration_.spec; }

 private:
  // From the last tensor to the first, in step steps().
  virtual void Send(int tensor, double rate, bool skipped) = 0;
  virtual void AskForValues() = 0;
  // `stepped` if they follow from a step of this rank's.
  virtual void AwaitValues(bool stepped) = 0;
  virtual void AwaitThoseBehind() = 0;
  virtual OptimizerState CopyState() = 0;

  size_t Checked(int tensor) const;
  void Hand(int tensor, bool skipped);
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
  std::vector<bool> skipped_;  // the same
  int pushes_ = 0;
  int unsent_;            // the first so many tensors
  bool stepped_ = false;  // since the last Wait()
  bool awaits_ = false;
};

}  // namespace gradwire
