#include "cli/flags/tower_flags.h"

#include <algorithm>

namespace norma::cli {

TowerFlags::TowerFlags(Flags& flags) {
  flags.option("-mm,--mmproj", file_, "The model's image tower; -hf brings its own");
  flags.single();
  flags.option("-mmu,--mmproj-url", address_, "The same, by its address on Hugging Face");
  flags.single();
  flags.flag("--mmproj-auto", is_used_, "Use a tower that comes with the model, as by default");
  flags.flag("--no-mmproj-auto,--no-mmproj", is_used_, "Read only text", false);
  flags.option("--image-min-tokens", min_tokens_, "The fewest tokens for an image; 0 for the tower's own");
  flags.option("--image-max-tokens", max_tokens_, "The most tokens for an image; 0 for the tower's own");
}

void TowerFlags::apply_to(ModelOptions& options, const ModelSource& source) const {
  options.reads_images = is_used_;
  options.image_min_tokens = std::max(min_tokens_, 0);  // llama.cpp's default is -1.
  options.image_max_tokens = std::max(max_tokens_, 0);
  options.mmproj =
      address_.empty() || !is_used_ ? std::filesystem::path(file_) : source.from_hub(address_, "");
}

hub::Tower TowerFlags::wanted(bool has_images) const {
  if (!is_used_ || names_one()) return hub::Tower::None;
  return has_images ? hub::Tower::Needed : hub::Tower::WithModel;
}

}  // namespace norma::cli
