#include "api/json/images.h"

#include <algorithm>

#include "base/base64.h"

namespace norma {
namespace {

/// A file in Base64, alone or as a "data:" URL. Its own bytes say what format it has.
Image read_inline_image(const Field& field) {
  std::string_view text = field.string();
  const auto refuse = [&](std::string_view why) {
    throw FieldError(fmt::format("'{}' {}", field.place(), why), field.place());
  };
  if (constexpr std::string_view mark = ";base64,"; text.starts_with("data:") && text.find(mark) != text.npos)
    text.remove_prefix(text.find(mark) + mark.size());
  if (text.find(':') != text.npos)
    refuse("is a URL, but an image must be sent inline, as 'data:image/png;base64,...'");

  std::string digits(text);
  std::erase_if(digits, [](char digit) { return digit == '\n' || digit == '\r'; });
  std::optional<std::string> file = from_base64(digits);
  if (!file) refuse("is not Base64, in which an image must be sent");
  try {
    return Image::from_bytes(std::move(file).value(), fmt::format("'{}'", field.place()));
  } catch (const Error& error) {
    throw FieldError(error.what(), field.place());
  }
}

}  // namespace

bool is_image_part(const Field& part) {
  const std::string& type = part["type"].string();
  return type == "image_url" || type == "input_image" || type == "image";
}

Image read_image_part(const Field& part, std::span<const Image> given) {
  if (const Field index = part["index"]; index && !given.empty())
    return given[index.integer(0, std::ssize(given) - 1)];
  part["file_id"].unsupported();
  if (part["type"].string() != "image") {
    const Field url = part["image_url"];
    return read_inline_image(url.is_object() ? url["url"] : url);
  }
  const Field source = part["source"];
  if (source["type"].string() != "base64") source["type"].refuse("an image must be sent inline, as 'base64'");
  return read_inline_image(source["data"]);
}

std::vector<Image> read_image_files(const Field& files) {
  std::vector<Image> images;
  for (const Field& file : files.elements()) images.push_back(read_inline_image(file));
  return images;
}

void read_images(const Field& files, chat::Message& message) {
  std::vector<chat::Attachment> images;
  for (const Image& image : read_image_files(files)) images.push_back({image});
  message.images.insert(message.images.begin(), images.begin(), images.end());
}

}  // namespace norma
