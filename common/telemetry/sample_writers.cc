#include "common/telemetry/sample_writers.h"

#include <map>
#include <utility>

#include "common/base/text.h"
#include "common/files/append_file.h"
#include "common/files/room_for_weights.h"
#include "common/monitor/dstat_csv.h"
#include "common/telemetry/gpu_record.h"
#include "common/wire/conversions.h"

namespace gradwire {
namespace {

class HostWriter : public RecordWriter {
 public:
  explicit HostWriter(std::filesystem::path folder) : folder_(std::move(folder)) {}

  void Take(const Record& record) override {
    const auto* sampled = record.As<record::Sampled>();
    if (sampled == nullptr || !sampled->sample.has_host()) return;
    const std::string host = PlainName(sampled->id.host);
    std::error_code ignored;  // opening the file reports any failure
    if (!files_.contains(host)) create_directories(folder_, ignored);
    const std::filesystem::path path = folder_ / (host + ".csv");
    RequireRoomForRecord(path, /*bytes=*/0);
    DstatCsv& file = files_.try_emplace(host, path, host).first->second;
    file.Append(record.epoch, sampled->sample.host());
  }
  void Flush() override {}

 private:
  const std::filesystem::path folder_;
  std::map<std::string, DstatCsv> files_;
};

class GpuWriter : public RecordWriter {
 public:
  explicit GpuWriter(std::filesystem::path folder) : folder_(std::move(folder)) {}

  void Take(const Record& record) override {
    const auto* sampled = record.As<record::Sampled>();
    if (sampled == nullptr) return;
    for (const wire::HostSample::Gpu& gpu : sampled->sample.host().gpus()) {
      if (gpu.index() >= kMostGpus) continue;
      const std::string use = TellsUse(gpu) ? fmt::format("{:.1f}", gpu.use()) : "";
      const std::string memory = gpu.memory_total() > 0
                                     ? fmt::format("{},{}", gpu.memory_used(), gpu.memory_total())
                                     : ",";
      const std::string name = PlainName(sampled->id.host) + ".csv";
      AppendFile& file =
          files_.try_emplace(name, folder_ / name, "epoch,gpu,util,used,total\n").first->second;
      file.Add(fmt::format("{:.3f},{},{},{}\n", record.epoch, gpu.index(), use, memory));
    }
  }
  void Flush() override {
    TryEach(files_, [](auto& file) { file.second.Flush(); });
  }

 private:
  const std::filesystem::path folder_;
  std::map<std::string, AppendFile> files_;
};

class ProcessWriter : public RecordWriter {
 public:
  explicit ProcessWriter(std::filesystem::path path)
      : file_(std::move(path),
              "epoch,role,rank,host,cpu_percent,rss_mb,sent_bytes_per_sec,"
              "received_bytes_per_sec\n") {}

  void Take(const Record& record) override {
    const auto* sampled = record.As<record::Sampled>();
    if (sampled == nullptr) return;
    const auto& [id, sample] = *sampled;
    const wire::Usage& usage = sample.usage();
    const Reading before = std::exchange(last_[{id.role, id.rank}], {sample.clock(), usage});
    const double seconds = sample.clock() - before.clock;
    // A process that has taken another's place starts its counts again.
    if (before.clock <= 0 || seconds <= 0 || usage.bytes_sent() < before.usage.bytes_sent()) return;
    const auto rate = [&](auto now, auto then) {
      return now > then ? static_cast<double>(now - then) / seconds : 0;
    };
    file_.Add(fmt::format("{:.3f},{},{},{},{:.1f},{:.1f},{:.0f},{:.0f}\n", record.epoch,
                          RoleName(id.role), id.rank, PlainName(id.host),
                          100 * rate(usage.cpu_seconds(), before.usage.cpu_seconds()),
                          usage.rss_mb(), rate(usage.bytes_sent(), before.usage.bytes_sent()),
                          rate(usage.bytes_received(), before.usage.bytes_received())));
  }
  void Flush() override { file_.Flush(); }

 private:
  struct Reading {
    double clock = 0;
    wire::Usage usage;
  };

  AppendFile file_;
  std::map<std::pair<int, int>, Reading> last_;  // by role and rank
};

}  // namespace

std::unique_ptr<RecordWriter> MakeHostWriter(const RunDirectory& directory) {
  return std::make_unique<HostWriter>(directory.resources());
}

std::unique_ptr<RecordWriter> MakeGpuWriter(const RunDirectory& directory) {
  return std::make_unique<GpuWriter>(directory.gpus());
}

std::unique_ptr<RecordWriter> MakeProcessWriter(const RunDirectory& directory) {
  return std::make_unique<ProcessWriter>(directory.processes());
}

}  // namespace gradwire
