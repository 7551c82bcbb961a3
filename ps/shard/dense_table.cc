#include "ps/shard/dense_table.h"

#include <algorithm>
#include <utility>

#include "common/base/clock.h"
#include "common/config/job_config.h"
#include "common/wire/compression.h"
#include "common/wire/conversions.h"
#include "common/wire/table.h"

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
  const auto owner = std::make_shared<ParameterStore::Pin>(std::move(pin));
  return Payload::Share({owner, owner->value() + offset}, size);
}

}  // namespace

void Shard::Gradient::CopyIfLent() {
  if (std::exchange(lender, -1) >= 0) values = Payload::Copy(values.floats());
}

class Shard::UpdateTask : public TaskPool::Task {
 public:
  UpdateTask(Shard& shard, const ShardRules::Update& update, Holding& holding)
      : shard_(shard), update_(update), chunk_(shard.chunks_[update.chunk]), holding_(holding) {
    auto& held = holding.gradients;
    for (auto it = held.find(update.first_slot);
         it != held.end() && it->first < update.first_slot + update.slots; it = held.erase(it)) {
      Gradient& gradient = gradients_.emplace_back(std::move(it->second));
      if (!holding.applied_before.empty()) gradient.CopyIfLent();  // as parts may be zeroed
      if (gradient.lender >= 0) ++holding.askings[gradient.lender].readers;
      if (chunk_.factored()) factors_.push_back(std::move(gradient.factors));
    }
    for (int tensor = chunk_.first_tensor; int64_t & updates : holding.updates)
      numbers_.push_back(std::ranges::count(gradients_[0].skipped, tensor++) > 0 ? 0 : ++updates);
  }

  void Run() noexcept override {
    static std::atomic<int> lanes = 0;
    thread_local const int lane = lanes++;
    const double started_at = Now();
    const std::span<float> first = chunk_.factored()
                                       ? SumOfProducts(factors_, chunk_.rows(), chunk_.inputs)
                                       : gradients_[0].values.floats();
    std::vector<const float*> terms = {first.data()};
    for (size_t i = 1; i < gradients_.size() && !chunk_.factored(); ++i) {
      terms.push_back(gradients_[i].values.floats().data());
    }
    is_new_ = ZeroWhatIsApplied(holding_.applied_before, update_.first_slot, chunk_, first);

    const size_t size = chunk_.size;
    const double rate = gradients_[0].learning_rate.value_or(
        shard_.learning_rate_.At(shard_.plan_.StepOf(update_.first_slot)));
    const auto step = [&](const ParameterStore::Pin& current, float* next) {
      fate_ = shard_.FateOf(gradients_.front(), current.version());
      // The version still grows, for it counts the slots that are dealt with.
      if (fate_.dropped || !is_new_) {
        std::copy_n(current.value(), size * shard_.arrays(), next);
        return;
      }
      const double own_rate = fate_.damped ? rate / static_cast<double>(fate_.staleness) : rate;
      shard_.optimizer_.Apply(chunk_.offset,
                              {own_rate, current.version() + 1, size, size, current.value(), next},
                              terms, fate_.staleness, numbers_);
    };
    version_ = shard_.store_.Update(holding_.index, step).version() + 1;
    shard_.trace_.Add(wire::UPDATE, started_at, Now(), lane);
  }

  void Done() override {
    if (update_.chunk == 0 && is_new_) {
      shard_.output_.gradients.insert(shard_.output_.gradients.end(), update_.slots, fate_);
    }
    if (chunk_.factored() && !shard_.plan_.AppliesOnArrival()) {
      shard_.replies_.OnStep(update_.chunk, version_, std::move(factors_));
    }
    for (const Gradient& gradient : gradients_) {
      if (gradient.lender < 0) continue;
      Asking& asking = holding_.askings[gradient.lender];
      --asking.readers;
      for (const auto& answer : std::exchange(asking.held_back, {})) shard_.Answer(answer);
    }
    shard_.rules_.OnUpdated(update_, shard_.actions_);
    shard_.Act();
  }

 private:
  Shard& shard_;
  const ShardRules::Update update_;
  const Chunk& chunk_;
  Holding& holding_;  // Run() reads only what never changes
  std::vector<Gradient> gradients_;
  std::vector<ChunkFactors> factors_;
  std::vector<int64_t> numbers_;  // of this update, by tensor, if they may differ
  bool is_new_ = true;
  GradientFate fate_;
  int64_t version_ = 0;
};

