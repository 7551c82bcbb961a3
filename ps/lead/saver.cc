#include "ps/lead/saver.h"

#include <algorithm>
#include <utility>

#include "common/wire/conversions.h"

namespace gradwire {

Saver::Saver(const wire::JobSpec& job, const Checkpoint& start, const ShardMap& shard_map,
             ShardTable& table, Socket& socket, const Membership& membership,
             TrainingTracker& tracker)
    : plan_(PlanOf(job)),
      shard_map_(shard_map),
      table_(table),
      socket_(socket),
      membership_(membership),
      writer_(job, tracker, start, table.arrays()) {}

void Saver::SaveAtCut(int64_t step) { Gather(step, /*slots_beyond=*/false); }

void Saver::SaveAtEnd(int64_t step) { Gather(step, /*slots_beyond=*/false, /*with_model=*/true); }

void Saver::KeepWeights(int64_t step) {
  Gather(writer_.Describe(step, /*arrays=*/1, /*as_model=*/false, /*as_checkpoint=*/false));
}

void Saver::HaltAndSave() {
  halting_ = true;
  table_.Halt();
  wire::Header header;
  header.mutable_halt();
  TellShards(header);
}

void Saver::OnMessage(int shard, Message& message) {
  if (message.header.body_case() == wire::Header::kHalted && halting_) {
    if (message.header.halted() >= 0) steps_done_[shard] = message.header.halted();
  } else if (message.header.has_piece() && collector_) {
    collector_->Add(shard, {message.header.piece(), std::move(message.payload)});
  }
}

void Saver::Advance(double seconds) {
  if (halting_ && table_.at_rest() && steps_done_.size() == membership_.followers().size()) {
    halting_ = false;
    // In sync mode no chunk is more than a step ahead of another, and each keeps the step before.
    int64_t step = table_.StepsDone();
    for (const auto& [shard, steps] : steps_done_) step = std::min(step, steps);
    Gather(step, /*slots_beyond=*/plan_.AppliesOnArrival());
  }
  if (collector_ && collector_->complete()) {
    Save save = collector_->TakeSave();
    collector_.reset();
    writer_.Start(std::move(save));
  }
  writer_.Poll(seconds);
}

void Saver::Abandon() {
  halting_ = false;
  collector_.reset();
}

void Saver::Gather(int64_t step, bool slots_beyond, bool with_model) {
  const bool with_checkpoint = writer_.Lacks(step, slots_beyond);
  if (!with_model && !with_checkpoint && !writer_.LacksWeightsOf(step)) return;
  Gather(
      writer_.Describe(step, with_checkpoint ? table_.arrays() : 1, with_model, with_checkpoint));
}

void Saver::Gather(Save save) {
  const int64_t step = save.manifest.step();
  const int arrays = save.manifest.arrays();
  wire::Header header;
  header.mutable_gather()->set_step(step);
  header.mutable_gather()->set_arrays(arrays);
  TellShards(header);

  collector_.emplace(std::move(save), shard_map_);
  for (Piece& piece : table_.Pin(step, arrays)) collector_->Add(0, std::move(piece));
}

void Saver::TellShards(wire::Header& header) {
  for (const Membership::Member& shard : membership_.followers())
    socket_.SendTo(shard.data, header);
}

}  // namespace gradwire
