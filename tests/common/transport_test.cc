#include "common/transport/transport.h"

#include <numeric>

#include "common/base/clock.h"
#include "tests/support/errors.h"

namespace gradwire {
namespace {

template <typename Get>
auto Await(Socket& socket, Get get) {
  for (WaitTimer timer;; Socket::Wait({&socket, 1})) {
    if (auto result = (socket.*get)()) return std::move(*result);
    if (timer.Waited() > 20) throw std::runtime_error("nothing came");
  }
}

class TransportTest : public testing::Test {
 protected:
  FileDescriptor listener_ = ListenOn({"127.0.0.1", 0});
  const Address address_{"localhost", PortOf(listener_)};
  Transport transport_{{"secret"}};
  Socket server_ = Socket::Listen(transport_, std::move(listener_));
  wire::Header header_;
};

TEST_F(TransportTest, DeliversThousandsOfQueuedPayloadsInOrderAndAligned) {
  constexpr int kMessages = 3000;
  std::vector<float> floats(100);
  std::iota(floats.begin(), floats.end(), 0);
  Socket client = Socket::Connect(transport_, address_);
  for (int i = 0; i < kMessages; ++i) {
    header_.set_rank(i);
    client.Send(header_, Payload::Copy(std::span(floats).first(1 + i % 100)));
  }
  for (int i = 0; i < kMessages; ++i) {
    Message message = Await(server_, &Socket::Receive);
    ASSERT_EQ(message.header.rank(), i);
    ASSERT_EQ(reinterpret_cast<uintptr_t>(message.payload.floats().data()) % alignof(float), 0);
    ASSERT_EQ(message.payload.floats().back(), i % 100);
  }
  EXPECT_EQ(transport_.bytes_received(), transport_.bytes_sent());
}

TEST_F(TransportTest, NothingFromAPeerWithAnotherTokenGetsThrough) {
  Transport strangers({"guess"});
  Socket stranger = Socket::Connect(strangers, address_, /*watched=*/true);
  stranger.Send(header_);
  EXPECT_EQ(Await(stranger, &Socket::NextEvent), Socket::Event::kRefused);

  header_.set_rank(7);
  Socket member = Socket::Connect(transport_, address_);
  member.Send(header_);
  EXPECT_EQ(Await(server_, &Socket::Receive).header.rank(), 7);
}

TEST_F(TransportTest, ASendTellsWhenThePeerHasGone) {
  auto client = std::make_unique<Socket>(Socket::Connect(transport_, address_));
  client->Send(header_);
  const Route route = Await(server_, &Socket::Receive).route;
  EXPECT_TRUE(server_.SendTo(route, header_));
  client.reset();
  for (WaitTimer timer; server_.SendTo(route, header_); Socket::Wait({&server_, 1})) {
    ASSERT_LT(timer.Waited(), 20);
  }
}

TEST_F(TransportTest, DropsWhatIsNotAWellFormedMessage) {
  zmq::context_t context;
  zmq::socket_t raw(context, zmq::socket_type::dealer);
  raw.set(zmq::sockopt::linger, 0);
  raw.set(zmq::sockopt::plain_username, "gradwire");
  raw.set(zmq::sockopt::plain_password, Credentials{"secret"}.Password());
  raw.connect("tcp://" + Resolve(address_).ToString());
  header_.set_rank(7);
  for (const auto& frames : std::vector<std::vector<std::string>>{
           {"\xff\xff"}, {"", "odd"}, {"", "four", "more"}, {header_.SerializeAsString()}}) {
    for (const std::string& frame : frames) {
      raw.send(zmq::buffer(frame),
               &frame == &frames.back() ? zmq::send_flags::none : zmq::send_flags::sndmore);
    }
  }
  EXPECT_EQ(Await(server_, &Socket::Receive).header.rank(), 7);
}

TEST(Address, ParsesListsAndRefusesWhatIsNotHostAndPort) {
  EXPECT_THAT(ParseAddresses("node0:2222, [::1]:80"),
              testing::ElementsAre(Address{"node0", 2222}, Address{"::1", 80}));
  for (const char* list : {"", "node0", "node0:", ":1", "node0:0", "a:65536", "a:1x", "a:1,"}) {
    EXPECT_THAT([&] { ParseAddresses(list); }, FailsWith(kExitBadInput, "not HOST:PORT")) << list;
  }
  EXPECT_THAT([] { ParseAddresses("a:1,a:1"); }, FailsWith(kExitBadInput, "twice"));
}

}  // namespace
}  // namespace gradwire
