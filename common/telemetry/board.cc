#include "common/telemetry/board.h"

#include <cmath>

#include "common/base/text.h"
#include "common/monitor/host_sampler.h"
#include "common/tensorboard/model_graph.h"
#include "common/wire/conversions.h"

namespace gradwire {

Board::Board(const std::filesystem::path& folder, const wire::JobSpec& job, bool first)
    : file_(folder) {
  if (!first) return;
  event_.set_graph(ModelGraph(job).SerializeAsString());
  Commit(0);
  GoBackTo(0);  // TensorBoard discards nothing at a run's first start event
}

void Board::GoBackTo(int64_t step) {
  event_.mutable_session_log()->set_status(1);
  Commit(step + 1);
}

void Board::AddTraining(int64_t step, const Score& score, double rate, double examples_per_sec) {
  AddScalar("train/loss", score.mean_loss());
  AddScalar("train/accuracy", score.accuracy());
  AddScalar("train/learning_rate", rate);
  AddScalar("train/examples_per_sec", examples_per_sec);
  Commit(step);
}

void Board::AddEvaluation(int64_t step, const Score& score, const std::string& split) {
  AddScalar(split + "/loss", score.mean_loss());
  AddScalar(split + "/accuracy", score.accuracy());
  Commit(step);
}

void Board::AddValue(int64_t step, const std::string& tag, double value) {
  AddScalar(tag, value);
  Commit(step);
}

void Board::AddInspection(const wire::Inspection& inspection) {
  for (const wire::Inspection::Tensor& tensor : inspection.tensors()) {
    const double norm = tensor.values().norm();
    AddHistogram("parameters/" + tensor.name(), tensor.values());
    AddHistogram("gradients/" + tensor.name(), tensor.gradient());
    AddScalar("parameter_norm/" + tensor.name(), norm);
    AddScalar("gradient_norm/" + tensor.name(), tensor.gradient().norm());
    if (norm > 0) AddScalar("gradient_to_weight/" + tensor.name(), tensor.gradient().norm() / norm);
  }
  for (const wire::Inspection::Layer& layer : inspection.layers()) {
    const std::string& fired = layer.fired();
    AddHistogram("activations/" + layer.name(), layer.output());
    AddScalar("silent_units/" + layer.name(), static_cast<double>(std::ranges::count(fired, 0)) /
                                                  static_cast<double>(fired.size()));
  }
  Commit(inspection.step());
}

void Board::AddHost(int64_t step, const std::string& name, const wire::HostSample& sample) {
  const Traffic traffic = NetworkTraffic(sample);
  const std::string group = fmt::format("host_{}/", name);
  AddScalar(group + "cpu_percent", sample.cpu_user() + sample.cpu_system());
  AddScalar(group + "memory_mb", static_cast<double>(sample.memory_used()) / (1 << 20));
  AddScalar(group + "received_bytes_per_sec", traffic.received);
  AddScalar(group + "sent_bytes_per_sec", traffic.sent);
  Commit(step);
}

void Board::AddProcess(int64_t step, const ProcessRecord& process) {
  AddScalar(fmt::format("rss_mb/{}_{}", RoleName(process.id.role), process.id.rank),
            process.usage.rss_mb());
  Commit(step);
}

void Board::AddScalar(const std::string& tag, double value) {
  tensorboard::Values::Value& added = *event_.mutable_values()->add_value();
  added.set_tag(tag);
  added.set_scalar(static_cast<float>(value));
}

void Board::AddHistogram(const std::string& tag, const wire::Distribution& distribution) {
  if (distribution.counts().empty()) return;
  tensorboard::Values::Value& added = *event_.mutable_values()->add_value();
  added.set_tag(tag);
  tensorboard::Histogram& histogram = *added.mutable_histogram();
  histogram.set_min(distribution.min());
  histogram.set_max(distribution.max());
  histogram.set_sum(distribution.sum());
  histogram.set_sum_of_squares(distribution.norm() * distribution.norm());
  for (const double count : distribution.counts()) {
    histogram.add_counts(count);
    histogram.set_count(histogram.count() + count);
    histogram.add_upper_edges(
        std::lerp(histogram.min(), histogram.max(),
                  1.0 * histogram.counts_size() / distribution.counts_size()));
  }
}

void Board::Commit(int64_t step) {
  event_.set_step(step);
  event_.set_epoch(epoch_);
  file_.Add(event_);
  event_.Clear();
}

}  // namespace gradwire
