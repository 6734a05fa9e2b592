#include "norma/c.h"

#include <algorithm>

#include "api/foreign/foreign.h"
#include "base/error.h"
#include "base/os/threads.h"

struct norma_model {
  norma::Model model;
};

struct norma_image {
  norma::Image image;
};

namespace norma {
namespace {

// Each of these owns what its public part points to.

struct OwnedError : norma_error {
  OwnedError(norma_error_code kind, const char* what) : norma_error{kind, nullptr}, words(what) {
    message = words.c_str();
  }

  std::string words;
};

struct OwnedText : norma_text {
  OwnedText(std::string plain, std::string details) : content(std::move(plain)), members(std::move(details)) {
    static_cast<norma_text&>(*this) = {content.c_str(), content.size(), members.c_str()};
  }

  std::string content;
  std::string members;
};

struct OwnedTokens : norma_tokens {
  explicit OwnedTokens(std::vector<Token> all)
      : norma_tokens{all.data(), all.size()}, tokens(std::move(all)) {}

  std::vector<Token> tokens;
};

struct OwnedMatrix : norma_matrix {
  OwnedMatrix(std::vector<float> all, size_t width)
      : norma_matrix{all.data(), all.size() / width, width}, floats(std::move(all)) {}

  std::vector<float> floats;
};

/// Reporting this takes no memory.
norma_error out_of_memory{NORMA_OUT_OF_MEMORY, "out of memory"};

norma_error_code code_of(const std::exception& error) {
  if (dynamic_cast<const ContextExceeded*>(&error)) return NORMA_CONTEXT_EXCEEDED;
  if (dynamic_cast<const Interrupted*>(&error)) return NORMA_CANCELLED;
  return dynamic_cast<const QueueFull*>(&error) ? NORMA_QUEUE_FULL : NORMA_FAILED;
}

/// The exception that is being handled, as a value.
norma_error* current_error() noexcept try {
  try {
    throw;
  } catch (const std::bad_alloc&) {
    return &out_of_memory;
  } catch (const std::exception& error) {
    return new OwnedError(code_of(error), error.what());
  } catch (...) {
    return new OwnedError(NORMA_FAILED, "a callback threw an exception");
  }
} catch (const std::bad_alloc&) {
  return &out_of_memory;
}

norma_error* guarded(auto work) {
  const os::Uncancellable whole;  // Cancelling would abort the process from inside a destructor.
  try {
    work();
    return nullptr;
  } catch (const os::ThreadExit&) {  // A callback has called pthread_exit().
    throw;
  } catch (...) {
    return current_error();
  }
}

template <class T>
T* needed(T* pointer, std::string_view name) {
  if (!pointer) fail("'{}' is NULL", name);
  return pointer;
}

/// Stores what `make` returns, or else NULL.
template <class T>
norma_error* guarded_into(T** result, auto make) {
  return guarded([&] {
    *needed(result, "the place for the result") = nullptr;
    *result = make();
  });
}

template <class T>
std::span<T> c_array(T* first, size_t count, std::string_view name) {
  return {count == 0 ? first : needed(first, name), count};
}

std::vector<std::string> c_strings(const char* const* first, size_t count, std::string_view name) {
  std::vector<std::string> strings;
  for (const char* each : c_array(first, count, name))
    strings.emplace_back(needed(each, fmt::format("{}[{}]", name, strings.size())));
  return strings;
}

/// A copy, as a callback may free the handle.
Model model_in(const norma_model* handle) { return needed(handle, "model")->model; }
std::string_view or_no_options(const char* options) { return options ? options : "{}"; }

Callbacks callbacks_from(const norma_callbacks* given) {
  if (!given) return {};
  // The first version's members are all there is yet. A later caller may have more, if it leaves them NULL.
  if (given->size < sizeof(norma_callbacks) || given->size > 4096)
    fail("the callbacks' size is {}, but must be sizeof(norma_callbacks)", given->size);
  const auto later = std::span(reinterpret_cast<const char*>(given), given->size).subspan(sizeof *given);
  if (std::ranges::any_of(later, std::identity())) fail("a callback is newer than this version of norma");

  const norma_callbacks c = *given;
  Callbacks callbacks;
  if (c.on_chunk) {
    callbacks.on_event = [c](size_t prompt, const Event& event) {
      std::optional<foreign::Chunk> chunk = foreign::chunk_of(prompt, event);
      if (!chunk) return;
      const OwnedText text(std::move(chunk->content), std::move(chunk->json));
      c.on_chunk(c.user, &text);
    };
  }
  if (c.on_progress) {
    callbacks.on_progress = [c](const Progress& progress) {
      c.on_progress(c.user, std::string(progress.task).c_str(), progress.done, progress.total);
    };
  }
  if (c.on_log)
    callbacks.on_log = [c](std::string_view line) { c.on_log(c.user, std::string(line).c_str()); };
  if (c.is_cancelled) callbacks.is_cancelled = [c] { return c.is_cancelled(c.user) != 0; };
  return callbacks;
}

std::vector<std::unique_ptr<OwnedText>> replies_to(const norma_model* handle, const Array& prompts,
                                                   const char* options, const norma_callbacks* callbacks,
                                                   std::span<const Image> images = {}) {
  const Model model = model_in(handle);
  const foreign::Generation generation = foreign::generation(model, prompts, or_no_options(options), images);
  std::vector<std::unique_ptr<OwnedText>> replies;
  for (const Result& result : foreign::complete(model, generation, callbacks_from(callbacks)))
    replies.push_back(std::make_unique<OwnedText>(result.text(), foreign::json_of(result)));
  return replies;
}

norma_error* normalize_for_c(bool centres, const float* x, size_t rows, size_t columns, const float* weight,
                             const float* bias, float epsilon, float* out) {
  return guarded([&] {
    size_t count = 0;
    if (__builtin_mul_overflow(rows, columns, &count))
      fail("{} rows of {} values are too many", rows, columns);
    const foreign::NormCall norm{
        centres, epsilon, columns, {weight, weight ? columns : 0}, {bias, bias ? columns : 0}};
    norm(c_array(x, count, "x"), c_array(out, count, "out"));
  });
}

}  // namespace
}  // namespace norma

