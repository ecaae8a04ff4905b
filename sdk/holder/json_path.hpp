// Looks into JSON whose fields may be missing, by JSON Pointer.
#pragma once

#include <boost/json/value.hpp>
#include <string>

namespace postern::harness {

inline const boost::json::value* value_at(const boost::json::value& root, std::string_view pointer) {
  boost::system::error_code error;
  return root.find_pointer(pointer, error);
}

inline std::string text_at(const boost::json::value& root, std::string_view pointer) {
  const boost::json::value* found = value_at(root, pointer);
  return found != nullptr && found->is_string() ? std::string(found->get_string()) : "";
}

inline boost::json::array items_at(const boost::json::value& root, std::string_view pointer) {
  const boost::json::value* found = value_at(root, pointer);
  return found != nullptr && found->is_array() ? found->get_array() : boost::json::array();
}

}  // namespace postern::harness
