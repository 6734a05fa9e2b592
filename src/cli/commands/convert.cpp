#include "convert/convert.h"

#include "cli/commands/commands.h"
#include "cli/flags/flags.h"
#include "cli/io/console.h"
#include "convert/tower.h"

namespace norma::cli {

void convert_command(Flags& flags) {
  std::string folder;
  std::string output;
  std::string type = "auto";
  flags.option("DIR", folder, "The checkpoint's folder");
  flags.required();
  flags.option("-o,--outfile", output, "The GGUF file to write");
  flags.required();
  flags.option("--outtype", type,
               "f32, f16, bf16, any mix of 'norma quantize', or auto for the 16 bits that suit");
  bool is_tower = false;
  flags.flag("--mmproj", is_tower, "Write the image tower, and not the language model");
  convert::Effort effort{.on_progress = progress_bar()};
  flags.option("-t,--threads", effort.threads, "Threads; 0 for one on each processor");
  flags.parse();

  const auto mix = type == "auto" ? std::nullopt : std::optional(convert::mix_named(type));
  (is_tower ? convert::convert_tower : convert::convert_checkpoint)(folder, output,
                                                                    {.mix = mix, .effort = effort});
}

}  // namespace norma::cli
