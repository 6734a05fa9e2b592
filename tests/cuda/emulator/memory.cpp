// Device and shared memory. Beside each word is who last wrote and read it, and when.

#include <fmt/core.h>

#include <cstdlib>
#include <span>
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
  int gpu = current_gpu;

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
  if (region.gpu != current_gpu && &region != regions.data()) fault("an address is another GPU's");
  if ((offset & (alignment - 1)) != 0) fault(fmt::format("{} bytes at {} are misaligned", size, offset));
  return {region, offset};
}

Location locate_in_turn(const void* address, size_t size, size_t alignment) {
  if (!has_turn) fault("memory is touched before await_turn()");
  return locate(address, size, alignment);
}

constexpr int thread_bits = 9;

Stamp stamp(int thread = running.thread) { return clock.now << thread_bits | thread; }

/// Whether that access is sure to have happened before what the running thread does now.
bool is_ordered(Stamp earlier, bool shared) {
  const uint64_t time = earlier >> thread_bits;
  const int other = static_cast<int>(earlier % (1 << thread_bits));
  if (time < clock.block) return shared || time < clock.launch;
  if (other == running.thread || time < horizons[running.thread][other / warp_size]) return true;
  if (running.thread == running.threads) return false;  // A fetcher is at no barrier.
  return time < clock.barrier ||
         (other / warp_size == running.thread / warp_size && time < clock.warp_barriers[other / warp_size]);
}

bool is_written(const Location& at, const Cell& cell, size_t size) {
  if (at.is_shared()) return cell.written >> thread_bits >= clock.block;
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
}

const void* checked_load(const void* address, size_t size, size_t alignment) {
  const Location at = locate_in_turn(address, size, alignment);
  note_read(at, size);
  return at.bytes();
}

const void* checked_constant(const void* address, size_t size, size_t alignment) {
  const Location at = locate(address, size, alignment);
  if (at.region.cells) fault("memory that kernels write is read as if constant");
  note_read(at, size);
  return at.bytes();
}

void* checked_store(void* address, size_t size, size_t alignment) {
  const Location at = locate_in_turn(address, size, alignment);
  note_write(at, size);
  return at.bytes();
}

void start_copy(std::byte* to, const std::byte* from, int bytes) {
  const Location target = locate(to, bytes, 16);
  const Location source = locate(from, bytes, 16);
  if (!target.is_shared() || source.is_shared() || bytes <= 0 || bytes % 16 != 0)
    fault("a fetch is not of a multiple of 16 bytes from global to shared memory");
  source.region.cells ? checked_load(from, bytes, 16) : checked_constant(from, bytes, 16);
  note_write(target, bytes);
  for (Cell& cell : target.region.cells_at(target.offset, bytes)) cell = {};
}

void end_copy(std::byte* to, const std::byte* from, int bytes) {
  const Location target = locate(to, bytes, 16);
  std::memcpy(target.bytes(), locate(from, bytes, 16).bytes(), bytes);
  for (Cell& cell : target.region.cells_at(target.offset, bytes)) cell.written = stamp(engine);
}

void load_halves(void* to, const std::byte* from, size_t bytes) {
  const Location at = locate_in_turn(from, bytes, bytes);
  if (!is_written(at, at.region.cells_at(at.offset, bytes)[0], bytes))
    return void(std::memset(to, 0xFF, bytes));
  note_read(at, bytes);
  std::memcpy(to, at.bytes(), bytes);
}

}  // namespace norma::cuda::emulator

namespace norma::cuda {

std::byte* shared_memory() { return emulator::address_of(0); }

int atomic_add(int* to, int value) {
  const emulator::Location at = emulator::locate_in_turn(to, 4, 4);
  emulator::note_read(at, 4);
  int& word = *reinterpret_cast<int*>(at.bytes());
  return std::exchange(word, word + value);
}

void prefetch(const std::byte* from, int bytes) {
  if (bytes <= 0 || bytes % 16 != 0) emulator::fault("a prefetch is not of a multiple of 16 bytes");
  emulator::locate(from, bytes, 16);
}

}  // namespace norma::cuda
