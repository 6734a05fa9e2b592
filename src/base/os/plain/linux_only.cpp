// What only Linux offers, for the systems that do without.

#include <cstdint>
#include <system_error>

#include "base/os/machine.h"
#include "base/os/memory.h"
#include "base/os/process.h"
#include "base/os/threads.h"

namespace norma::os {

std::set<int> usable_nodes(const std::filesystem::path& /*root*/) { return {}; }
void interleave_pages(std::span<std::byte> /*part*/, const std::set<int>& /*nodes*/) {}
void allow_huge_pages(std::span<std::byte> /*part*/, bool /*is_allowed*/) {}
size_t make_room_for_threads() { return SIZE_MAX; }

// Their schedulers move a thread to an idle processor at once.
int current_processor() { return -1; }
bool move_off(const Processors& /*taken*/, int /*threads*/) { return false; }

// No program can be run from memory, so there is never a Child.
Child::Child(std::string /*name*/, std::string_view /*program*/) {
  throw std::system_error(std::make_error_code(std::errc::function_not_supported));
}
Child::~Child() = default;
Child::Owned::~Owned() = default;
bool Child::has_ended() { return true; }
int Child::signal() const { return status_; }
std::optional<std::string> Child::next_line(std::chrono::milliseconds /*patience*/) { return std::nullopt; }

}  // namespace norma::os
