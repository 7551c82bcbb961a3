#include "common/saving/save_files.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdlib>

#include "common/base/program.h"
#include "common/base/text.h"
#include "common/checkpoint/checkpoint_folder.h"
#include "common/config/job_config.h"
#include "common/files/cache_folder.h"
#include "common/files/safetensors.h"
#include "common/files/whole_file.h"
#include "common/telemetry/diagnoses.h"
#include "common/wire/conversions.h"

namespace gradwire {
namespace {

// Another user may have created this name in the shared temporary folder.
bool IsOwnFolder(const std::filesystem::path& path) {
  struct stat status {};
  return lstat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid();
}

// Neither a model nor a checkpoint can be used without these. A rescue's folder lacks them, and so
// does one that was removed or renamed under the job.
void WriteMissingSettings(const wire::JobSpec& job, const RunDirectory& run) {
  std::error_code ignored;  // the writes report any failure
  create_directories(run.path(), ignored);
  if (!exists(run.config(), ignored))
    WriteFileAtomically(run.config(), {JobFileText(job.config())});
  if (!job.data_schema().empty() && !exists(run.data_schema(), ignored))
    WriteFileAtomically(run.data_schema(), {job.data_schema()});
}

}  // namespace

void RequireFinite(const Save& save) {
  constexpr uint32_t kExponent = 0x7f80'0000;
  for (const std::span<const float> piece : save.values) {
    uint32_t bad = 0;  // without a branch, so that the loop is vectorised
    for (const float value : piece)
      bad |= (std::bit_cast<uint32_t>(value) & kExponent) == kExponent;
    if (bad == 0) continue;
    const auto finite = [](float value) { return std::isfinite(value); };
    throw Diverged("a weight", *std::ranges::find_if_not(piece, finite), save.manifest.step());
  }
}

// The model first: if the disk has room for only one of them, it is the one that matters.
void WriteSave(Save& save, const RunDirectory& run) {
  const wire::JobSpec& job = save.manifest.job();
  WriteMissingSettings(job, run);
  if (save.as_model && save.kept) {
    WriteSafetensors(run.model(), TensorsOf(job), save.kept->span());
  } else if (save.as_model) {
    WriteSafetensors(run.model(), TensorsOf(job), save.Weights());
  }
  save.as_model = false;
  if (!save.as_checkpoint) return;
  checkpoint::Manifest manifest = save.manifest;
  std::vector<std::span<const float>> values = save.values;
  if (save.kept) {
    manifest.set_arrays(manifest.arrays() + 1);
    manifest.set_ends_with_kept_weights(true);
    values.push_back(save.kept->span());
  }
  CheckpointFolder(run).Save(manifest, values, job.config().keep_checkpoints());
}

std::vector<std::filesystem::path> RescuePlaces(const RunDirectory& run, uint64_t run_id) {
  // The process id keeps a later rescue of this run from mixing with this one.
  const std::string name = fmt::format(
      "gradwire-{}-{:08x}-{}", PlainName(run.path().filename().string()), run_id >> 32, getpid());
  std::vector<std::filesystem::path> places;
  if (const auto cache = CacheFolder(); !cache.empty()) places.push_back(cache / "rescued" / name);
  const char* temporary = std::getenv("TMPDIR");
  places.push_back(std::filesystem::path(temporary && *temporary ? temporary : "/tmp") / name);
  return places;
}

std::optional<std::filesystem::path> Rescue(const Save& save,
                                            std::span<const std::filesystem::path> places) {
  for (const std::filesystem::path& place : places) {
    std::error_code ignored;  // the writes report any failure
    create_directories(place.parent_path(), ignored);
    const bool is_new = mkdir(place.c_str(), 0700) == 0;
    if (!IsOwnFolder(place)) continue;
    const RunDirectory run(absolute(place, ignored));
    Save files = save;
    const std::optional<Error> error = ErrorFrom([&] { WriteSave(files, run); });
    if (!error || (save.as_model && !files.as_model)) return run.path();
    if (is_new) remove_all(place, ignored);
  }
  return std::nullopt;
}

}  // namespace gradwire
