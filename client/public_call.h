#pragma once

#include <zmq.hpp>

#include "common/base/error.h"
#include "gradwire/client.h"

namespace gradwire {

// An Error that the public interface throws as RanksDiffer.
class ChecksumError : public Error {
 public:
  explicit ChecksumError(const Error& error) : Error(error) {}
};

// Runs the work of a public call, and turns its errors into those of the public header.
template <typename Work>
decltype(auto) PublicCall(const Work& work) {
  try {
    return work();
  } catch (const ChecksumError& error) {
    throw RanksDiffer(error.what());
  } catch (const Error& error) {
    throw ClientError(error.what());
  } catch (const zmq::error_t& error) {
    throw ClientError(
        fmt::format("a socket has failed ({}); raise the limit with ulimit -n", error.what()));
  }
}

}  // namespace gradwire
