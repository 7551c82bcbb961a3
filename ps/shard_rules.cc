#include "ps/shard_rules.h"

#include <algorithm>

namespace gradwire {

bool ShardRules::SlotSet::Insert(int64_t slot) {
  if (slot < first_missing_) return false;
  const auto index = static_cast<size_t>(slot - first_missing_);
  if (index >= later_.size()) later_.resize(index + 1);
  if (later_[index]) return false;
  later_[index] = true;
  for (; !later_.empty() && later_.front(); later_.pop_front()) ++first_missing_;
  return true;
}

ShardRules::ShardRules(const JobPlan& plan, std::span<const int> chunks) : plan_(plan) {
  for (const int chunk : chunks) chunks_[chunk];
}

bool ShardRules::Allows(const Request& request) const {
  const auto chunk = chunks_.find(request.chunk);
  if (chunk == chunks_.end() || request.version < kLatestVersion) return false;
  if (request.slot == kNoSlot) return true;
  if (request.slot < 0 || request.slot >= plan_.TotalSlots()) return false;
  // Nobody has yet seen the weights for a later step.
  return plan_.consistency != Consistency::kSync ||
         plan_.StepOf(request.slot) <= chunk->second.version;
}

bool ShardRules::OnRequest(int worker, const Request& request, Actions& actions) {
  ChunkState& chunk = chunks_.at(request.chunk);
  const bool accepted = request.slot != kNoSlot && chunk.accepted.Insert(request.slot);
  const bool on_arrival = plan_.consistency == Consistency::kAsync;
  if (accepted && on_arrival) {
    actions.updates.push_back({request.chunk, request.slot, 1});
  } else if (accepted) {
    const int64_t first = plan_.FirstSlot(chunk.version);
    const int64_t end = plan_.FirstSlot(chunk.version + 1);
    if (chunk.accepted.first_missing() == end) {
      actions.updates.push_back({request.chunk, first, end - first});
    }
  }

  const auto earlier = std::find_if(chunk.waiting.begin(), chunk.waiting.end(),
                                    [&](const Waiting& w) { return w.answer.worker == worker; });
  if (earlier != chunk.waiting.end()) {
    if (earlier->answer.request.serial >= request.serial) return accepted;  // a resend
    chunk.waiting.erase(earlier);
  }
  // An async worker gets weights that hold its own gradient. That also keeps it from outrunning a
  // slow server, whose queue would then grow without limit.
  chunk.waiting.push_back({{worker, request}, accepted && on_arrival});
  AnswerWhatIsReady(chunk, actions);
  return accepted;
}

void ShardRules::OnUpdated(const Update& update, Actions& actions) {
  ChunkState& chunk = chunks_.at(update.chunk);
  ++chunk.version;
  for (Waiting& waiting : chunk.waiting) {
    if (waiting.answer.request.slot == update.first_slot) waiting.for_own_update = false;
  }
  AnswerWhatIsReady(chunk, actions);

  if (++chunks_updated_[update.first_slot] < chunks_.size()) return;
  chunks_updated_.erase(update.first_slot);
  applied_slots_ += update.slots;
  for (int64_t i = 0; i < update.slots; ++i) actions.applied_slots.push_back(update.first_slot + i);
}

void ShardRules::AnswerWhatIsReady(ChunkState& chunk, Actions& actions) {
  std::erase_if(chunk.waiting, [&](const Waiting& waiting) {
    if (waiting.for_own_update || waiting.answer.request.version > chunk.version) return false;
    actions.answers.push_back(waiting.answer);
    return true;
  });
}

}  // namespace gradwire
