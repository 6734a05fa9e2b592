#include "convert/convert.h"

#include "cli/commands.h"
#include "cli/console.h"
#include "cli/flags.h"

namespace norma::cli {

void convert_command(Flags& flags) {
  std::string folder;
  std::string output;
  std::string type = "q8_0";
  flags.option("DIR", folder, "The checkpoint's folder");
  flags.required();
  flags.option("-o,--outfile", output, "The GGUF file to write");
  flags.required();
  flags.option("--outtype", type, "The matrices' type: f32, f16, bf16 or q8_0");
  flags.parse();

  convert::convert_checkpoint(folder, output,
                              {.type = convert::output_type_named(type), .on_progress = progress_bar()});
}

}  // namespace norma::cli
