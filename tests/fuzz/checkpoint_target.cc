// A checkpoint, and the resume from it. An input is a byte that chooses the job, a part for the
// manifest, and the values; they get a preamble with the right checksums. After the byte kAsItIs
// comes a whole file instead.
#include <array>
#include <utility>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "common/checkpoint/checkpoint_folder.h"
#include "common/checkpoint/resume.h"
#include "tests/fuzz/scramble.h"
#include "tests/fuzz/target.h"
#include "tests/fuzz/tiny_job.h"

namespace gradwire {
namespace {

constexpr unsigned kAsItIs = 0xff;

std::string CheckpointFile(std::string_view manifest, std::string_view values) {
  constexpr uint64_t kVersionAndComplement = 0xffff'fffe'0000'0001;
  const std::array<uint64_t, 4> preamble = {kVersionAndComplement, manifest.size(),
                                            XXH3_64bits(manifest.data(), manifest.size()),
                                            XXH3_64bits(values.data(), values.size())};
  return std::string("GRADWIRE")
      .append(reinterpret_cast<const char*>(preamble.data()), sizeof preamble)
      .append(manifest)
      .append(values);
}

void ResumeFromCheckpoint(std::string_view input) {
  const unsigned variant = TakeByte(input);
  const std::string_view manifest = variant == kAsItIs ? "" : TakePart(input);
  ProcessOptions options = FreshRunOptions();
  options.resume = true;
  const auto file =
      Scratch().Write("run/checkpoints/new",
                      variant == kAsItIs ? std::string(input) : CheckpointFile(manifest, input));
  rename(file, CheckpointFolder(RunDirectory(options.run_dir)).PathOf(ReadCheckpoint(file).step()));

  const wire::JobSpec job = TinyJob(variant);
  std::optional<Checkpoint> start = NewestCheckpointOf(job, options.run_dir);
  if (!start) return;
  static const std::vector<Sent> conversation = TinyConversation(/*first_step=*/1);
  LeadServerPeer lead(options, job, std::move(*start));
  for (const Sent& sent : conversation) lead.Deliver(sent);
  lead.Finish();
}

Seeds CheckpointSeeds() {
  auto manifest = FromText<checkpoint::Manifest>(R"(
    arrays: 3 step: 1 applied { first_slot: 2 end_slot: 3 offset: 1 size: 6 }
    totals { train_seconds: 1 train_loss: 1 test { loss_sum: 1 correct: 1 examples: 2 }
             staleness: [1, 1] dropped: 0 damped: 0 backup_slots: 0 row_step: 0
             since_row { loss_sum: 1 correct: 1 examples: 2 } seconds_since_row: 1 })");
  const std::string values(3 * kTinyJobParameters * sizeof(float), '<');
  Seeds seeds;
  for (unsigned variant = 0; variant < kTinyJobs; ++variant) {
    *manifest.mutable_job() = TinyJob(variant);
    seeds.push_back(static_cast<char>(variant) + AsPart(manifest.SerializeAsString()) + values);
  }
  *manifest.mutable_job() = TinyJob(kAsItIs);
  seeds.push_back(static_cast<char>(kAsItIs) +
                  CheckpointFile(manifest.SerializeAsString(), values));
  return seeds;
}

void MutateManifest(std::string& input, std::mt19937_64& random) {
  std::string_view rest = input;
  const unsigned variant = TakeByte(rest);
  checkpoint::Manifest manifest;
  if (!manifest.ParseFromString(std::string(TakePart(rest)))) return;
  Scramble(manifest, random);
  if (random() % 2 == 0) Scramble(*manifest.mutable_totals(), random);
  input = static_cast<char>(variant) + AsPart(manifest.SerializeAsString()).append(rest);
}

const bool kCheckpointAdded =
    AddFuzzTarget("checkpoint", {ResumeFromCheckpoint, CheckpointSeeds, MutateManifest});

}  // namespace
}  // namespace gradwire
