#include "userspace-proxy/guards/lfs_batch.hpp"

#include <boost/json/basic_parser_impl.hpp>
#include <cstdint>
#include <string>
#include <utility>

#include "common/policy/requests/git.hpp"
#include "userspace-proxy/http/fields.hpp"
#include "userspace-proxy/http/json_keys.hpp"

namespace postern::proxy {
namespace {

// Under another type or coding, the same bytes could be read as a form that says something else.
bool is_plain_json(const Head& request) {
  std::size_t types = 0;
  for (const auto& [name, value] : request.fields) {
    if (field_name_reads_as(name, "content-encoding")) return false;
    if (!field_name_reads_as(name, "content-type")) continue;
    const std::string_view type = value.substr(0, value.find(';'));
    if (!is_one_of(type, {"application/vnd.git-lfs+json", "application/json"}) ||
        !is_one_of(value.substr(type.size()), {"", "; charset=utf-8", ";charset=utf-8"})) {
      return false;
    }
    if (equal_ignoring_case(name, "content-type")) ++types;
  }
  return types == 1;
}

// Keeps only the outermost object's "operation", if that is a string. A tree could take 40 times the body.
struct OperationReader {
  using Text = boost::json::string_view;
  using Code = boost::system::error_code;

  // NOLINTBEGIN(readability-identifier-naming): Boost.JSON asks for these names.
  static constexpr std::size_t max_object_size = SIZE_MAX;
  static constexpr std::size_t max_array_size = SIZE_MAX;
  static constexpr std::size_t max_key_size = SIZE_MAX;
  static constexpr std::size_t max_string_size = SIZE_MAX;
  // NOLINTEND(readability-identifier-naming)

  bool on_object_begin(Code&) { return nest(1); }
  bool on_object_end(std::size_t, Code&) { return nest(-1); }
  bool on_array_begin(Code&) { return nest(1); }
  bool on_array_end(std::size_t, Code&) { return nest(-1); }
  bool on_key_part(Text part, std::size_t, Code&) { return keep(next_key, part); }
  bool on_key(Text part, std::size_t, Code&) {
    keep(next_key, part);
    key = std::exchange(next_key, {});
    return true;
  }
  bool on_string_part(Text part, std::size_t, Code&) {
    return depth != 1 || key != "operation" || keep(operation, part);
  }
  bool on_string(Text part, std::size_t total, Code& code) { return on_string_part(part, total, code); }

  static bool on_document_begin(Code&) { return true; }
  static bool on_document_end(Code&) { return true; }
  static bool on_number_part(Text, Code&) { return true; }
  static bool on_int64(std::int64_t, Text, Code&) { return true; }
  static bool on_uint64(std::uint64_t, Text, Code&) { return true; }
  static bool on_double(double, Text, Code&) { return true; }
  static bool on_bool(bool, Code&) { return true; }
  static bool on_null(Code&) { return true; }
  static bool on_comment_part(Text, Code&) { return true; }
  static bool on_comment(Text, Code&) { return true; }

  bool nest(int step) {
    depth += step;
    key.clear();
    return true;
  }
  static bool keep(std::string& text, Text part) {
    constexpr std::size_t kMax = 15;
    text.append(part.data(), std::min(part.size(), kMax - text.size()));
    return true;
  }

  int depth = 0;
  std::string key;
  std::string next_key;
  std::string operation;
};

bool is_judged_by_operation(const Head& request, const EgressRule& rule) {
  return !rule.git.empty() && is_lfs_batch(request.method, request.path);
}

Fault batch_too_large() {
  return {Reason::ambiguous_body,
          "an LFS batch call may take " + std::to_string(kMaxLfsBatchBytes) + " bytes"};
}

}  // namespace

LfsOperation read_lfs_operation(const Head& request, std::string_view body) {
  if (!is_plain_json(request)) return LfsOperation::unread;
  boost::system::error_code error;
  boost::json::basic_parser<OperationReader> parser{boost::json::parse_options()};
  const std::size_t taken = parser.write_some(false, body.data(), body.size(), error);
  if (error || taken != body.size()) return LfsOperation::unread;

  // Parsers differ on which of two keys counts, and Go's ignores their case.
  std::size_t operations = 0;
  JsonKeys().feed(
      body, [&](std::string_view key) { operations += equal_ignoring_case(key, "operation") ? 1U : 0U; });
  if (operations != 1) return LfsOperation::unread;
  const std::string& operation = parser.handler().operation;
  if (operation == "download") return LfsOperation::download;
  return operation == "upload" ? LfsOperation::upload : LfsOperation::unread;
}

std::optional<Fault> LfsBatchGuard::on_head(Head& request) {
  collecting_ = is_judged_by_operation(request, *context().rule);
  if (collecting_ && request.length > kMaxLfsBatchBytes) return batch_too_large();
  return std::nullopt;
}

std::optional<Fault> LfsBatchGuard::on_body(std::string_view bytes) {
  if (!collecting_) return std::nullopt;
  if (body_.size() + bytes.size() > kMaxLfsBatchBytes) return batch_too_large();
  body_ += bytes;
  return std::nullopt;
}

std::optional<Fault> LfsBatchGuard::on_rule(const EgressRule& rule) {
  const bool is_read = collecting_ || context().lfs_operation != LfsOperation::unread;
  if (is_read || context().sent_for_good() || !is_judged_by_operation(*context().request, rule))
    return std::nullopt;
  return Fault{Reason::policy_changed};
}

std::optional<Fault> LfsBatchGuard::end_collecting(Head& request) {
  collecting_ = false;
  context().lfs_operation = read_lfs_operation(request, body_);
  if (context().lfs_operation != LfsOperation::unread) return std::nullopt;
  return Fault{Reason::ambiguous_body,
               "an LFS batch call must be plain JSON with one operation, download or upload"};
}

}  // namespace postern::proxy
