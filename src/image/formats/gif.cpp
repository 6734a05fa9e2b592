#include <gif_lib.h>

#include <algorithm>

#include "image/formats/codec.h"

namespace norma::image {
namespace {

/// Reads no further than the first frame.
class GifReader {
 public:
  explicit GifReader(std::string_view file) : unread_(file) {
    int error = 0;
    gif_ = DGifOpen(&unread_, read, &error);
    if (gif_ == nullptr) give_up(error);
  }
  GifReader(const GifReader&) = delete;
  GifReader& operator=(const GifReader&) = delete;
  ~GifReader() { DGifCloseFile(gif_, nullptr); }

  /// Viewers widen a screen that its frame does not fit.
  Header open() {
    while (next_record() == EXTENSION_RECORD_TYPE) read_extension();
    check(DGifGetImageDesc(gif_));
    const GifImageDesc& frame = gif_->Image;
    return {{std::max(gif_->SWidth, frame.Left + frame.Width),
             std::max(gif_->SHeight, frame.Top + frame.Height)}};
  }

  Pixels decode() {
    Pixels pixels{open().size};
    std::ranges::fill(pixels.values, 255);
    const GifImageDesc& frame = gif_->Image;
    const ColorMapObject* palette = frame.ColorMap != nullptr ? frame.ColorMap : gif_->SColorMap;
    if (palette == nullptr) give_up(D_GIF_ERR_NO_COLOR_MAP);
    if (frame.Width == 0) give_up(D_GIF_ERR_IMAGE_DEFECT);

    struct Pass {
      int first;
      int step;
    };
    using Passes = std::vector<Pass>;
    std::vector<GifPixelType> line(frame.Width);
    for (const auto [first, step] :
         frame.Interlace ? Passes{{0, 8}, {4, 8}, {2, 4}, {1, 2}} : Passes{{0, 1}}) {
      for (int y = first; y < frame.Height; y += step) {
        check(DGifGetLine(gif_, line.data(), frame.Width));
        for (int x = 0; x < frame.Width; ++x) {
          if (line[x] == control_.TransparentColor) continue;
          const auto [red, green, blue] =
              line[x] < palette->ColorCount ? palette->Colors[line[x]] : GifColorType{};
          std::ranges::copy(std::initializer_list<uint8_t>{red, green, blue},
                            pixels.at(frame.Left + x, frame.Top + y));
        }
      }
    }
    return pixels;
  }

 private:
  static int read(GifFileType* gif, GifByteType* to, int most) {
    auto& unread = *static_cast<std::string_view*>(gif->UserData);
    const size_t count = unread.copy(reinterpret_cast<char*>(to), most);
    unread.remove_prefix(count);
    return static_cast<int>(count);
  }

  [[noreturn]] static void give_up(int error) {
    const char* reason = GifErrorString(error);
    fail("{}", reason != nullptr ? reason : "it cannot be decoded");
  }

  void check(int status) const {
    if (status == GIF_ERROR) give_up(gif_->Error);
  }

  GifRecordType next_record() const {
    GifRecordType type = UNDEFINED_RECORD_TYPE;
    check(DGifGetRecordType(gif_, &type));
    if (type == TERMINATE_RECORD_TYPE) give_up(D_GIF_ERR_NO_IMAG_DSCR);
    return type;
  }

  void read_extension() {
    int code = 0;
    GifByteType* block = nullptr;  // Its length, and then its bytes.
    check(DGifGetExtension(gif_, &code, &block));
    if (code == GRAPHICS_EXT_FUNC_CODE && block != nullptr)
      DGifExtensionToGCB(block[0], block + 1, &control_);
    while (block != nullptr) check(DGifGetExtensionNext(gif_, &block));
  }

  std::string_view unread_;
  GifFileType* gif_ = nullptr;
  GraphicsControlBlock control_{.TransparentColor = NO_TRANSPARENT_COLOR};
};

}  // namespace

const Codec gif_codec{[](std::string_view file) { return GifReader(file).open(); },
                      [](std::string_view file) { return GifReader(file).decode(); }};

}  // namespace norma::image
