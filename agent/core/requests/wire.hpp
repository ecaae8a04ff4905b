// How the arguments and results of the core's requests travel: member by member, in the host's byte order.
//
// A text or a list has its length first, and an optional value or a descriptor a flag. The reader checks
// every length, flag and enumerator. It has no version, since only programs of one build use it.
#pragma once

#include <boost/pfr/core.hpp>
#include <chrono>
#include <cstring>
#include <filesystem>
#include <map>
#include <optional>

#include "common/messages/channel.hpp"

namespace postern::core {

template <typename T, template <typename...> typename Template>
constexpr bool kIsA = false;
template <typename... Parts, template <typename...> typename Template>
constexpr bool kIsA<Template<Parts...>, Template> = true;

// Any bytes make a valid value.
template <typename T>
concept PlainBytes = (std::is_integral_v<T> && !std::is_same_v<T, bool>) || kIsA<T, std::chrono::duration> ||
                     kIsA<T, std::chrono::time_point> || requires { T::kIsPlainBytes; };

class WireWriter {
 public:
  WireWriter() = default;
  WireWriter(const WireWriter&) = delete;
  WireWriter& operator=(const WireWriter&) = delete;
  ~WireWriter();

  template <typename T>
  void put(const T& value) {
    if constexpr (PlainBytes<T> || std::is_same_v<T, bool> || std::is_enum_v<T>) {
      append({reinterpret_cast<const char*>(&value), sizeof value});
    } else if constexpr (std::is_same_v<T, std::string> || std::is_same_v<T, std::string_view>) {
      put(value.size());
      append(value);
    } else if constexpr (std::is_same_v<T, std::filesystem::path>) {
      put(value.native());
    } else if constexpr (std::is_same_v<T, Secret>) {
      put(value.reveal());
    } else if constexpr (std::is_same_v<T, Descriptor>) {
      put_descriptor(value);
    } else if constexpr (kIsA<T, std::optional>) {
      put(value.has_value());
      if (value) put(*value);
    } else if constexpr (kIsA<T, std::pair>) {
      put(value.first), put(value.second);
    } else if constexpr (requires { value.begin(); }) {
      if constexpr (requires(T list) { list.clear(); }) put(value.size());
      for (const auto& item : value) put(item);
    } else {
      boost::pfr::for_each_field(value, [this](const auto& field) { this->put(field); });
    }
  }

  // It has copies of the descriptors.
  Message finish(MessageType type) { return {type, Secret(bytes_), std::move(descriptors_)}; }

 private:
  void append(std::string_view bytes);
  void put_descriptor(const Descriptor& descriptor);

  std::string bytes_;
  std::vector<Descriptor> descriptors_;
};

// Its calls throw Error. A std::string_view that it gives points into the message.
class WireReader {
 public:
  explicit WireReader(Message& message) : rest_(message.body.reveal()), descriptors_(message.descriptors) {}

  template <typename T>
  T take() {
    T value{};
    get(value);
    return value;
  }

  template <typename T>
  void get(T& value) {
    if constexpr (PlainBytes<T>) {
      std::memcpy(static_cast<void*>(&value), take_bytes(sizeof value).data(), sizeof value);
    } else if constexpr (std::is_same_v<T, bool>) {
      value = take_below(2) == 1;
    } else if constexpr (std::is_enum_v<T>) {
      static_assert(sizeof value == 1);
      value = static_cast<T>(take_below(json_names(value).size()));
    } else if constexpr (std::is_same_v<T, std::filesystem::path>) {
      value = take_path();
    } else if constexpr (std::is_constructible_v<T, std::string_view> && !kIsA<T, std::optional> &&
                         !std::is_aggregate_v<T>) {
      value = T(take_bytes(take<std::size_t>()));
    } else if constexpr (std::is_same_v<T, Descriptor>) {
      if (take<bool>()) value = take_descriptor();
    } else if constexpr (kIsA<T, std::optional>) {
      if (take<bool>()) value = take<typename T::value_type>();
    } else if constexpr (kIsA<T, std::map>) {
      for (auto left = take<std::size_t>(); left > 0; --left) get(value[take<typename T::key_type>()]);
    } else if constexpr (kIsA<T, std::vector>) {
      for (auto left = take<std::size_t>(); left > 0; --left) get(value.emplace_back());
    } else if constexpr (requires { value.begin(); }) {
      for (auto& item : value) get(item);
    } else {
      boost::pfr::for_each_field(value, [this](auto& field) { this->get(field); });
    }
  }

  void require_end() const;

 private:
  std::string_view take_bytes(std::size_t count);
  std::uint8_t take_below(std::size_t limit);
  std::filesystem::path take_path();
  Descriptor take_descriptor();

  std::string_view rest_;
  std::span<Descriptor> descriptors_;
};

}  // namespace postern::core
