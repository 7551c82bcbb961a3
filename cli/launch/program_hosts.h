#pragma once

#include <memory>
#include <string>
#include <vector>

#include "cli/cluster/host_line.h"
#include "cli/launch/framework.h"
#include "cli/launch/program_job.h"

namespace gradwire {

// The hosts of a user's program, and what each of its processes is started with. Ending this object
// ends them all.
class ProgramHosts {
 public:
  // Reaches every host, checks that it can run its share of the job, and opens ports. Throws an
  // Error. `job` must outlive it.
  explicit ProgramHosts(const ProgramJob& job);

  int size() const { return static_cast<int>(hosts_.size()); }
  Host& operator[](int host) const { return *hosts_[host]; }
  // As the run's files have it; never empty.
  std::string NameOf(int host) const;
  int HostOf(int id) const;

  // By id.
  const std::vector<agent::Program>& programs() const { return programs_; }

 private:
  void Reach();
  void OpenPorts();
  void PlanRanksOn(int host);
  agent::Program PlanRank(int rank) const;
  agent::Survey Survey(int host, agent::Program program) const;
  std::vector<std::string> GpusOf(int host, const agent::Survey& survey) const;
  void RequireMemory(int host) const;

  const ProgramJob& job_;
  std::vector<std::unique_ptr<HostLine>> lines_;
  std::vector<std::shared_ptr<Host>> hosts_;
  std::vector<std::vector<int>> ranks_on_;
  std::vector<TemplateValues> places_;  // by rank
  std::vector<Address> ps_hosts_;
  std::vector<agent::Program> programs_;
};

}  // namespace gradwire
