#include "common/base/program.h"

#include <fcntl.h>
#include <malloc.h>
#include <sys/prctl.h>

#include <csignal>
#include <new>
#include <vector>

#include <glog/logging.h>

#include "common/base/console.h"
#include "common/base/process_limits.h"
#include "common/base/stop.h"

namespace gradwire {
namespace {

const char* program_name = "gradwire";

// If stdout or stderr is closed, the next file to be opened would take its place and get its text.
void FillStandardDescriptors() {
  for (int descriptor = 0; descriptor <= 2; ++descriptor) {
    if (fcntl(descriptor, F_GETFD) < 0) open("/dev/null", O_RDWR);
  }
}

// glog is used for CHECK and for lines that go only to the run's log; it writes no files of its
// own.
void SetUpLogging() {
  FLAGS_stderrthreshold = google::GLOG_FATAL;
  google::InitGoogleLogging(program_name);
  for (int severity = 0; severity < google::NUM_SEVERITIES; ++severity) {
    google::SetLogDestination(severity, "");
  }
}

}  // namespace

// ZeroMQ mallocs every frame that it receives. By default glibc would hand those megabytes back to
// the kernel after each step, and take a page fault for every 4 KiB of the next.
void KeepFreedMemory() {
  mallopt(M_MMAP_THRESHOLD, 4 << 20);
  mallopt(M_TRIM_THRESHOLD, 1 << 30);
  SizeAllocatorReserve();
}

int RunProgram(const char* name, int argc, char** argv, const std::function<int(Arguments)>& body) {
  program_name = name;
  prctl(PR_SET_NAME, name);  // on a remote host, top would otherwise show "ld.so"
  KeepFreedMemory();
  FillStandardDescriptors();
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  WatchForStopSignals();
  SetUpLogging();
  int status = 0;
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  const std::optional<Error> error = ErrorFrom([&] { status = body(arguments); });
  if (error) ReportError(*error);
  FlushConsole();
  return error ? error->exit_status() : status;
}

std::optional<Error> ErrorFrom(const std::function<void()>& body) {
  try {
    body();
    return std::nullopt;
  } catch (const Error& error) {
    return error;
  } catch (const std::bad_alloc&) {
    return JobError("out of memory; lower --batch_size or --workers, or free some");
  } catch (const std::exception& exception) {
    return JobError("{}", exception.what());
  }
}

void ReportError(const Error& error) {
  ShowStatusLine("");
  Say(fmt::format("{}: {}", program_name, error.what()));
}

}  // namespace gradwire
