// What the command line prints. Nothing passes through here that a terminal would act on.
#pragma once

#include <string>
#include <vector>

namespace postern {

// Aligned columns.
void print_table(const std::vector<std::vector<std::string>>& rows);
// JSON that the JSON library wrote, with the control characters escaped that it leaves in.
void print_json(std::string_view json);

}  // namespace postern
