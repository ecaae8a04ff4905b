// The families of commands, each of which adds itself to the grammar.
#pragma once

#include "cli/grammar.hpp"
#include "cli/shared_flags.hpp"

namespace postern {

void add_map_command(const Command& root);
void add_policy_commands(const Command& root);
void add_neutralize_command(const Command& root);
void add_task_commands(const Command& root);
void add_evidence_commands(const Command& root);
void add_manual_commands(const Command& root, const Grammar& grammar);

}  // namespace postern
