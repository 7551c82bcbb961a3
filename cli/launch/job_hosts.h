#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cli/cluster/cluster_config.h"
#include "cli/cluster/host_line.h"
#include "common/base/clock.h"
#include "common/config/job.pb.h"
#include "common/config/process_flags.h"
#include "setup/memory_estimate.h"

namespace gradwire {

// The processes that the job starts with on the host at this place in the list.
HostShare ShareOfHost(const JobConfig& job, const ClusterConfig& config, int host);

// The hosts of one job, by their place in the list. Each is here, with its agent and the job's
// files, or away. Ending this object ends every process that was started through it.
class JobHosts {
 public:
  // Finds the files that other hosts will need, and makes `job`'s paths absolute if there may be
  // any. Throws an InputError.
  JobHosts(JobConfig& job, const ClusterConfig& config, std::filesystem::path run_dir);

  // Waits for the servers' hosts and for enough others to start with, and opens the servers' ports.
  // Throws an Error, also if a host lacks the memory for its part of the job.
  void Assemble();

  int size() const { return static_cast<int>(sites_.size()); }
  // Null while it is away.
  Host* operator[](int host) const { return sites_[host].host; }
  std::string NameOf(int host) const;
  // Of a host that is here.
  const LocalFiles& FilesOn(int host) const { return sites_[host].files; }
  // Does nothing if the host is away.
  void Send(int host, const agent::Request& request);
  void SendToAll(const agent::Request& request);

  const std::vector<Address>& ps_hosts() const { return ps_hosts_; }
  int HostOfServer(int rank) const { return rank % listed_; }
  // False if they listen on loopback.
  bool others_reach_servers() const;
  // The place of this host, which is added, as away, if it is new.
  int PlaceOf(const std::string& destination);

  // Call it often while an absent host is wanted: it tries again and again in the background, and
  // says why it fails. A server's host gets its ports back. Returns whether it is here.
  bool Seek(int host);
  // Ends the connection or the try, and so the processes there.
  void Drop(int host);

 private:
  struct Site {
    std::string destination;
    LocalFiles files;  // the line's thread writes it, until the host is here
    Host* host = nullptr;
    bool complained = false;
    PeriodicTimer tries{0};
    std::unique_ptr<HostLine> line;
  };

  void Call(int host);
  void AwaitEnough();
  void RequireMemoryOnHosts() const;
  void OpenServerPorts();

  const JobConfig& job_;
  const ClusterConfig config_;
  const std::filesystem::path run_dir_;
  const int listed_;
  const bool may_grow_;
  agent::FileSet data_;
  agent::FileSet test_data_;
  agent::FileSet init_weights_;
  std::optional<MemoryEstimate> memory_;  // unless all runs on loopback, where ps 0 checks it
  std::vector<Address> ps_hosts_;
  std::deque<Site> sites_;  // last, since their threads read the rest
};

}  // namespace gradwire
