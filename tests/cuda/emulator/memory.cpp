// Device and shared memory. Beside each word is who last wrote and read it, and when.

#include <fmt/core.h>

#include <cstdlib>
#include <span>
#include <tuple>
#include <utility>
#include <vector>

#include "cuda/emulator/intrinsics.h"
#include "cuda/emulator/machine.h"

namespace norma::cuda::emulator {
namespace {

/// A time and a thread, or 0 for never.
using Stamp = uint64_t;

struct Cell {
  Stamp written;
  Stamp read;
};

constexpr Stamp by_the_host = 1;

struct Free {
  void operator()(void* data) const { std::free(data); }
};

/// Pages that are never touched cost nothing.
template <class T>
std::unique_ptr<T[], Free> zeroed(size_t count) {
  return std::unique_ptr<T[], Free>(static_cast<T*>(std::calloc(count, sizeof(T))));
}

struct Region {
  size_t size = 0;
  std::unique_ptr<std::byte[], Free> bytes;
  size_t copied = 0;                    // From the start, by the host. Weights need no more than this.
  std::unique_ptr<Cell[], Free> cells;  // Once anything else is written.
  size_t cell_bytes = 2;

  std::span<Cell> cells_at(size_t offset, size_t count) const {
    const int shift = cell_bytes == 2 ? 1 : 2;
    return {&cells[offset >> shift], (count + cell_bytes - 1) >> shift};
  }

  /// Cells are of 4 bytes until 2 are written.
  void keep_cells(size_t access_bytes) {
    if (cells && cell_bytes <= access_bytes) return;
    cell_bytes = access_bytes == 2 ? 2 : 4;
    const auto coarse = std::exchange(cells, zeroed<Cell>(size / cell_bytes + 1));
    for (size_t i = 0; coarse && i <= size / 2; ++i) {
      if (coarse[i / 2].written != 0 || coarse[i / 2].read != 0) cells[i] = coarse[i / 2];
    }
  }
};

// An address is a tag that no host address has, a region's number, and an offset. Region 0 is shared memory.
constexpr uint64_t address_tag = uint64_t{0xDE} << 56;
constexpr int offset_bits = 34;

std::vector<Region> regions(1);

struct Location {
  Region& region;
  size_t offset;