Shard::Shard(const wire::JobSpec& job, int rank, int update_threads, Trace& trace,
             int64_t first_step)
    : config_(job.config()),
      compression_(CompressionOf(config_)),
      plan_(PlanOf(job)),
      learning_rate_(LearningRateOf(job)),
      optimizer_(job.config(), TensorsOf(job)),
      chunks_(SplitIntoChunks(TensorsOf(job), job.config().servers())),
      owned_(ChunksOfShard(chunks_, rank)),
      trace_(trace),
      rules_(plan_, owned_, first_step),
      store_(StoreLimits(chunks_, static_cast<int>(owned_.size()), arrays(), MaxWorkers(config_),
                         update_threads),
             plan_.VersionAfter(first_step)),
      strips_(plan_.AppliesOnArrival() ? MaxWorkers(config_) : 1, StripStore(job)),
      replies_(job, chunks_, store_, arrays()),
      pool_(update_threads) {
  for (int index = 0; index < std::ssize(owned_); ++index) {
    Holding& holding = holdings_[owned_[index]];
    holding.index = index;
    holding.askings.resize(MaxWorkers(config_));
    const Chunk& chunk = chunks_[owned_[index]];
    if (config_.model() == kUsersProgram && plan_.AppliesOnArrival())
      holding.updates.resize(chunk.last_tensor - chunk.first_tensor + 1);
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
  const auto& updates = piece.about.updates();
  if (updates.empty()) return true;
  const auto is_count = [](int64_t count) { return count >= 0 && count <= kStepsOfATable; };
  if (updates.size() != std::ssize(holding->second.updates) ||
      !std::all_of(updates.begin(), updates.end(), is_count))
    return false;
  holding->second.updates.assign(updates.begin(), updates.end());
  return true;
}

std::vector<Piece> Shard::CopyOptimizerState() {
  std::vector<Piece> pieces;
  for (const auto& [number, holding] : holdings_) {
    const size_t size = chunks_[number].size;
    const ParameterStore::Pin pin = store_.Read(holding.index);
    for (int array = 0; array < arrays(); ++array) {
      Piece& piece = pieces.emplace_back();
      piece.about.set_chunk(number);
      piece.about.set_array(array);
      if (array == 0) {
        piece.about.mutable_updates()->Add(holding.updates.begin(), holding.updates.end());
      } else {
        piece.values = Payload::Copy({pin.value() + array * size, size});
      }
    }
  }
  return pieces;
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

bool Shard::OnStrip(int worker, const wire::Strip& strip, Payload values) {
  const auto of_tensor = [&](int chunk) {
    return std::cmp_equal(chunks_[chunk].first_tensor, strip.tensor());
  };
  const auto chunk = std::ranges::find_if(owned_, of_tensor);
  if (worker < 0 || chunk == owned_.end() ||
      !rules_.Allows({.chunk = *chunk, .slot = strip.slot()}))
    return false;
  // Strips go when their slot is applied, so those of a second copy would stay for good.
  const auto has_slot = [&](int owned) { return rules_.Has(owned, strip.slot()); };
  return std::ranges::all_of(owned_, has_slot) || StripsOf(worker).Add(strip, std::move(values));
}

std::optional<Shard::Gradient> Shard::GradientOf(int worker, const wire::Request& request,
                                                 Payload payload) {
  const Chunk& chunk = chunks_[request.chunk()];
  PeerArrays* shared = request.has_shared() ? replies_.Attach(worker, request.shared()) : nullptr;
  Gradient gradient{.base_version = request.base_version()};
  if (config_.model() == kUsersProgram && request.has_learning_rate())
    gradient.learning_rate = request.learning_rate();
  gradient.skipped.assign(request.skipped().begin(), request.skipped().end());
  if (request.slot() == kNoSlot)
    return payload.empty() ? std::optional(std::move(gradient)) : std::nullopt;

  if (chunk.factored()) {
    if (rules_.Has(request.chunk(), request.slot())) return gradient;  // not needed, nor its strips
    const auto examples = static_cast<int>(plan_.ExamplesOf(request.slot()).count);
    std::optional<Strips> strips = StripsOf(worker).Find(chunk.first_tensor, request.slot());
    if (!strips || payload.size() != static_cast<size_t>(examples) * chunk.rows())
      return std::nullopt;
    gradient.factors = {examples, std::move(payload).ToShared(), chunk.rows(), std::move(*strips)};
    return gradient;
  }
  if (request.floats_in_place() > 0 && shared != nullptr) {
    gradient.values = shared->Gradient(chunk.offset, chunk.size);
    gradient.lender = worker;
  } else {
    gradient.values = Decompressed(compression_, std::move(payload), chunk.size);
  }
  return gradient.values.empty() ? std::nullopt : std::optional(std::move(gradient));
}

bool Shard::OnRequest(int worker, const wire::Request& request, Payload payload) {
  if (worker < 0 || worker >= MaxWorkers(config_) || !rules_.Allows(FromWire(request)) ||
      request.base_version() < 0) {
    return false;
  }
  std::optional<Gradient> gradient = GradientOf(worker, request, std::move(payload));
  if (!gradient || halted_) return gradient.has_value();

  Holding& holding = holdings_.at(request.chunk());
  Asking& asking = holding.askings[worker];
  asking.at = Now();
  const bool dated = request.has_shared() && request.sent_at() <= asking.at;
  asking.unread_seconds = dated ? asking.at - std::max(request.sent_at(), busy_since_) : 0;
  asking.asker = {worker, request.replicated() ? request.base_version() : -1, request.has_shared()};
  const int64_t slot = request.slot();
  if (rules_.OnRequest(worker, FromWire(request), actions_)) {
    if (request.chunk() == 0) {
      const int64_t examples = plan_.ExamplesOf(slot).count;
      const int64_t correct = std::clamp<int64_t>(request.score().correct(), 0, examples);
      output_.accepted_slots.emplace_back(slot, Score{request.score().loss_sum(), correct, examples,
                                                      request.score().penalty_sum()});
    }
    holding.gradients[slot] = std::move(*gradient);
    if (actions_.updates.empty() && !chunks_[request.chunk()].factored())
      SumEarlyGradients(holding);
  }
  Act();
  return true;
}

// With many slots, keeping a whole step's gradients would take that many times the model's memory.
// Summing the step's first ones ahead of the update keeps the order, and so the bits.
void Shard::SumEarlyGradients(Holding& holding) const {
  constexpr size_t kGradientsKept = 3;
  if (config_.optimizer() == kReductionOfDoubles) return;
  auto& [first_slot, sum] = *holding.gradients.begin();
  if (first_slot != plan_.FirstSlot(plan_.StepOf(first_slot))) return;
  while (holding.gradients.size() > kGradientsKept) {
    auto next = holding.gradients.extract(first_slot + sum.slots);
    if (next.empty()) return;
    sum.CopyIfLent();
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
  for (const int64_t slot : actions_.applied_slots) {
    for (StripStore& strips : strips_) strips.EraseSlot(slot);
  }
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
  Holding& holding = holdings_.at(request.chunk);
  Asking& asking = holding.askings[answer.worker];
  if (asking.readers > 0) return asking.held_back.push_back(answer);
  for (auto& [slot, gradient] : holding.gradients) {
    if (gradient.lender == answer.worker) gradient.CopyIfLent();
  }

  const bool past = holding.previous.version() == request.version;
  Reply& reply = request.version == kNoVersion
                     ? output_.replies.emplace_back()
                     : replies_.Write(asking.asker, request.chunk,
                                      past ? holding.previous.Share() : store_.Read(holding.index),
                                      output_.replies);
  reply.worker = answer.worker;
  reply.lane = chunks_[request.chunk].lane;
  reply.answer.set_chunk(request.chunk);
  reply.answer.set_serial(request.serial);

  const double asked_at = asking.at;
  const double released_at = plan_.consistency != Consistency::kAsync
                                 ? std::max(asked_at, holding.update_started_at)
                                 : asked_at;
  reply.answer.set_barrier_seconds(static_cast<float>(released_at - asked_at));
  reply.answer.set_server_seconds(static_cast<float>(Now() - released_at + asking.unread_seconds));
}

}  // namespace gradwire
