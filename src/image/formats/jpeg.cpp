#include <cstdio>  // jpeglib.h needs it first.

#include "image/formats/codec.h"

extern "C" {
#include <jerror.h>
#include <jpeglib.h>
}

namespace norma::image {
namespace {

class JpegReader {
 public:
  JpegReader() {
    info_.err = jpeg_std_error(&errors_);
    info_.client_data = &escape_;
    errors_.error_exit = give_up;
    errors_.emit_message = give_up_if_pixels_are_lost;
  }
  JpegReader(const JpegReader&) = delete;
  JpegReader& operator=(const JpegReader&) = delete;
  ~JpegReader() { jpeg_destroy_decompress(&info_); }

  Header open(std::string_view file) {
    escape_.guard([&] {
      jpeg_create_decompress(&info_);
      info_.progress = &progress_;
      jpeg_mem_src(&info_, reinterpret_cast<const unsigned char*>(file.data()), file.size());
      jpeg_save_markers(&info_, JPEG_APP0 + 1, 0xFFFF);
      jpeg_read_header(&info_, TRUE);
    });
    const Size size{static_cast<int>(info_.image_width), static_cast<int>(info_.image_height)};
    for (const jpeg_marker_struct* marker = info_.marker_list; marker != nullptr; marker = marker->next) {
      const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
      if (data.starts_with(exif_signature)) return {size, Orientation(data)};
    }
    return {size};
  }

  Pixels decode(std::string_view file) {
    Pixels pixels{open(file).size};
    const bool has_inks = info_.num_components == 4;
    std::vector<uint8_t> inks(has_inks ? size_t{4} * pixels.size.width : 0);
    info_.out_color_space = has_inks ? JCS_CMYK : JCS_RGB;
    escape_.guard([&] {
      jpeg_start_decompress(&info_);
      for (int y = 0; y < pixels.size.height; ++y) {
        JSAMPROW row = has_inks ? inks.data() : pixels.at(0, y);
        jpeg_read_scanlines(&info_, &row, 1);
        if (has_inks) print(inks, pixels.at(0, y));
      }
    });
    return pixels;
  }

 private:
  /// Files hold CMYK as Photoshop writes it, with 255 for no ink.
  static void print(const std::vector<uint8_t>& inks, uint8_t* rgb) {
    for (size_t at = 0; at < inks.size(); at += 4) {
      for (size_t i = at; i < at + 3; ++i) *rgb++ = (inks[i] * inks[at + 3] + 127) / 255;
    }
  }

  static void give_up(j_common_ptr info) {
    char message[JMSG_LENGTH_MAX];
    info->err->format_message(info, message);
    static_cast<Escape*>(info->client_data)->jump(message);
  }

  /// The library would fill in grey, and go on. A plain file may lack just its closing marker, as it hits
  /// that marker's stand-in only if it needs more bits.
  static void give_up_if_pixels_are_lost(j_common_ptr info, int /*level*/) {
    const auto& file = *reinterpret_cast<j_decompress_ptr>(info);
    const bool is_plain = file.output_scanline > 0 && file.arith_code == 0;  // Others are read at the start.
    const int code = info->err->msg_code;
    if ((code == JWRN_JPEG_EOF && !is_plain) || code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE ||
        code == JWRN_MUST_RESYNC)
      give_up(info);
  }

  /// Each scan of a progressive file goes over all the pixels, and may take only a few bytes.
  static void limit_scans(j_common_ptr info) {
    if (reinterpret_cast<j_decompress_ptr>(info)->input_scan_number > 100)
      static_cast<Escape*>(info->client_data)->jump("it has over 100 scans");
  }

  Escape escape_;
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{limit_scans};
  jpeg_decompress_struct info_{};
};

}  // namespace

const Codec jpeg_codec{[](std::string_view file) { return JpegReader().open(file); },
                       [](std::string_view file) { return JpegReader().decode(file); }};

}  // namespace norma::image
