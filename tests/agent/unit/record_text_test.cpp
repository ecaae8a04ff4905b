// Text in records and between them: how it is written, and how it reads back.
#include <gmock/gmock.h>

#include <climits>

#include "agent/manager/audit/json_line.hpp"
#include "common/host/files.hpp"
#include "evidence/record_parser.hpp"
#include "run/output_lines.hpp"

namespace postern {
namespace {

const std::string kPlainRecord = R"({"time":"2026-01-31T09:30:00.000000Z","layer":"dns"})";

std::string record_of_node(std::string_view node) {
  std::string line;
  JsonLine(line).text("time", "2026-01-31T09:30:00.000000Z").text("layer", "dns").text("node", node).close();
  return line;
}

TEST(RecordText, AnyScriptReadsBackAndTheLineIsPrintableAscii) {
  RecordParser parser;
  for (const std::string node :
       {"n\u0153ud-\u00e9", "\u8282\u70b9 \"one\" of the cluster", "\U0001f511\u009b\x1b"}) {
    const std::string line = record_of_node(node);
    EXPECT_TRUE(std::ranges::all_of(line, [](char c) { return c >= ' ' && c <= '~'; })) << line;
    ASSERT_EQ(parser.parse(line), RecordParser::Found::record);
    EXPECT_EQ(parser.record().node, node);
  }
}

TEST(RecordText, BrokenUtf8IsKeptByteByByte) {
  EXPECT_THAT(record_of_node("\xff\xe0\x82\xa9\xed\xa0\x80\xc3"),
              testing::HasSubstr(R"("\u00ff\u00e0\u0082\u00a9\u00ed\u00a0\u0080\u00c3")"));
}

TEST(RecordText, NumbersAndTimesThatALogStoreRespeltReadTheSame) {
  RecordParser parser;
  for (const std::string time : {"2026-01-31T15:00:00.5+05:30", "2026-01-31 09:30:00.500000Z"}) {
    const std::string line = R"({"layer":"tls","port":"443","time":")" + time + "\"}";
    ASSERT_EQ(parser.parse(line), RecordParser::Found::record);
    EXPECT_EQ(parser.record().time, "2026-01-31T09:30:00.500000Z");
    EXPECT_EQ(parser.record().port, 443);
  }
}

std::string as_output_lines(std::string_view output, std::size_t piece = SIZE_MAX) {
  OutputLines lines;
  std::string text;
  for (; !output.empty(); output.remove_prefix(std::min(piece, output.size())))
    text += lines.take(output.substr(0, piece));
  return text + lines.take_rest();
}

// Are records, whole or torn, found in any of its lines, behind `prefix`?
bool poses_as_record(std::string_view text, const std::string& prefix = "") {
  RecordParser parser;
  return std::ranges::any_of(split(text, "\r\n"), [&](std::string_view line) {
    const RecordParser::Found found = parser.parse(prefix + std::string(line));
    return found == RecordParser::Found::record || found == RecordParser::Found::torn;
  });
}

TEST(OutputLines, OrdinaryTextStaysHoweverItIsCut) {
  const std::string text = "one\ttwo\n\n\u2713 caf\u00e9 \U0001f511\n";
  EXPECT_EQ(as_output_lines(text, 1), text);
  EXPECT_EQ(as_output_lines("a\r\n\r\n10%\r20%\r\nend", 1), "a\n\n10%\n20%\nend\n");
  EXPECT_EQ(as_output_lines("\x1f\x8b\x1b[A\u2028\xff"), "\\x1f\\x8b\\x1b[A\\xe2\\x80\\xa8\\xff\n");
}

TEST(OutputLines, NoFormThatReadersAcceptGetsThrough) {
  for (const std::string& form :
       {kPlainRecord, " " + kPlainRecord + " \r", "web-1 | " + kPlainRecord, "postern: x\r" + kPlainRecord,
        "T stdout F " + kPlainRecord, "T stdout P {\nT stdout F " + kPlainRecord.substr(1), std::string("{"),
        std::string(3990, 'x') + kPlainRecord, std::string(49152, 'x') + kPlainRecord,
        std::string(R"({"layer":"dns","\u0074ime":"now"})")}) {
    EXPECT_TRUE(poses_as_record(form)) << form;
    for (const char* collector : {"", "T stdout F ", "Jan 31 host sh[7]: "})
      EXPECT_FALSE(poses_as_record(as_output_lines(form), collector)) << form;
  }
  EXPECT_FALSE(poses_as_record("postern: stdout F " + kPlainRecord));
}

TEST(OutputLines, ALongLineIsCutBetweenCharactersAndLosesNothing) {
  std::string line;
  while (line.size() < 20'000) line += "x\u20ac\U0001f511";
  const std::string text = as_output_lines(line, 1);
  std::string joined;
  for (const std::string_view piece : split(text, "\n")) {
    EXPECT_LT(piece.size(), PIPE_BUF);
    joined += piece;
  }
  EXPECT_EQ(joined, line);
}

}  // namespace
}  // namespace postern
