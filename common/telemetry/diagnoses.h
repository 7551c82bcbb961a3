// The rules that tell why a model does not learn well. docs/diagnoses.md states each of them.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "common/base/error.h"
#include "common/job/evaluation.h"
#include "common/wire/wire.pb.h"

namespace gradwire {

struct Diagnosis {
  std::string kind;  // "dead_units"
  int64_t step = 0;
  std::string evidence;
  std::string advice;  // names a flag

  // "dead units at step 50: ...; try ..."
  std::string Text() const;
};

// The Error for a loss or a weight that is NaN or infinite.
Error Diverged(std::string_view what, double value, int64_t step);
bool IsDivergence(const Error& error);

// Follows a job's numbers, and finds each kind of fault at most once. It knows no files or clock.
class Diagnostician {
 public:
  // `found` are those from before a resume.
  explicit Diagnostician(const wire::JobSpec& job, std::vector<Diagnosis> found = {});

  void OnStep(int64_t step, const Score& score);
  void OnEvaluation(const Evaluation& scores);
  void OnInspection(const wire::Inspection& inspection);
  void OnEnd(const std::optional<Error>& error);

  // In the order in which they were found.
  const std::vector<Diagnosis>& found() const { return found_; }

 private:
  struct Losses {
    int64_t step = 0;
    double test_loss = 0;
    double train_loss = 0;
  };

  void CloseWindow();
  void CheckGradientSize(const wire::Inspection& inspection);
  void CheckGradientFlow(const wire::Inspection& inspection);
  void CheckUnits(const wire::Inspection& inspection);
  void CheckFit();
  void Report(const char* kind, int64_t step, std::string evidence, std::string advice);
  bool Found(std::string_view kind) const;
  std::string LowerRate() const;

  JobConfig job_;
  double chance_loss_;      // of guessing evenly among the classes
  double chance_accuracy_;  // on the training data, of always answering its commonest class
  bool test_shows_overfitting_;
  std::vector<Diagnosis> found_;

  // Single batches are too noisy to judge, so the training score is taken over windows of steps.
  int64_t step_ = 0;
  double first_loss_ = 0;
  Score window_;
  int64_t window_steps_ = 0;
  std::optional<Score> recent_;  // the last whole window
  std::optional<double> best_loss_;
  int bad_windows_ = 0;  // in a row

  std::optional<Losses> best_evaluation_;
  int worse_evaluations_ = 0;  // in a row

  std::optional<double> first_gradient_norm_;
  std::set<std::string> starved_;   // tensors, at the last inspection
  std::vector<std::string> fired_;  // by layer and unit, over the last few inspections
  int64_t examples_watched_ = 0;
  int inspections_watched_ = 0;
};

}  // namespace gradwire
