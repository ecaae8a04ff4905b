// What a request does, as a guard reads it from the body, and how a record spells that.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace postern {

// A protocol in which one method and path can do many things.
enum class Api : std::uint8_t { none, git, graphql, mcp };

// One member of a tool's arguments.
struct ToolArgument {
  std::string name;
  std::vector<std::string> values;  // a scalar's text, or that of each in a list; empty for any other value

  bool operator==(const ToolArgument&) const = default;
};

struct Operation {
  enum class Kind : std::uint8_t {
    update_ref,
    delete_ref,
    query,
    mutation,
    subscription,
    persisted_query,
    tool,
    resource,
    prompt,
    mcp_method
  };

  Kind kind = Kind::query;
  std::string name;
  // A tool's. Without them, the question is whether any call of the tool is allowed.
  std::optional<std::vector<ToolArgument>> arguments;

  Api api() const;
  // As "mutation:createIssue". A name's commas, percent signs and unprintable bytes are percent-encoded.
  std::string text() const;
  // Nothing if the text names no kind.
  static std::optional<Operation> parse(std::string_view text);

  bool operator==(const Operation&) const = default;
};

// What the body of a Git LFS batch call asks for. Until it is read, fetch and push both admit the call.
enum class LfsOperation : std::uint8_t { unread, download, upload };

// What guards have read in a request so far.
struct BodyFacts {
  LfsOperation lfs = LfsOperation::unread;
  std::span<const Operation> operations;
};

// Ends a record's list in place of the operations that did not fit, and is followed by their number.
constexpr std::string_view kMoreOperations = "more:";
// Their texts, joined by commas, in at most `most` bytes. No name is ever cut.
std::string list_operations(std::span<const Operation> operations, std::size_t most);

}  // namespace postern
