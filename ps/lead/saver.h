#pragma once

#include <cstdint>
#include <map>
#include <optional>

#include "common/saving/checkpoint_writer.h"
#include "common/transport/transport.h"
#include "ps/lead/piece_collector.h"
#include "ps/rules/membership.h"
#include "ps/shard/table.h"

namespace gradwire {

// The lead's part in saving. It collects one step's state from all the shards and has it written in
// the background. The server's thread drives it, and all its references must outlive it.
class Saver {
 public:
  Saver(const wire::JobSpec& job, const Checkpoint& start, const ShardMap& shard_map,
        ShardTable& table, Socket& socket, const Membership& membership, TrainingTracker& tracker);

  CheckpointWriter& writer() { return writer_; }
  bool Due() const { return idle() && writer_.Due(); }

  // Begins to save a step that every shard has, with no work leased past it. It must be idle().
  void SaveAtCut(int64_t step);
  // Does the same after the last step, and writes the model too.
  void SaveAtEnd(int64_t step);
  // Copies just the weights at a cut, for early stopping. Another save may still be being written.
  void KeepWeights(int64_t step);
  // Halts the shards for good and saves what they have. This needs no workers.
  void HaltAndSave();

  void OnMessage(int shard, Message& message);
  // Moves the current save on, and waits up to `seconds` for the disk. Throws an Error if the save
  // has failed.
  void Advance(double seconds = 0);
  // Drops a save that is still waiting for the shards.
  void Abandon();

  // Whether training may go on past the cut.
  bool pinned() const { return !collector_ || collector_->pinned(); }
  bool awaits_shards() const { return halting_ || collector_; }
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
  std::optional<PieceCollector> collector_;
};

}  // namespace gradwire
