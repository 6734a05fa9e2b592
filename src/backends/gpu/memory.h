#pragma once

#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "backends/gpu/stream.h"

namespace norma::gpu {

struct Releaser {
  Stream* stream;
  Memory kind;

  void operator()(std::byte* data) const { stream->release(kind, data); }
};

using Allocation = std::unique_ptr<std::byte, Releaser>;

/// Owns device memory. Without a stream it only counts, and every pointer is null.
class Arena {
 public:
  /// Unless `shared` is null, buffers lie there. It has room for the buffer_bytes() that were counted.
  explicit Arena(Stream* stream, std::byte* shared = nullptr) : stream_(stream), shared_(shared) {}

  Stream* stream() const { return stream_; }
  uint64_t bytes() const { return bytes_; }

  /// On a device where an allocation of more than half a grain takes a multiple of it.
  uint64_t bytes_on(uint64_t grain) const;

  /// Of all the buffers, end to end.
  uint64_t buffer_bytes() const { return buffer_bytes_; }

  /// As bytes_on(), for all but the buffers.
  uint64_t lasting_bytes_on(uint64_t grain) const;

  /// For what need not outlast a run, so that back ends which take turns can share it.
  template <class T>
  T* buffer(size_t count) {
    return reinterpret_cast<T*>(allocate_buffer(count * sizeof(T)));
  }

  /// Null for a count of 0. If there is no room, an Error names the `purpose`.
  template <class T>
  T* allocate(size_t count, std::string_view purpose) {
    return reinterpret_cast<T*>(allocate_bytes(count * sizeof(T), purpose));
  }

  template <class T>
  T* zeros(size_t count, std::string_view purpose) {
    T* data = allocate<T>(count, purpose);
    if (data != nullptr) stream_->zero(data, count * sizeof(T));
    return data;
  }

  template <class T>
  T* copy_of(std::span<const T> values) {
    T* data = allocate<T>(values.size(), "weights");
    if (data != nullptr) upload(static_cast<void*>(data), std::as_bytes(values));
    return data;
  }

  /// It is done on return.
  void upload(void* to, std::span<const std::byte> bytes) const;

 private:
  std::byte* allocate_bytes(size_t bytes, std::string_view purpose);
  std::byte* allocate_buffer(size_t bytes);
  std::byte* on_device(size_t bytes, std::string_view purpose);

  Stream* stream_;
  std::byte* shared_;
  uint64_t bytes_ = 0;
  uint64_t buffer_bytes_ = 0;
  std::vector<uint64_t> sizes_;
  std::vector<uint64_t> buffer_sizes_;
  std::vector<Allocation> allocations_;
};

/// Host memory for copies, which grows to the most that has been asked for.
class PinnedBuffer {
 public:
  /// What it held may be lost.
  template <class T>
  std::span<T> resized(Stream& stream, size_t count) {
    reserve(stream, count * sizeof(T));
    return {reinterpret_cast<T*>(memory_.get()), count};
  }

 private:
  void reserve(Stream& stream, size_t bytes);

  Allocation memory_;
  size_t capacity_ = 0;
};

}  // namespace norma::gpu
