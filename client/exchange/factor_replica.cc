#include "client/exchange/factor_replica.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "common/base/console.h"
#include "common/tensors/checksum.h"
#include "common/wire/conversions.h"

namespace gradwire {

FactorReplica::FactorReplica(const wire::JobSpec& job, const ShardMap& shard_map,
                             std::span<float> values)
    : plan_(PlanOf(job)),
      learning_rate_(LearningRateOf(job)),
      optimizer_(job.config(), TensorsOf(job)),
      threads_(std::max(1, job.config().threads())),
      shard_map_(shard_map),
      chunks_(shard_map.chunks()),
      values_(values),
      stride_(TotalSize(TensorsOf(job))),
      strips_(job.config().servers(), StripStore(job)),
      held_(chunks_.size()) {}

bool FactorReplica::OnStrip(int shard, const wire::Strip& strip, Payload values) {
  // A shard sends a tensor's strips step by step, and again if it goes back to an earlier one.
  strips_[shard].KeepOnly(static_cast<int>(strip.tensor()), plan_.StepOf(strip.slot()));
  return strips_[shard].Add(strip, std::move(values));
}

bool FactorReplica::OnState(int chunk, std::span<const float> state) {
  const Chunk& place = chunks_[chunk];
  const size_t arrays = values_.size() / stride_;
  if (state.size() != arrays * place.size) return false;
  for (size_t array = 0; array < arrays; ++array) {
    std::copy_n(&state[array * place.size], place.size, &values_[array * stride_ + place.offset]);
  }
  waiting_.erase(chunk);
  held_[chunk] = true;
  return true;
}

bool FactorReplica::OnFactors(const wire::Answer& answer, Payload output_gradients) {
  const Chunk& chunk = chunks_[answer.chunk()];
  Update update{.step = answer.version() - 1, .checksum = answer.checksum()};
  if (!chunk.factored() || update.step < 0 || update.step >= plan_.steps) return false;
  const int64_t first = plan_.FirstSlot(update.step);
  if (std::cmp_not_equal(output_gradients.size(), plan_.ExamplesInUpdate(first) * chunk.rows()))
    return false;

  const SharedFloats all = std::move(output_gradients).ToShared();
  const float* next = all.get();
  for (int64_t slot = first; slot < plan_.FirstSlot(update.step + 1); ++slot) {
    std::optional<Strips> strips =
        strips_[shard_map_.OwnerOf(answer.chunk())].Find(chunk.first_tensor, slot);
    if (!strips) return false;
    const auto examples = static_cast<int>(plan_.ExamplesOf(slot).count);
    update.slots.push_back({examples, {all, next}, chunk.rows(), std::move(*strips)});
    next += static_cast<ptrdiff_t>(examples) * chunk.rows();
  }
  if (waiting_.contains(answer.chunk())) CatchUp(answer.chunk() + 1);
  waiting_[answer.chunk()] = std::move(update);
  return true;
}

void FactorReplica::CatchUp(int end) {
  if (waiting_.empty() || waiting_.begin()->first >= end) return;
  const std::vector<std::pair<int, Update>> updates(
      std::make_move_iterator(waiting_.begin()),
      std::make_move_iterator(waiting_.lower_bound(end)));
  waiting_.erase(waiting_.begin(), waiting_.lower_bound(end));
  std::vector<char> agrees(updates.size());
#pragma omp parallel for num_threads(threads_) schedule(dynamic) if (updates.size() > 1)
  for (size_t i = 0; i < updates.size(); ++i)
    agrees[i] = Apply(chunks_[updates[i].first], updates[i].second);

  for (size_t i = 0; i < updates.size(); ++i) {
    if (agrees[i] != 0) continue;
    held_[updates[i].first] = false;
    if (std::exchange(drift_said_, true)) continue;
    Say("This worker's weights drift from a shard's, as between unlike processors, so it fetches "
        "them afresh now and then");
  }
}

bool FactorReplica::CatchUpALittle() {
  if (waiting_.empty()) return false;
  const auto count = std::min<ptrdiff_t>(std::ssize(waiting_), ptrdiff_t{2} * threads_);
  CatchUp(std::next(waiting_.begin(), count - 1)->first + 1);
  return true;
}

bool FactorReplica::Apply(const Chunk& chunk, const Update& update) {
  const float* gradient = SumOfProducts(update.slots, chunk.rows(), chunk.inputs).data();
  const std::span<float> weights = chunk.Of(values_);
  optimizer_.Apply(chunk.offset,
                   {learning_rate_.At(update.step), update.step + 1, chunk.size, stride_,
                    weights.data(), weights.data()},
                   {&gradient, 1});
  return update.checksum == 0 || update.checksum == ChecksumOf(weights);
}

}  // namespace gradwire
