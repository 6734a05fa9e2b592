#include <webp/demux.h>

#include <memory>

#include "image/formats/codec.h"

namespace norma::image {
namespace {

WebPData webp_data(std::string_view file) {
  return {reinterpret_cast<const uint8_t*>(file.data()), file.size()};
}

Header read_webp_header(std::string_view file) {
  const WebPData data = webp_data(file);
  const std::unique_ptr<WebPDemuxer, decltype(&WebPDemuxDelete)> chunks(WebPDemux(&data), WebPDemuxDelete);
  if (!chunks) fail("its chunks are cut short or out of order");
  const auto feature = [&](WebPFormatFeature which) {
    return static_cast<int>(WebPDemuxGetI(chunks.get(), which));
  };
  Header header{{feature(WEBP_FF_CANVAS_WIDTH), feature(WEBP_FF_CANVAS_HEIGHT)}};
  if (WebPChunkIterator exif; WebPDemuxGetChunk(chunks.get(), "EXIF", 1, &exif) != 0) {
    header.orientation = Orientation({reinterpret_cast<const char*>(exif.chunk.bytes), exif.chunk.size});
    WebPDemuxReleaseChunkIterator(&exif);
  }
  return header;
}

/// A still picture is an animation of one frame.
Pixels decode_webp(std::string_view file) {
  const Size size = read_webp_header(file).size;
  const WebPData data = webp_data(file);
  const std::unique_ptr<WebPAnimDecoder, decltype(&WebPAnimDecoderDelete)> frames(
      WebPAnimDecoderNew(&data, nullptr), WebPAnimDecoderDelete);
  uint8_t* rgba = nullptr;
  if (int time = 0; !frames || WebPAnimDecoderGetNext(frames.get(), &rgba, &time) == 0)
    fail("its pixels cannot be decoded");
  return over_white(size, {rgba, rgba + 4 * size.area()});
}

}  // namespace

const Codec webp_codec{read_webp_header, decode_webp};

}  // namespace norma::image
