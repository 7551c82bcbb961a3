#include "ps/shard.h"

#include <algorithm>
#include <utility>

#include "common/base/clock.h"
#include "common/config/job_config.h"
#include "common/wire/conversions.h"

namespace gradwire {
namespace {

// Below this, an update takes less time than waking another thread for it.
constexpr size_t kFloatsWorthAThread = 32 << 10;

std::vector<int> ChunksOfShard(std::span<const Chunk> chunks, int rank) {
  std::vector<int> owned;
  for (int chunk = 0; chunk < std::ssize(chunks); ++chunk) {
    if (chunks[chunk].shard == rank) owned.push_back(chunk);
  }
  return owned;
}

ParameterStore::Limits StoreLimits(std::span<const Chunk> chunks, int owned, int arrays,
                                   int workers, int update_threads) {
  size_t largest = 0;
  for (const Chunk& chunk : chunks) largest = std::max(largest, chunk.size);
  return {.chunks = owned,
          .block_floats = largest * arrays,
          .threads = update_threads + 1,
          .kept_pins = 2 * owned,  // the previous version, and a checkpoint's
          .loans = owned * std::min(workers, 4)};
}

Payload PinnedFloats(ParameterStore::Pin pin, size_t offset, size_t size) {
  const std::span<const float> floats(pin.value() + offset, size);
  const auto unpin = [](void* /*data*/, void* hint) {
    delete static_cast<ParameterStore::Pin*>(hint);
  };
  return Payload::Borrow(floats, unpin, new ParameterStore::Pin(std::move(pin)));
}

}  // namespace

class Shard::UpdateTask : public TaskPool::Task {
 public:
  UpdateTask(Shard& shard, const ShardRules::Update& update, Holding& holding)
      : shard_(shard), update_(update), index_(holding.index) {
    auto& held = holding.gradients;
    for (auto it = held.find(update.first_slot);
         it != held.end() && it->first < update.first_slot + update.slots; it = held.erase(it)) {
      gradients_.push_back(std::move(it->second));
    }
  }

  void Run() noexcept override {
    static std::atomic<int> lanes = 0;
    thread_local const int lane = lanes++;
    const double started_at = Now();
    std::vector<const float*> terms;
    terms.reserve(gradients_.size());
    for (Gradient& gradient : gradients_) terms.push_back(gradient.values.floats().data());
    const size_t size = shard_.chunks_[update_.chunk].size;
    const double rate = shard_.learning_rate_.At(shard_.plan_.StepOf(update_.first_slot));
    const auto step = [&](const ParameterStore::Pin& current, float* next) {
      fate_ = shard_.FateOf(gradients_.front(), current.version());
      // The version still grows, for it counts the slots that are dealt with.
      if (fate_.dropped || gradients_.front().values.empty()) {
        std::copy_n(current.value(), size * shard_.arrays(), next);
        return;
      }
      const double own_rate = fate_.damped ? rate / static_cast<double>(fate_.staleness) : rate;
      shard_.optimizer_->Apply({own_rate, current.version() + 1, size, size, current.value(), next},
                               terms);
    };
    shard_.store_.Update(index_, step);
    shard_.trace_.Add(wire::UPDATE, started_at, Now(), lane);
  }

  void Done() override {
    if (update_.chunk == 0 && !gradients_.front().values.empty()) {
      shard_.output_.gradients.insert(shard_.output_.gradients.end(), update_.slots, fate_);
    }
    shard_.rules_.OnUpdated(update_, shard_.actions_);
    shard_.Act();
  }