  std::byte* bytes() const { return &region.bytes[offset]; }
  bool is_shared() const { return &region == regions.data(); }
};

std::byte* address_of(size_t region) {
  return std::bit_cast<std::byte*>(address_tag | region << offset_bits);
}

Location locate(const void* address, size_t size, size_t alignment) {
  const uint64_t bits = reinterpret_cast<uint64_t>(address) ^ address_tag;
  const size_t offset = bits & ((uint64_t{1} << offset_bits) - 1);
  if (bits >> offset_bits >= regions.size()) fault("an address is not the device's");
  Region& region = regions[bits >> offset_bits];
  if (offset + size > region.size)
    fault(fmt::format("{} bytes at {} are out of the bounds of {}", size, offset, region.size));
  if ((offset & (alignment - 1)) != 0) fault(fmt::format("{} bytes at {} are misaligned", size, offset));
  return {region, offset};
}

Location locate_in_turn(const void* address, size_t size, size_t alignment) {
  if (!has_turn) fault("memory is touched before await_turn()");
  return locate(address, size, alignment);
}

Stamp stamp() { return clock.now << 8 | running.thread; }

/// Whether that access is sure to have happened before what the running thread does now.
bool is_ordered(Stamp earlier, bool shared) {
  const uint64_t time = earlier >> 8;
  const int other = static_cast<int>(earlier & 255);
  if (time < clock.block) return shared || time < clock.launch;
  return time < clock.barrier || other == running.thread ||
         (other / warp_size == running.thread / warp_size && time < clock.warp_barriers[other / warp_size]);
}

bool is_written(const Location& at, const Cell& cell, size_t size) {
  if (at.is_shared()) return cell.written >> 8 >= clock.block;
  return cell.written != 0 || at.offset + size <= at.region.copied;
}

void note_read(const Location& at, size_t size) {
  if (!at.region.cells) {
    if (at.offset + size > at.region.copied) fault("uninitialised memory is read");
    return;
  }
  for (Cell& cell : at.region.cells_at(at.offset, size)) {
    if (!is_written(at, cell, size)) fault("uninitialised memory is read");
    if (!is_ordered(cell.written, at.is_shared())) fault("a read races with another thread's write");
    if (is_ordered(cell.read, at.is_shared())) cell.read = stamp();
  }
}

void note_write(const Location& at, size_t size) {
  if (!at.is_shared()) at.region.keep_cells(size);
  for (Cell& cell : at.region.cells_at(at.offset, size)) {
    if (!is_ordered(cell.written, at.is_shared())) fault("a write races with another thread's write");
    if (!is_ordered(cell.read, at.is_shared())) fault("a write races with another thread's read");
    cell.written = stamp();
  }
}

struct PendingCopy {
  std::byte* to;
  const std::byte* from;
  int commit;
};

struct Copies {
  std::deque<PendingCopy> pending;
  int commits = 0;
};

Copies copies_of_thread[max_threads];

}  // namespace

void* new_allocation(size_t bytes) {
  regions.push_back({bytes, zeroed<std::byte>(bytes)});
  return address_of(regions.size() - 1);
}

size_t delete_allocation(void* address) { return std::exchange(locate(address, 0, 1).region, {}).size; }

bool is_on_device(const void* address) {
  return reinterpret_cast<uint64_t>(address) >> 56 == address_tag >> 56;
}

const std::byte* copied_from(const void* address, size_t bytes) {
  const Location at = locate(address, bytes, 1);
  if (at.offset + bytes <= at.region.copied) return at.bytes();
  if (!at.region.cells) fault("uninitialised memory is copied");
  for (const Cell& cell : at.region.cells_at(at.offset, bytes)) {
    if (cell.written == 0) fault("uninitialised memory is copied");
  }
  return at.bytes();
}

std::byte* copied_to(void* address, size_t bytes) {
  const Location at = locate(address, bytes, 1);
  if (at.offset <= at.region.copied) {
    at.region.copied = std::max(at.region.copied, at.offset + bytes);
  } else {
    at.region.keep_cells(4);
    for (Cell& cell : at.region.cells_at(at.offset, bytes)) cell.written = by_the_host;
  }
  return at.bytes();
}

void start_shared_memory(int bytes) {
  Region& shared = regions[0];
  if (!shared.bytes) {
    shared.size = 1 << 20;
    shared.bytes = zeroed<std::byte>(shared.size);
    shared.keep_cells(4);
  }
  shared.size = bytes;
  for (int thread = 0; thread < running.threads; ++thread) copies_of_thread[thread].pending.clear();
}

const void* checked_load(const void* address, size_t size, size_t alignment) {
  const Location at = locate_in_turn(address, size, alignment);
  note_read(at, size);
  return at.bytes();
}

void* checked_store(void* address, size_t size, size_t alignment) {
  const Location at = locate_in_turn(address, size, alignment);
  note_write(at, size);
  return at.bytes();
}

void await_copies(int pending) {
  Copies& copies = copies_of_thread[running.thread];
  for (; !copies.pending.empty() && copies.pending.front().commit < copies.commits - pending;
       copies.pending.pop_front()) {
    const PendingCopy& copy = copies.pending.front();
    std::memcpy(checked_store(copy.to, 16, 16), checked_load(copy.from, 16, 16), 16);
  }
}

}  // namespace norma::cuda::emulator

namespace norma::cuda {

std::byte* shared_memory() { return emulator::address_of(0); }

void stream_words(const std::byte* from, uint32_t& a, uint32_t& b, uint32_t& c, uint32_t& d) {
  const emulator::Location at = emulator::locate(from, 16, 16);
  if (at.region.cells) emulator::fault("memory that kernels write is read as if constant");
  emulator::note_read(at, 16);
  const auto* words = reinterpret_cast<const uint32_t*>(at.bytes());
  std::tie(a, b, c, d) = std::tie(words[0], words[1], words[2], words[3]);
}

int atomic_add(int* to, int value) {
  const emulator::Location at = emulator::locate_in_turn(to, 4, 4);
  emulator::note_read(at, 4);
  int& word = *reinterpret_cast<int*>(at.bytes());
  return std::exchange(word, word + value);
}

/// Until it is awaited, what it copies to counts as never written.
void copy_async(std::byte* to, const std::byte* from) {
  const emulator::Location at = emulator::locate_in_turn(to, 16, 16);
  if (!at.is_shared() || emulator::locate(from, 16, 16).is_shared())
    emulator::fault("an asynchronous copy is not from global to shared memory");
  emulator::note_write(at, 16);
  for (emulator::Cell& cell : at.region.cells_at(at.offset, 16)) cell.written = 0;
  emulator::Copies& copies = emulator::copies_of_thread[thread()];
  copies.pending.push_back({to, from, copies.commits});
}

void commit_copies() { ++emulator::copies_of_thread[thread()].commits; }

void prefetch(const std::byte* from, int bytes) {
  if (bytes <= 0 || bytes % 16 != 0) emulator::fault("a prefetch is not of a multiple of 16 bytes");
  emulator::locate(from, bytes, 16);
}

}  // namespace norma::cuda
