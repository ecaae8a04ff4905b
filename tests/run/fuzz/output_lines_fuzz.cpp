// A command's output on its way into the audit log, and the parser that must not take it for a record.
#include <algorithm>
#include <cassert>
#include <climits>

#include "common/host/files.hpp"
#include "common/words.hpp"
#include "evidence/record_parser.hpp"
#include "run/output_lines.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using postern::RecordParser;
  const std::string_view output(reinterpret_cast<const char*>(data), size);
  RecordParser raw;
  for (const std::string_view line : postern::split(output, "\n")) raw.parse(line);

  postern::OutputLines lines;
  std::string text = lines.take(output.substr(0, size / 2));
  text += lines.take(output.substr(size / 2));
  text += lines.take_rest();
  assert(text.empty() || text.ends_with('\n'));
  assert(postern::is_utf8(text));
  RecordParser parser;
  for (const std::string_view line : postern::split(text, "\n")) {
    assert(line.size() < PIPE_BUF);
    assert(std::ranges::none_of(line, [](unsigned char c) { return c < ' ' && c != '\t'; }));
    const RecordParser::Found found = parser.parse(line);
    assert(found == RecordParser::Found::other || found == RecordParser::Found::nothing);
  }
  return 0;
}
