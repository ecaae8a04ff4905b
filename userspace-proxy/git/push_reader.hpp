// Reads what a push asks for from the start of its body: all that stands before the pack.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "common/policy/requests/operation.hpp"

namespace postern::proxy {

constexpr std::size_t kMaxPushCommandBytes = std::size_t{4} << 20U;  // some 30,000 refs
constexpr std::size_t kMaxRefBytes = 4096;

// It accepts only the forms that gitprotocol-pack(5) gives, since servers differ on the rest.
class PushReader {
 public:
  // What it is given once it is done is the pack's, and is not looked at.
  void feed(std::string_view bytes);
  // The body has ended.
  void end();
  void refuse(std::string flaw);

  bool is_done() const { return state_ == State::done; }
  // Empty unless the push cannot be read.
  const std::string& flaw() const { return flaw_; }
  std::vector<Operation> take_refs() { return std::move(refs_); }
  bool has_capability(std::string_view name) const;
  // A push option with which the server would merge the pushed branch into another; or empty.
  const std::string& merging_option() const { return merging_option_; }

 private:
  enum class State : std::uint8_t {
    shallows,
    commands,
    certificate_head,
    certificate_commands,
    signature,
    certificate_ended,
    before_options,
    options,
    done
  };

  void take_length(std::string_view digits);
  void take_flush();
  void take_line(std::string_view line);
  void take_first_line(std::string_view line);
  void take_certificate_line(std::string_view line);
  void take_command(std::string_view line);

  State state_ = State::shallows;
  std::string pending_;        // of a packet's length, or of its text
  std::size_t text_size_ = 0;  // zero while a length is being read
  std::size_t total_ = 0;
  std::string capabilities_;
  std::vector<Operation> refs_;
  std::string merging_option_;
  std::string flaw_;
};

}  // namespace postern::proxy
