#include "common/config/scheduler.h"

#include "tests/support/errors.h"

namespace gradwire {
namespace {

TEST(Scheduler, FindsTheFirstHostOfSlurmsNodeList) {
  EXPECT_EQ(FirstHostOf("node0"), "node0");
  EXPECT_EQ(FirstHostOf("a,b"), "a");
  EXPECT_EQ(FirstHostOf("node-[03-05,09],gpu1"), "node-03");
  EXPECT_EQ(FirstHostOf("r[2,4]n[7].lab"), "r2n7.lab");
  EXPECT_EQ(FirstHostOf("cut[1"), "cut1");
}

TEST(Scheduler, TasksAgreeOnAnAddressThatDiffersByJob) {
  const Address address = SchedulerTask{0, 3, false, "node0", "17.0"}.DefaultPsHosts(1)[0];
  EXPECT_EQ(address.host, "node0");
  EXPECT_EQ(address, (SchedulerTask{2, 3, false, "node0", "17.0"}.DefaultPsHosts(1)[0]));
  EXPECT_NE(address, (SchedulerTask{0, 3, false, "node0", "18.0"}.DefaultPsHosts(1)[0]));
  EXPECT_THAT([] { SchedulerTask().DefaultPsHosts(1); }, FailsWith(2, "--ps_hosts"));
}

}  // namespace
}  // namespace gradwire
