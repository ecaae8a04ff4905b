// What the compiler can tell of a row of the table: its place, its part, its arguments and its result.
#pragma once

#include <tuple>

#include "agent/core/requests/table.hpp"
#include "agent/core/requests/wire.hpp"

namespace postern::core {

enum class Peer : std::uint8_t { manager, control };

// Room for a policy's entries. A worker's descriptors are the most.
constexpr Channel::Bounds kCoreBounds{.body_bytes = std::size_t{128} << 20U, .descriptors = 8};

template <typename Returned>
struct Awaited {
  using Type = Returned;
};

template <typename Result>
struct Awaited<Async<Result>> {
  using Type = Result;
};

template <typename Method>
struct Signature;

template <typename Returned, typename Class, typename... Parameters>
struct Signature<Returned (Class::*)(Parameters...)> {
  using Part = Class;
  using Arguments = std::tuple<std::remove_cvref_t<Parameters>...>;
  using Result = typename Awaited<Returned>::Type;
  static constexpr bool kIsAsync = !std::is_same_v<Result, Returned>;

  static void put([[maybe_unused]] WireWriter& writer, const std::remove_cvref_t<Parameters>&... arguments) {
    (writer.put(arguments), ...);
  }
};

template <typename Returned, typename Class, typename... Parameters>
struct Signature<Returned (Class::*)(Parameters...) const> : Signature<Returned (Class::*)(Parameters...)> {};

template <auto kMethod>
using ResultOf = typename Signature<decltype(kMethod)>::Result;

template <auto kMethod, auto... kMethods>
constexpr std::optional<std::uint32_t> place_in(Rows<kMethods...> /*rows*/) {
  constexpr std::array kMatches{std::is_same_v<Rows<kMethod>, Rows<kMethods>>...};
  const auto place = static_cast<std::uint32_t>(std::ranges::find(kMatches, true) - kMatches.begin());
  return place < kMatches.size() ? std::optional(place) : std::nullopt;
}

// The manager's rows are numbered after the control socket's. It does not compile for a method with no row.
template <auto kMethod>
constexpr std::uint32_t kPlaceOf = []<auto... kFirst>(Rows<kFirst...> first) {
  if (const auto place = place_in<kMethod>(first)) return *place;
  return std::uint32_t{sizeof...(kFirst)} + place_in<kMethod>(ManagerRequests()).value();
}(ControlRequests());

}  // namespace postern::core
