#include "common/config/scheduler.h"

#include "tests/support/errors.h"

namespace gradwire {
namespace {

TEST(Scheduler, FindsTheFirstAndLastHostOfSlurmsNodeList) {
  EXPECT_EQ(FirstHostOf("node0"), "node0");
  EXPECT_EQ(FirstHostOf("a,b"), "a");
  EXPECT_EQ(FirstHostOf("node-[03-05,09],gpu1"), "node-03");
  EXPECT_EQ(FirstHostOf("r[2,4]n[7].lab"), "r2n7.lab");
  EXPECT_EQ(FirstHostOf("cut[1"), "cut1");
  EXPECT_EQ(LastHostOf("node-[03-05,09]"), "node-09");
  EXPECT_EQ(LastHostOf("a[1,2],r[2-4]n[7].lab"), "r4n7.lab");
}

TEST(Scheduler, TasksAgreeOnAnAddressThatDiffersByJob) {
  const Address address =
      SchedulerTask{0, 3, false, "10.0.0.1", "10.0.0.2", "17.0"}.DefaultPsHosts(1)[0];
  EXPECT_EQ(address.host, "10.0.0.1");
  EXPECT_EQ(address,
            (SchedulerTask{2, 3, false, "10.0.0.1", "10.0.0.2", "17.0"}.DefaultPsHosts(1)[0]));
  EXPECT_NE(address,
            (SchedulerTask{0, 3, false, "10.0.0.1", "10.0.0.2", "18.0"}.DefaultPsHosts(1)[0]));
  EXPECT_THAT([] { SchedulerTask().DefaultPsHosts(1); }, FailsWith(2, "--ps_hosts"));
}

}  // namespace
}  // namespace gradwire
