#include "common/transport/shared_arrays.h"

#include <gmock/gmock.h>

#include "common/tensors/float_buffer.h"

namespace gradwire {
namespace {

TEST(SharedArrays, AShardReadsAndWritesInPlaceAndItsGradientOutlivesTheWorker) {
  constexpr size_t kSize = 5000;
  Payload held;
  {
    FloatBuffer gradient(kSize);
    FloatBuffer weights(kSize);
    const auto arrays = SharedArrays::Create(kSize);
    if (!arrays) FAIL();
    arrays->Share(gradient.data(), weights.data(), 3001, 2);
    const auto peer = PeerArrays::Attach(arrays->offer(), kSize);
    ASSERT_NE(peer, nullptr);
    held = peer->Gradient(3001, 2);
    gradient.data()[3002] = 7;
    ASSERT_TRUE(peer->WriteWeights(3001, std::vector{1.0F, 2.0F}));
    EXPECT_EQ(weights.data()[3002], 2);
  }
  EXPECT_EQ(held.floats()[1], 7);
}

TEST(SharedArrays, AShardCanTellWhenTheWorkerHasLetGo) {
  auto arrays = SharedArrays::Create(10);
  if (!arrays) FAIL();
  const auto peer = PeerArrays::Attach(arrays->offer(), 10);
  EXPECT_TRUE(peer->WorkerHasThem());
  arrays.reset();
  EXPECT_FALSE(peer->WorkerHasThem());
}

TEST(SharedArrays, AnOfferOfAnotherFileOrSizeIsPassedOver) {
  const auto arrays = SharedArrays::Create(5000);
  if (!arrays) FAIL();
  EXPECT_EQ(PeerArrays::Attach(arrays->offer(), 50'000), nullptr);
  wire::SharedFile offer = arrays->offer();
  offer.set_nonce(offer.nonce() + 1);
  EXPECT_EQ(PeerArrays::Attach(offer, 5000), nullptr);
}

}  // namespace
}  // namespace gradwire
