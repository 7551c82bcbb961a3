#include "common/config/slow_worker.h"

#include <sstream>

#include "common/base/error.h"
#include "common/base/text.h"
#include "common/config/job_config.h"

namespace gradwire {

double SlowdownOf(const JobConfig& job, int rank) {
  if (job.slow_worker().empty()) return 1;
  std::istringstream text(job.slow_worker());
  int slow_rank = 0;
  char colon = 0;
  double factor = 0;
  if (!(text >> slow_rank >> colon >> factor) || !text.eof() || colon != ':' || slow_rank < 0 ||
      factor < 1 || factor > 1000) {
    throw InputError(
        "--slow_worker is '{}'; write RANK:FACTOR with a factor from 1 to 1000, as in 1:4",
        Printable(job.slow_worker()));
  }
  if (job.has_workers() && slow_rank >= MaxWorkers(job)) {
    throw InputError("--slow_worker names worker {}, but the job has {}; ranks count from 0",
                     slow_rank, Counted(MaxWorkers(job), "worker"));
  }
  return rank == slow_rank ? factor : 1;
}

}  // namespace gradwire
