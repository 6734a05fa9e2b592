#pragma once

#include <cstddef>
#include <cstdint>

namespace norma::gpu {

/// Pinned memory is on the host, and quick to copy.
enum class Memory { Device, Pinned };

enum class Direction { ToDevice, ToHost, WithinDevice };

/// One device's memory, and one stream of work on it. Work is done in order, at some time before the next
/// wait() or release() returns. A failure is an Error.
class Stream {
 public:
  virtual ~Stream() = default;

  /// As it was when the stream was opened.
  virtual uint64_t free_memory() const = 0;

  /// Null if there is no room. Only the device can follow a pointer to its memory.
  virtual void* allocate(Memory kind, size_t bytes) = 0;
  virtual void release(Memory kind, void* data) noexcept = 0;

  virtual void zero(void* data, size_t bytes) = 0;
  virtual void copy(Direction direction, void* to, const void* from, size_t bytes) = 0;
  virtual void wait() = 0;
};

}  // namespace norma::gpu
