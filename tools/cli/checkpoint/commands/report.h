// What the commands print on standard output: a table, or with --json one object in ASCII.

#ifndef STRIDEWISE_TOOLS_CLI_CHECKPOINT_COMMANDS_REPORT_H_
#define STRIDEWISE_TOOLS_CLI_CHECKPOINT_COMMANDS_REPORT_H_

#include "stridewise/core/safetensors/checkpoint.h"
#include "stridewise/tools/cli/checkpoint/commands/convert.h"
#include "stridewise/tools/cli/checkpoint/commands/options.h"

namespace stridewise::cli {

void PrintContents(const Options& options, const SafetensorsCheckpoint& checkpoint);

// Warnings also go to standard error.
void PrintConversion(const Options& options, const Conversion& conversion);

}  // namespace stridewise::cli

#endif  // STRIDEWISE_TOOLS_CLI_CHECKPOINT_COMMANDS_REPORT_H_
