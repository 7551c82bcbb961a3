#pragma once

#include <map>
#include <set>
#include <string>

#include "cli/launch/program_job.h"
#include "common/base/json.h"

namespace gradwire {

// What the ranks' Python package tells the launcher, which needs no server: the settings that they
// read, and checksums of the data that they shard.
class RankReports {
 public:
  explicit RankReports(const ProgramJob& job);

  // Passes over events of other kinds. Throws a JobError if two ranks shard different data.
  void OnEvent(int rank, const Json& event);

  // Empty if every setting was read, or if the program may read them without gradwire.config().
  std::string NoteOnUnreadSettings() const;

 private:
  struct Sharding {
    int first_rank = 0;
    Json checksums;  // of some examples
    int ranks = 0;
  };

  const int ranks_;
  bool uses_package_ = false;
  std::set<std::string> unread_;
  std::map<std::string, Sharding> shardings_;  // by call, until every rank has made it
};

}  // namespace gradwire
