// Turns a command's output into lines that can stand between audit records.
#pragma once

#include <string>
#include <string_view>

namespace postern {

// No reader takes one of its lines for a record, or for a part of one, and no terminal acts on one. Each is
// short enough that a pipe takes it in one piece, and that no log collector splits it.
class OutputLines {
 public:
  // Returns the lines that these bytes complete.
  std::string take(std::string_view bytes);
  // Ends the line that has begun, if one has.
  std::string take_rest();

 private:
  std::string take_line();

  std::string begun_;
  bool after_return_ = false;  // a carriage return has ended the last line
};

}  // namespace postern