using namespace norma;

const char* norma_version() { return NORMA_VERSION; }

norma_error* norma_load(const char* path, const char* options, const norma_callbacks* callbacks,
                        norma_model** model) {
  return guarded_into(model, [&] {
    return new norma_model{Model(needed(path, "path"), foreign::model_options(or_no_options(options)),
                                 callbacks_from(callbacks))};
  });
}

norma_error* norma_describe(const norma_model* model, norma_text** description) {
  return guarded_into(description, [&] {
    return new OwnedText(describe(model_in(model).info()), foreign::json_of(model_in(model)));
  });
}

norma_error* norma_metadata(const norma_model* model, const char* options, norma_text** metadata) {
  return guarded_into(metadata, [&] {
    const std::string json = foreign::metadata_of(model_in(model), or_no_options(options));
    return new OwnedText(json, json);
  });
}

norma_error* norma_tokenize(const norma_model* model, const char* text, size_t size, const char* options,
                            norma_tokens** tokens) {
  return guarded_into(tokens, [&] {
    const std::string_view words(c_array(text, size, "text").data(), size);
    return new OwnedTokens(
        model_in(model).tokenizer().encode(words, foreign::encode_options(or_no_options(options))));
  });
}

norma_error* norma_detokenize(const norma_model* model, const int32_t* ids, size_t count, const char* options,
                              norma_text** text) {
  return guarded_into(text, [&] {
    const ControlTokens control = foreign::decode_options(or_no_options(options));
    return new OwnedText(model_in(model).tokenizer().decode(c_array(ids, count, "ids"), control), "{}");
  });
}

norma_error* norma_complete(const norma_model* model, const char* prompt, const char* options,
                            const norma_callbacks* callbacks, norma_text** reply) {
  return guarded_into(reply, [&] {
    return replies_to(model, {needed(prompt, "prompt")}, options, callbacks).front().release();
  });
}

norma_error* norma_chat(const norma_model* model, const char* messages, const char* options,
                        const norma_callbacks* callbacks, norma_text** reply) {
  return norma_chat_with_images(model, messages, nullptr, 0, options, callbacks, reply);
}

norma_error* norma_image_from_file(const char* path, norma_image** image) {
  return guarded_into(image, [&] { return new norma_image{Image::from_file(needed(path, "path"))}; });
}

norma_error* norma_image_from_bytes(const void* bytes, size_t size, norma_image** image) {
  return guarded_into(image, [&] {
    const std::span file = c_array(static_cast<const char*>(bytes), size, "bytes");
    return new norma_image{Image::from_bytes({file.begin(), file.end()})};
  });
}

