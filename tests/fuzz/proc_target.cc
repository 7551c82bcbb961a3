// The files of /proc. An input is their text at two moments, with a "|" between; each file has all
// of it, and picks out the lines that it knows.
#include <algorithm>

#include <glog/logging.h>

#include "common/monitor/host_sampler.h"
#include "tests/fuzz/target.h"

namespace gradwire {
namespace {

void WriteProcFiles(std::string_view text) {
  for (const char* name : {"stat", "vmstat", "meminfo", "diskstats", "net/dev", "uptime"}) {
    Scratch().Write(std::string("proc/") + name, text);
  }
}

void SampleProc(std::string_view input) {
  const size_t middle = std::min(input.find('|'), input.size());
  WriteProcFiles(input.substr(0, middle));
  HostSampler sampler(Scratch().path());
  WriteProcFiles(input.substr(std::min(middle + 1, input.size())));
  for (const wire::HostSample& sample : {sampler.Sample(), sampler.SinceBoot()}) {
    CHECK(sample.cpu_user() >= 0 && sample.cpu_idle() >= 0 && sample.disk_read() >= 0);
    CHECK_GE(NetworkTraffic(sample).sent, 0);
  }
}

Seeds ProcSeeds() {
  const std::string before =
      "1.5 1\ncpu  1 1 1 1 1 1 1 1\nintr 1\nctxt 1\npswpin 1\npswpout 1\nMemTotal: 91 kB\n"
      "MemFree: 1 kB\nBuffers: 1 kB\nCached: 1 kB\nShmem: 1 kB\nSReclaimable: 1 kB\nSwapTotal: 1 "
      "kB\n"
      "8 0 sda 1 1 1 1 1 1 1\n8 0 sda3 1 1 1 1 1 1 1\n9 0 nvme0c0n3 1 1 1 1 1 1 1\n"
      " eth0: 1 1 0 0 0 0 0 0 1 1\n lo: 1 1 0 0 0 0 0 0 1 1\n";
  std::string after = before;
  std::ranges::replace(after, '1', '2');
  return {before + "|" + after};
}

const bool kProcAdded = AddFuzzTarget("proc", {SampleProc, ProcSeeds});

}  // namespace
}  // namespace gradwire
