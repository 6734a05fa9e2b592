#include "chat/templates/images.h"

#include <utility>

#include "base/error.h"
#include "text/utf8.h"

namespace norma::chat {

jinja::Text content_with_marks(const Message& message, std::string_view mark) {
  jinja::Text content;
  size_t done = 0;
  const auto copy_up_to = [&](size_t end) {
    if (end < done || end > message.content.size())
      fail("an image's offset is {}, which is out of order or outside its message", end);
    content.append(text::to_valid_utf8(std::string_view(message.content).substr(done, end - done)),
                   jinja::Origin::verbatim);
    done = end;
  };
  for (const Attachment& attachment : message.images) {
    copy_up_to(attachment.offset);
    content.append(mark);
  }
  copy_up_to(message.content.size());
  return content;
}

std::vector<jinja::Text> split_at_marks(const jinja::Text& text, std::string_view mark) {
  std::vector<jinja::Text> parts;
  size_t done = 0;
  const auto search = [&](size_t begin, size_t end) {
    const std::string_view markup = text.bytes().substr(0, end);
    for (size_t at = markup.find(mark, begin); at != markup.npos; at = markup.find(mark, done)) {
      parts.push_back(text.slice(done, at));
      done = at + mark.size();
    }
  };
  size_t markup_begin = 0;
  for (const ByteRange& verbatim : text.verbatim())
    search(std::exchange(markup_begin, verbatim.end), verbatim.begin);
  search(markup_begin, text.size());
  parts.push_back(text.slice(done, text.size()));
  return parts;
}

/// An image's markup is tokenized with the text beside it, as line breaks may join.
void tokenize_around_images(Prompt& prompt, std::span<const jinja::Text> texts, std::span<const Image> images,
                            const ImageFormat* format,
                            const std::function<std::vector<Token>(const jinja::Text&)>& encode) {
  jinja::Text pending = texts.front();
  const auto add_pending = [&] {
    const std::vector<Token> tokens = encode(std::exchange(pending, {}));
    prompt.tokens.insert(prompt.tokens.end(), tokens.begin(), tokens.end());
  };
  for (const Image& image : images) {
    std::vector<int>& starts = prompt.images.emplace_back(PromptImage{image, {}}).starts;
    for (const auto& [markup, tokens] : format->runs(image)) {
      pending.append(markup);
      if (tokens == 0) continue;
      add_pending();
      starts.push_back(static_cast<int>(prompt.tokens.size()));
      prompt.tokens.insert(prompt.tokens.end(), tokens, format->placeholder);
    }
    pending.append(texts[prompt.images.size()]);
  }
  add_pending();
}

void check_count(std::span<const Image> images) {
  if (images.size() > Request::max_images)
    fail("the prompt has {} images; the limit is {}", images.size(), Request::max_images);
}

std::vector<Image> images_of(const Request& request) {
  std::vector<Image> images;
  for (const Message& message : request.messages) {
    for (const Attachment& attachment : message.images) images.push_back(attachment.image);
  }
  check_count(images);
  return images;
}

}  // namespace norma::chat
