// Finds the second method that many frameworks let a request name: in a header, its query or its body.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "userspace-proxy/http/json_keys.hpp"
#include "userspace-proxy/http/message.hpp"

namespace postern::proxy {

bool overrides_method(std::string_view field_name);
// Those in the head, decoded and in upper case.
std::vector<std::string> overriding_methods(const Head& request);

// Watches a form, a multipart form or JSON for a field named _method, as the body streams by.
class MethodFieldWatch {
 public:
  explicit MethodFieldWatch(const Head& request);

  // Would a framework look for the field in this request's body at all?
  bool applies() const { return form_ || multipart_ || json_; }
  // It is a form, but compressed.
  bool is_blind() const { return (form_ || multipart_) && encoded_; }
  // True from the bytes that end the field's name, which is before its value.
  bool finds(std::string_view bytes);

 private:
  void read_form(std::string_view bytes);
  void read_multipart(std::string_view bytes);

  bool form_ = false;
  bool multipart_ = false;
  bool json_ = false;
  bool encoded_ = false;
  bool found_ = false;

  std::string name_;  // form: the start of the field's name
  bool in_value_ = false;
  std::uint64_t window_ = 0;  // multipart: the last eight bytes, in lower case
  std::string word_;
  bool in_part_head_ = false;
  JsonKeys keys_;
};

}  // namespace postern::proxy
