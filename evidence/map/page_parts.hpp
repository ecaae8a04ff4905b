// The files under page/, which embed.cmake compiles in.
#pragma once

#include <string_view>

namespace postern::map {

std::string_view page_body();
std::string_view page_style();
std::string_view page_script();

}  // namespace postern::map