norma_error* norma_image_from_pixels(const uint8_t* pixels, int width, int height, int channels,
                                     norma_image** image) {
  return guarded_into(image, [&] {
    const std::span values(needed(pixels, "pixels"), std::min({width, height, channels}) < 1
                                                         ? 0
                                                         : size_t{1} * width * height * channels);
    return new norma_image{Image::from_pixels(values, width, height, channels)};
  });
}

norma_error* norma_chat_with_images(const norma_model* model, const char* messages,
                                    norma_image* const* images, size_t count, const char* options,
                                    const norma_callbacks* callbacks, norma_text** reply) {
  return guarded_into(reply, [&] {
    std::vector<Image> given;
    for (const norma_image* each : c_array(images, count, "images"))
      given.push_back(needed(each, fmt::format("images[{}]", given.size()))->image);
    const Json parsed = foreign::parse(needed(messages, "messages"), "messages");
    if (!parsed.array() || parsed.array()->empty() || !parsed.array()->front().object())
      fail("'messages' is not an array of messages");
    return replies_to(model, Array(1, parsed), options, callbacks, given).front().release();
  });
}

norma_error* norma_complete_all(const norma_model* model, const char* const* prompts, size_t count,
                                const char* options, const norma_callbacks* callbacks, norma_text** replies) {
  return guarded([&] {
    std::ranges::fill(c_array(replies, count, "replies"), nullptr);
    Array parsed;
    for (const std::string& prompt : c_strings(prompts, count, "prompts"))
      parsed.push_back(foreign::parse(prompt, fmt::format("prompts[{}]", parsed.size())));
    for (auto& reply : replies_to(model, parsed, options, callbacks)) *replies++ = reply.release();
  });
}

norma_error* norma_logits(const norma_model* model, const int32_t* ids, size_t count,
                          const norma_callbacks* callbacks, norma_matrix** logits) {
  return guarded_into(logits, [&] {
    const std::span tokens = c_array(ids, count, "ids");
    Logits rows =
        model_in(model).logits(std::vector(tokens.begin(), tokens.end()), callbacks_from(callbacks));
    return new OwnedMatrix(std::move(rows.values), rows.vocabulary_size);
  });
}

norma_error* norma_embed(const norma_model* model, const char* const* texts, size_t count,
                         const char* options, const norma_callbacks* callbacks, norma_matrix** vectors) {
  return guarded_into(vectors, [&] {
    const auto request = foreign::embedding_request(c_strings(texts, count, "texts"), or_no_options(options));
    Embeddings rows = model_in(model).embed(request, callbacks_from(callbacks));
    return new OwnedMatrix(std::move(rows.values), rows.dimensions);
  });
}

norma_error* norma_rerank(const norma_model* model, const char* query, const char* const* documents,
                          size_t count, const char* options, const norma_callbacks* callbacks,
                          norma_matrix** scores) {
  return guarded_into(scores, [&] {
    const auto request = foreign::rerank_request(
        needed(query, "query"), c_strings(documents, count, "documents"), or_no_options(options));
    return new OwnedMatrix(model_in(model).rerank(request, callbacks_from(callbacks)).scores, 1);
  });
}

norma_error* norma_rms_norm(const float* x, size_t rows, size_t columns, const float* weight,
                            const float* bias, float epsilon, float* out) {
  return normalize_for_c(false, x, rows, columns, weight, bias, epsilon, out);
}

norma_error* norma_layer_norm(const float* x, size_t rows, size_t columns, const float* weight,
                              const float* bias, float epsilon, float* out) {
  return normalize_for_c(true, x, rows, columns, weight, bias, epsilon, out);
}

void norma_free_model(norma_model* model) {
  const os::Uncancellable whole;  // Cancelling would abort the process from inside a destructor.
  delete model;
}

void norma_free_image(norma_image* image) { delete image; }
void norma_free_text(norma_text* text) { delete static_cast<OwnedText*>(text); }
void norma_free_tokens(norma_tokens* tokens) { delete static_cast<OwnedTokens*>(tokens); }
void norma_free_matrix(norma_matrix* matrix) { delete static_cast<OwnedMatrix*>(matrix); }

void norma_free_error(norma_error* error) {
  if (error != &out_of_memory) delete static_cast<OwnedError*>(error);
}