 private:
  Shard& shard_;
  const ShardRules::Update update_;
  const int index_;
  std::vector<Gradient> gradients_;
  GradientFate fate_;
};

Shard::Shard(const wire::JobSpec& job, int rank, int update_threads, Trace& trace,
             int64_t first_step)
    : config_(job.config()),
      plan_(PlanOf(job)),
      learning_rate_(LearningRateOf(job)),
      optimizer_(MakeOptimizer(job.config())),
      chunks_(SplitIntoChunks(TensorsOf(job), job.config().servers())),
      owned_(ChunksOfShard(chunks_, rank)),
      trace_(trace),
      rules_(plan_, owned_, first_step),
      store_(StoreLimits(chunks_, static_cast<int>(owned_.size()), arrays(), MaxWorkers(config_),
                         update_threads),
             plan_.VersionAfter(first_step)),
      pool_(update_threads) {
  for (int index = 0; index < std::ssize(owned_); ++index) {
    Holding& holding = holdings_[owned_[index]];
    holding.index = index;
    holding.asked_at.resize(MaxWorkers(config_));
  }
}

bool Shard::Load(Piece piece) {
  const auto holding = holdings_.find(piece.about.chunk());
  const int array = piece.about.array();
  if (holding == holdings_.end() || array < 0 || array >= arrays()) return false;
  const size_t size = chunks_[holding->first].size;
  if (!piece.values.empty() && piece.values.size() != size) return false;
  std::ranges::copy(piece.values.floats(),
                    store_.InitialValue(holding->second.index) + array * size);
  if (array == 0 && plan_.AppliesOnArrival()) {
    holding->second.applied_before.assign(piece.about.applied().begin(),
                                          piece.about.applied().end());
  }
  return true;
}

std::vector<Piece> Shard::Pin(int64_t step, int arrays) {
  std::vector<Piece> pieces;
  if (step < 0 || step > plan_.steps) return pieces;
  for (const auto& [number, holding] : holdings_) {
    const Chunk& chunk = chunks_[number];
    const bool past = holding.previous.version() == step;
    const ParameterStore::Pin pin = past ? holding.previous.Share() : store_.Read(holding.index);
    for (int array = 0; array < std::min(arrays, this->arrays()); ++array) {
      Piece& piece = pieces.emplace_back();
      piece.about.set_chunk(number);
      piece.about.set_array(array);
      piece.values = PinnedFloats(pin.Share(), array * chunk.size, chunk.size);
      if (array == 0 && plan_.AppliesOnArrival()) ListApplied(number, step, piece.about);
    }
  }
  return pieces;
}

void Shard::ListApplied(int chunk, int64_t step, wire::Piece& piece) const {
  for (const wire::Applied& applied : holdings_.at(chunk).applied_before) {
    // One that spans several chunks is listed with the first.
    const bool begins_here = applied.offset() >= chunks_[chunk].offset;
    if (begins_here && applied.end_slot() > plan_.FirstSlot(step)) *piece.add_applied() = applied;
  }
  for (const SlotSet::Run& run : rules_.AppliedFrom(chunk, step)) {
    wire::Applied& applied = *piece.add_applied();
    applied.set_first_slot(run.first);
    applied.set_end_slot(run.end);
    applied.set_offset(chunks_[chunk].offset);
    applied.set_size(chunks_[chunk].size);
  }
}

Shard::Snapshot Shard::Weights(int chunk, int64_t version) {
  const Holding& holding = holdings_.at(chunk);
  const ParameterStore::Pin current = store_.Read(holding.index);
  const ParameterStore::Pin& pin =
      holding.previous.version() == version ? holding.previous : current;
  const std::span<const float> weights(pin.value(), chunks_[chunk].size);
  ParameterStore::Loan* loan = store_.Lend(pin);
  if (loan == nullptr) return {Payload::Copy(weights), pin.version()};
  const auto end_loan = [](void* /*data*/, void* hint) {
    ParameterStore::EndLoan(static_cast<ParameterStore::Loan*>(hint));
  };
  return {Payload::Borrow(weights, end_loan, loan), pin.version()};
}

bool Shard::OnRequest(int worker, const wire::Request& request, Payload gradient) {
  if (worker < 0 || worker >= MaxWorkers(config_) || !rules_.Allows(FromWire(request)) ||
      request.base_version() < 0 ||
      gradient.size() != (request.slot() == kNoSlot ? 0 : chunks_[request.chunk()].size)) {
    return false;
  }
  if (halted_) return true;
  Holding& holding = holdings_.at(request.chunk());
  holding.asked_at[worker] = Now();
  const int64_t slot = request.slot();
  if (rules_.OnRequest(worker, FromWire(request), actions_)) {
    if (request.chunk() == 0) {
      const int64_t examples = plan_.ExamplesOf(slot).count;
      const int64_t correct = std::clamp<int64_t>(request.score().correct(), 0, examples);
      output_.accepted_slots.emplace_back(slot,
                                          Score{request.score().loss_sum(), correct, examples});
    }
    if (!ZeroWhatIsApplied(holding.applied_before, slot, chunks_[request.chunk()],
                           gradient.floats())) {
      gradient = {};
    }
    holding.gradients[slot] = {std::move(gradient), 1, request.base_version()};
    if (actions_.updates.empty()) SumEarlyGradients(holding);
  }
  Act();
  return true;
}

// With many slots, keeping a whole step's gradients would take that many times the model's memory.
// Summing the step's first ones ahead of the update keeps the order, and so the bits.
void Shard::SumEarlyGradients(Holding& holding) const {
  constexpr size_t kGradientsKept = 3;
  auto& [first_slot, sum] = *holding.gradients.begin();
  if (first_slot != plan_.FirstSlot(plan_.StepOf(first_slot))) return;
  while (holding.gradients.size() > kGradientsKept) {
    auto next = holding.gradients.extract(first_slot + sum.slots);
    if (next.empty()) return;
    float* values = sum.values.floats().data();
    AddFloats(values, next.mapped().values.floats().data(), sum.values.size(), values);
    ++sum.slots;
  }
}

GradientFate Shard::FateOf(const Gradient& gradient, int64_t version) const {
  if (!plan_.AppliesOnArrival()) return {};
  const int64_t staleness = std::max<int64_t>(0, version - gradient.base_version);
  const bool dropped = config_.has_max_staleness() && staleness > config_.max_staleness();
  return {staleness, dropped, !dropped && config_.damp_stale() && staleness > 1};
}

void Shard::Act() {
  for (const ShardRules::Answer& answer : actions_.answers) Answer(answer);
  actions_.answers.clear();
  output_.applied_slots.insert(output_.applied_slots.end(), actions_.applied_slots.begin(),
                               actions_.applied_slots.end());
  actions_.applied_slots.clear();
  while (!actions_.updates.empty()) {
    const ShardRules::Update update = actions_.updates.back();
    actions_.updates.pop_back();
    StartUpdate(update);
  }
}

void Shard::StartUpdate(const ShardRules::Update& update) {
  Holding& holding = holdings_.at(update.chunk);
  holding.update_started_at = Now();
  if (plan_.consistency == Consistency::kSync) holding.previous = store_.Read(holding.index);
  auto task = std::make_unique<UpdateTask>(*this, update, holding);
  if (chunks_[update.chunk].size >= kFloatsWorthAThread) return pool_.Submit(std::move(task));
  task->Run();
  task->Done();
}

void Shard::Answer(const ShardRules::Answer& answer) {
  const Request& request = answer.request;
  Reply& reply = output_.replies.emplace_back();
  reply.worker = answer.worker;
  reply.answer.set_chunk(request.chunk);
  reply.answer.set_serial(request.serial);
  if (request.version != kNoVersion) {
    Snapshot snapshot = Weights(request.chunk, request.version);
    reply.weights = std::move(snapshot.weights);
    reply.answer.set_version(snapshot.version);
  }

  const Holding& holding = holdings_.at(request.chunk);
  const double asked_at = holding.asked_at[answer.worker];
  const double released_at = plan_.consistency != Consistency::kAsync
                                 ? std::max(asked_at, holding.update_started_at)
                                 : asked_at;
  reply.answer.set_barrier_seconds(static_cast<float>(released_at - asked_at));
  reply.answer.set_server_seconds(static_cast<float>(Now() - released_at));
}

}  // namespace gradwire
