#pragma once

// Values as bytes, for another process of the same build. Any aggregate is taken field by field, so a new op
// needs nothing here.

#include <boost/pfr/core.hpp>
#include <cstring>
#include <variant>

#include "base/error.h"
#include "cluster/network.h"
#include "plan/origins.h"
#include "plan/plan.h"

namespace norma::cluster {

template <class T, template <class...> class Kind>
constexpr bool is_a = false;
template <template <class...> class Kind, class... Arguments>
constexpr bool is_a<Kind<Arguments...>, Kind> = true;

template <class T>
concept Number = std::is_arithmetic_v<T> || std::is_enum_v<T>;

template <class T>
concept List = is_a<T, std::vector> || is_a<T, std::basic_string>;

class Writer {
 public:
  /// A matrix of `file` goes as its place there, and any other with its bytes.
  explicit Writer(const gguf::File* file = nullptr) : file_(file) {
    if (file != nullptr) origins_.emplace(*file);
  }

  std::span<const std::byte> bytes() const { return bytes_; }

  void write(const plan::Matrix& matrix);

  template <class T>
  void write(const T& value) {
    if constexpr (Number<T>) {
      append(&value, sizeof(T));
    } else if constexpr (List<T>) {
      write(value.size());
      if constexpr (Number<typename T::value_type>) {
        append(value.data(), std::span(value).size_bytes());
      } else {
        for (const auto& item : value) write(item);
      }
    } else if constexpr (is_a<T, std::optional>) {
      write(value.has_value());
      if (value) write(*value);
    } else if constexpr (is_a<T, std::variant>) {
      write(value.index());
      std::visit([this](const auto& each) { write(each); }, value);
    } else if constexpr (!is_a<T, std::shared_ptr> &&
                         !std::is_empty_v<T>) {  // A pointer only keeps weights alive.
      boost::pfr::for_each_field(value, [this](const auto& field) { write(field); });
    }
  }

 private:
  void append(const void* data, size_t size);

  const gguf::File* file_;
  std::optional<plan::Origins> origins_;
  std::vector<std::byte> bytes_;
};

class Reader {
 public:
  /// `file` has the tensors of the Writer's.
  explicit Reader(std::span<const std::byte> bytes, const gguf::File* file = nullptr)
      : rest_(bytes), file_(file) {}

  /// Of the matrices that came with their bytes.
  const std::vector<std::shared_ptr<const plan::Floats>>& own_weights() const { return own_weights_; }

  void read(plan::Matrix& matrix);

  template <class T>
  void read(T& value) {
    if constexpr (std::is_same_v<T, bool>) {
      value = next<uint8_t>() != 0;
    } else if constexpr (Number<T>) {
      take(&value, sizeof(T));
    } else if constexpr (List<T>) {
      const auto count = next<size_t>();
      if (count > rest_.size()) refuse();
      value.resize(count);
      if constexpr (Number<typename T::value_type>) {
        take(value.data(), std::span(value).size_bytes());
      } else {
        for (auto& item : value) read(item);
      }
    } else if constexpr (is_a<T, std::optional>) {
      value = next<bool>() ? T(next<typename T::value_type>()) : std::nullopt;
    } else if constexpr (is_a<T, std::variant>) {
      read_alternative(value, next<size_t>());
    } else if constexpr (!is_a<T, std::shared_ptr> && !std::is_empty_v<T>) {
      boost::pfr::for_each_field(value, [this](auto& field) { read(field); });
    }
  }

  template <class T>
  T next() {
    T value{};
    read(value);
    return value;
  }

 private:
  template <class... Kinds>
  void read_alternative(std::variant<Kinds...>& value, size_t index) {
    if (index >= sizeof...(Kinds)) refuse();
    size_t each = 0;
    ((each++ == index ? read(value.template emplace<Kinds>()) : void()), ...);
  }

  void take(void* data, size_t size);
  [[noreturn]] static void refuse() { fail("a message from another rank is damaged"); }

  std::span<const std::byte> rest_;
  const gguf::File* file_;
  std::vector<std::shared_ptr<const plan::Floats>> own_weights_;
};

template <class T>
void send(Network& network, int to, const T& message) {
  Writer writer;
  writer.write(message);
  network.send(to, writer.bytes());
}

template <class T>
T receive(Network& network, int from) {
  std::vector<std::byte> bytes;
  network.receive(from, bytes);
  return Reader(bytes).next<T>();
}

void send_plan(Network& network, int to, const plan::Plan& plan);

/// `file` has the tensors of the sender's.
plan::Plan receive_plan(Network& network, int from, std::shared_ptr<const gguf::File> file);

}  // namespace norma::cluster
