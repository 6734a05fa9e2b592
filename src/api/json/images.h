#pragma once

// Images in requests. Only those that a request holds inline are read: nothing that it names is ever opened.

#include <span>

#include "json/field.h"
#include "norma/chat.h"

namespace norma {

/// Whether a part of a message is an image, as any of OpenAI's or Anthropic's APIs has one.
bool is_image_part(const Field& part);

/// A part of the type "image" may also give the "index" of one of `given`, which come beside the JSON.
Image read_image_part(const Field& part, std::span<const Image> given = {});

/// A list of files in Base64.
std::vector<Image> read_image_files(const Field& files);

/// Ollama's such list, which goes before a message's text.
void read_images(const Field& files, chat::Message& message);

}  // namespace norma
