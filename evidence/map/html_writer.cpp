// A map as one page. The browser may run its one script and its one style sheet, and may load nothing.
#include <fmt/format.h>

#include "common/base64.hpp"
#include "common/sha256.hpp"
#include "evidence/map/page_parts.hpp"
#include "evidence/map/writers.hpp"

namespace postern::map {
namespace {

std::string hash_source(std::string_view text) {
  return "'sha256-" + to_base64(sha256(text)) + "'";
}

}  // namespace

std::string to_html(const FlowMap& map) {
  std::string page = to_json(map);
  page.insert(0,
              fmt::format(R"(<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src {}; style-src {}; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'; trusted-types 'none'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>postern flow map</title>
<style>{}</style>
</head>
<body>
{}<script type="application/json" id="data">)",
                          hash_source(page_script()), hash_source(page_style()), page_style(), page_body()));
  page += fmt::format("</script>\n<script>{}</script>\n</body>\n</html>\n", page_script());
  return page;
}

}  // namespace postern::map
