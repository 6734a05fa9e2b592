#include <png.h>

#include <new>

#include "image/formats/codec.h"

namespace norma::image {
namespace {

/// Some programs write this chunk after the pixels, which libpng would have to decode to reach it.
std::string_view exif_in_png(std::string_view file) {
  // After the signature, each chunk is a length, a type, its data and a checksum.
  for (size_t at = 8; at + 8 <= file.size() && file.substr(at + 4, 4) != "IEND";) {
    const size_t length = png_get_uint_32(reinterpret_cast<png_const_bytep>(&file[at]));
    if (file.substr(at + 4, 4) == "eXIf") return file.substr(at + 8, length);
    at += 12 + length;
  }
  return {};
}

class PngReader {
 public:
  explicit PngReader(std::string_view file) : unread_(file) {}
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;
  ~PngReader() { png_destroy_read_struct(&png_, &info_, nullptr); }

  Size open() {
    if (info_ == nullptr) throw std::bad_alloc();
    escape_.guard([&] {
      png_set_read_fn(png_, &unread_, read);
      // Text and colour profiles are compressed, and could fill memory.
      constexpr png_byte skipped[] = "zTXt\0iTXt\0iCCP";
      png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, skipped, 3);
      png_read_info(png_, info_);
    });
    return {static_cast<int>(png_get_image_width(png_, info_)),
            static_cast<int>(png_get_image_height(png_, info_))};
  }

  Pixels decode() {
    const Size size = open();
    std::vector<uint8_t> rgba(4 * size.area());
    escape_.guard([&] {
      png_set_expand(png_);
      png_set_strip_16(png_);
      png_set_gray_to_rgb(png_);
      png_set_add_alpha(png_, 0xFF, PNG_FILLER_AFTER);
      const int passes = png_set_interlace_handling(png_);
      png_read_update_info(png_, info_);
      for (int row = 0; row < passes * size.height; ++row)
        png_read_row(png_, &rgba[size_t{4} * size.width * (row % size.height)], nullptr);
    });
    return over_white(size, std::move(rgba));
  }

 private:
  static void read(png_structp png, png_bytep to, size_t count) {
    auto& unread = *static_cast<std::string_view*>(png_get_io_ptr(png));
    if (count > unread.size()) png_error(png, "it is cut short");
    unread.remove_prefix(unread.copy(reinterpret_cast<char*>(to), count));
  }

  static void give_up(png_structp png, const char* message) {
    static_cast<Escape*>(png_get_error_ptr(png))->jump(message);
  }

  std::string_view unread_;
  Escape escape_;
  png_structp png_ =
      png_create_read_struct(PNG_LIBPNG_VER_STRING, &escape_, give_up, [](png_structp, const char*) {});
  png_infop info_ = png_create_info_struct(png_);
};

}  // namespace

const Codec png_codec{
    [](std::string_view file) { return Header{PngReader(file).open(), Orientation(exif_in_png(file))}; },
    [](std::string_view file) { return PngReader(file).decode(); }};

}  // namespace norma::image
