#include "blocks/image_rows.h"

#include "base/error.h"

namespace norma::blocks {

ImageRows::ImageRows(Builder b, bool has_deepstack) {
  const int given = b.image_width();
  if (given == 0) return;
  const int width = b.size("embedding_length");
  if (given % width != 0 || given / width > 1 + (has_deepstack ? b.size("block_count") : 0))
    fail("the image tower is another model's: its rows have {} values, but this model's have {}", given,
         width);
  ports_ = Ports{b.input(plan::port::image, given), b.input(plan::port::is_text, 1)};
}

Value ImageRows::among(Value embeddings) const {
  if (!ports_) return embeddings;
  return scale_parts(embeddings, ports_->is_text) + slice(ports_->rows, 0, embeddings.width);
}

Value ImageRows::after(Builder layer, Value x) const {
  if (!ports_ || layer.index() + 1 >= ports_->rows.width / x.width) return x;
  return x + slice(ports_->rows, (layer.index() + 1) * x.width, x.width).named(layer, "deepstack");
}

}  // namespace norma::blocks
