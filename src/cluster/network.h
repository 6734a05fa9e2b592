#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

namespace norma::cluster {

/// Thrown on another rank, once rank 0 has finished.
struct JobOver {};

/// Messages between the ranks of a job. Those from one rank to another keep their order. Any thread may call.
class Network {
 public:
  virtual ~Network() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;
  virtual std::string machine() const = 0;

  /// It may wait until the message is asked for.
  virtual void send(int to, std::span<const std::byte> message) = 0;
  virtual void receive(int from, std::vector<std::byte>& message) = 0;
};

}  // namespace norma::cluster
