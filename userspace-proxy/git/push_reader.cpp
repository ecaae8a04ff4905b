#include "userspace-proxy/git/push_reader.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "common/policy/requests/git.hpp"
#include "common/words.hpp"
#include "userspace-proxy/http/fields.hpp"

namespace postern::proxy {
namespace {

constexpr std::size_t kLengthDigits = 4;
constexpr std::size_t kMaxPacket = 65520;
constexpr std::string_view kHexDigits = "0123456789abcdef";
constexpr std::string_view kSignatureStart = "-----BEGIN ";

bool is_object_id(std::string_view text) {
  return (text.size() == 40 || text.size() == 64) &&
         text.find_first_not_of(kHexDigits) == std::string_view::npos;
}

std::string_view take_word(std::string_view& line) {
  const std::string_view word = line.substr(0, line.find(' '));
  line.remove_prefix(std::min(word.size() + 1, line.size()));
  return word;
}

}  // namespace

void PushReader::refuse(std::string flaw) {
  if (!is_done()) flaw_ = std::move(flaw);
  state_ = State::done;
}

void PushReader::feed(std::string_view bytes) {
  while (!is_done() && !bytes.empty()) {
    const std::size_t wanted = text_size_ != 0 ? text_size_ : kLengthDigits;
    const std::string_view part = bytes.substr(0, wanted - pending_.size());
    bytes.remove_prefix(part.size());
    pending_ += part;
    if (pending_.size() < wanted) return;
    std::exchange(text_size_, 0) != 0 ? take_line(pending_) : take_length(pending_);
    pending_.clear();
  }
}

// A push that only deletes has no pack, and git's probe has no command either.
void PushReader::end() {
  if (state_ == State::before_options && pending_.empty()) state_ = State::done;
  refuse("the push ends within its commands");
}

bool PushReader::has_capability(std::string_view name) const {
  for (std::string_view rest = capabilities_; !rest.empty();) {
    if (take_word(rest) == name) return true;
  }
  return false;
}

void PushReader::take_length(std::string_view digits) {
  if (state_ == State::before_options) state_ = digits == "PACK" ? State::done : State::options;
  if (is_done()) return;
  std::size_t length = 0;
  const bool is_hex = std::from_chars(digits.begin(), digits.end(), length, 16).ptr == digits.end();
  total_ += std::max(length, kLengthDigits);
  if (total_ > kMaxPushCommandBytes)
    return refuse(
        fmt::format("a push's commands may take {} bytes: push fewer refs at a time", kMaxPushCommandBytes));
  if (is_hex && length == 0) return take_flush();
  // git sends an empty push option as a packet with no text.
  if (is_hex && length == kLengthDigits && state_ == State::options) return;
  if (!is_hex || length <= kLengthDigits || length > kMaxPacket)
    return refuse("the push has a malformed packet");
  text_size_ = length - kLengthDigits;
}

void PushReader::take_flush() {
  if (state_ >= State::certificate_head && state_ <= State::signature)
    return refuse("the push's certificate has no end");
  state_ = state_ == State::options ? State::done : State::before_options;
}

void PushReader::take_line(std::string_view line) {
  const bool has_line_end = line.ends_with('\n');
  line.remove_suffix(has_line_end ? 1 : 0);
  if (line.find('\n') != std::string_view::npos) return refuse("a packet of the push has two lines");
  if (state_ == State::shallows) return take_first_line(line);
  if (line.find('\0') != std::string_view::npos) return refuse("a line of the push has a zero byte");
  if (state_ == State::commands) return take_command(line);
  if (state_ == State::options) {
    const std::string_view key = line.substr(0, line.find('='));
    if (contains_ignoring_case(key, "auto_merge") ||
        contains_ignoring_case(key, "merge_when_pipeline_succeeds"))
      merging_option_ = key;
    return;
  }
  // A server joins a certificate's packets, and splits the text anew.
  if (!has_line_end || state_ == State::certificate_ended)
    return refuse("the push's certificate is malformed");
  take_certificate_line(line);
}

void PushReader::take_first_line(std::string_view line) {
  constexpr std::string_view kShallow = "shallow ";
  if (line.starts_with(kShallow) && is_object_id(line.substr(kShallow.size()))) return;
  const std::string_view text = line.substr(0, line.find('\0'));
  capabilities_ = line.substr(std::min(text.size() + 1, line.size()));
  state_ = text == "push-cert" ? State::certificate_head : State::commands;
  if (state_ == State::commands) take_command(text);
}

void PushReader::take_certificate_line(std::string_view line) {
  std::string_view rest = line;
  const std::string_view word = take_word(rest);
  if (state_ == State::certificate_head) {
    if (line.empty()) state_ = State::certificate_commands;
    if (!is_one_of(word, {"certificate", "pusher", "pushee", "nonce", "push-option"}) && !line.empty())
      refuse("the push's certificate has the unknown header " + quote(word));
  } else if (state_ == State::certificate_commands) {
    line.starts_with(kSignatureStart) ? void(state_ = State::signature) : take_command(line);
  } else if (line == "push-cert-end") {
    state_ = State::certificate_ended;
  } else if (line.starts_with(kSignatureStart) ||
             !(rest.empty() || word.ends_with(':') || word == "-----END")) {
    // To git, the commands go on until the last such start.
    refuse("the push's signature has a line that is no part of one");
  }
}

void PushReader::take_command(std::string_view line) {
  const std::string_view old_id = take_word(line);
  const std::string_view new_id = take_word(line);
  if (!is_object_id(old_id) || !is_object_id(new_id) || old_id.size() != new_id.size())
    return refuse("the push has a malformed command");
  if (line.size() > kMaxRefBytes || !is_ref_name(line)) return refuse(quote(line) + " is not a ref's name");
  const bool deletes = new_id.find_first_not_of('0') == std::string_view::npos;
  refs_.push_back({deletes ? Operation::Kind::delete_ref : Operation::Kind::update_ref, std::string(line)});
}

}  // namespace postern::proxy
