#pragma once

#include <cstdint>
#include <map>
#include <optional>

#include "common/saving/checkpoint_writer.h"
#include "common/transport/transport.h"
#include "ps/lead/gathering.h"
#include "ps/rules/membership.h"
#include "ps/shard/table.h"

namespace gradwire {

// Shard 0's part in saving: it gets one step's state from all the shards, and has that written in
// the background. The server loop drives it, and all that it is given must outlive it.
class Saver {
 public:
  Saver(const wire::JobSpec& job, const Checkpoint& start, const ShardMap& shard_map,
        ShardTable& table, Socket& socket, const Membership& membership, TrainingTracker& tracker);

  CheckpointWriter& writer() { return writer_; }
  bool Due() const { return idle() && writer_.Due(); }

  // These two begin a save, and only while idle(). This one is for a step that every shard has and
  // past which no work is leased.
  void SaveAtCut(int64_t step);
  // The same after the last step, with the model.
  void SaveAtEnd(int64_t step);
  // Only copies the weights at a cut, for early stopping. It may begin while a save is written.
  void KeepWeights(int64_t step);
  // Needs no workers: halts the shards for good, and saves what they have.
  void HaltAndSave();

  void OnMessage(int shard, Message& message);
  // Does what can be done now; while only the disk is awaited, waits up to `seconds` for it.
  // Throws an Error if a save has failed.
  void Advance(double seconds = 0);
  // Drops a save that still needs the shards.
  void Abandon();

  // Whether training may go on past the cut.
  bool pinned() const { return !gathering_ || gathering_->pinned(); }
  bool awaits_shards() const { return halting_ || gathering_; }
  bool writing() const { return writer_.busy(); }
  bool idle() const { return !awaits_shards() && !writing(); }

 private:
  void Gather(int64_t step, bool slots_beyond, bool with_model = false);
  void Gather(Save save);
  void TellShards(wire::Header& header);

  const JobPlan plan_;
  const ShardMap& shard_map_;
  ShardTable& table_;
  Socket& socket_;
  const Membership& membership_;
  CheckpointWriter writer_;

  bool halting_ = false;
  std::map<int, int64_t> steps_done_;  // by follower, once it has halted
  std::optional<Gathering> gathering_;
};

}  // namespace gradwire
