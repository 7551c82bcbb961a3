#include "cli/launch/launcher.h"

#include <chrono>
#include <csignal>
#include <thread>

#include "common/base/program.h"
#include "common/base/stop.h"

namespace gradwire {

Launcher::Launcher(JobHosts& hosts) : hosts_(hosts) {
  StopGracefullyFromNowOn();
  CatchSuspension();
}

int Launcher::Run(LaunchPolicy& policy) {
  policy_ = &policy;
  while (!policy.IsOver()) Poll();
  return policy.Finish();
}

void Launcher::Poll() {
  if (heeds_stop_) Try(ThrowIfStopped);
  if (TakeSaveRequest()) {
    agent::Request request;
    request.mutable_save();
    hosts_.SendToAll(request);
  }
  Try([&] { policy_->Poll(); });
  // The cores are for the job, unless a process or a file copy would have to wait for the launcher.
  bool busy = false;
  for (int host = 0; host < hosts_.size(); ++host) {
    const std::optional<agent::Event> event = HandleEvent(host, 0);
    busy |= event && (!event->has_report() || event->ByteSizeLong() >= 4096);
  }
  if (!busy) std::this_thread::sleep_for(std::chrono::milliseconds(10));
  if (SuspensionRequested()) Suspend();
}

std::optional<agent::Event> Launcher::HandleEvent(int host, double seconds) {
  std::optional<agent::Event> event;
  if (hosts_[host] == nullptr) return event;
  if (const auto error = ErrorFrom([&] { event = hosts_[host]->NextEvent(seconds); })) {
    hosts_.Drop(host);
    Try([&] { policy_->OnHostLost(host, *error); });
  }
  if (event && event->has_file_part()) Try([&] { policy_->OnFilePart(host, event->file_part()); });
  if (!event || !event->has_report()) return event;
  for (const agent::Update& update : event->report().updates()) {
    Try([&] { policy_->OnUpdate(update); });
    if (update.has_exit()) Try([&] { policy_->OnExit(update.id(), update.exit()); });
  }
  agent::Request request;
  request.mutable_next_report();
  hosts_.Send(host, request);
  return event;
}

void Launcher::Fail(const Error& error) {
  if (failure_) return;
  failure_ = error;
  policy_->OnFailure(error);
}

void Launcher::Try(const std::function<void()>& work) {
  if (const std::optional<Error> error = ErrorFrom(work)) Fail(*error);
}

void Launcher::Suspend() {
  hosts_.Signal(SIGSTOP);
  std::this_thread::sleep_for(std::chrono::milliseconds(100));  // for ssh to take the request
  const double suspended_at = Now();
  raise(SIGSTOP);
  hosts_.Signal(SIGCONT);
  Try([&] { policy_->OnContinued(Now() - suspended_at); });
}

}  // namespace gradwire
