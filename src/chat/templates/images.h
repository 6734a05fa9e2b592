#pragma once

// A template writes a mark for each image, and the model reads markup and placeholders there.

#include <string_view>
#include <vector>

#include "chat/templates/chat_template.h"
#include "jinja/text.h"

namespace norma::chat {

/// A message's content, with the mark as markup where each of its images is.
jinja::Text content_with_marks(const Message& message, std::string_view mark);

/// The texts between the marks. One that comes from a request is no mark.
std::vector<jinja::Text> split_at_marks(const jinja::Text& text, std::string_view mark);

/// Gives a prompt the tokens of the texts, with an image between each two. `format` may be null if there is
/// none.
void tokenize_around_images(Prompt& prompt, std::span<const jinja::Text> texts, std::span<const Image> images,
                            const ImageFormat* format,
                            const std::function<std::vector<Token>(const jinja::Text&)>& encode);

void check_count(std::span<const Image> images);

/// In order. An Error if there are too many.
std::vector<Image> images_of(const Request& request);

}  // namespace norma::chat
