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
  flags.option("--outtype", type, "f32, f16, bf16, q8_0, or any mix of 'norma quantize'");
  convert::Effort effort{.on_progress = progress_bar()};
  flags.option("-t,--threads", effort.threads, "Threads; 0 for one on each processor");
  flags.parse();

  convert::convert_checkpoint(folder, output, {.mix = convert::mix_named(type), .effort = effort});
}

}  // namespace norma::cli
