#pragma once

/* norma's C interface.
 *
 * A function that can fail returns NULL, or else an error for the caller to free, and then its results are
 * NULL. Texts are UTF-8. Options are a JSON object or NULL, and a name that is not known is an error. Any
 * number of threads may use a model at once.
 *
 * The library makes every struct but norma_callbacks, and later versions may add members at their ends. */

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

typedef enum norma_error_code {
  NORMA_FAILED = 1, /* Bad input or a failure of the system, as the message says. */
  NORMA_CONTEXT_EXCEEDED = 2,
  NORMA_CANCELLED = 3,
  NORMA_OUT_OF_MEMORY = 4,
  NORMA_QUEUE_FULL = 5
} norma_error_code;

typedef struct norma_error {
  norma_error_code code;
  const char* message; /* One line that names the cause. */
} norma_error;

typedef struct norma_model norma_model;
typedef struct norma_image norma_image;

/* A text, and all that is known about it. Both end with a zero byte. */
typedef struct norma_text {
  const char* text;
  size_t size; /* A model may write zero bytes too. */
  const char* json;
} norma_text;

typedef struct norma_tokens {
  const int32_t* ids;
  size_t count;
} norma_tokens;

typedef struct norma_matrix {
  const float* values; /* Row after row. */
  size_t rows;
  size_t columns;
} norma_matrix;

/* Ways to watch and stop a call. Any may be NULL. They run on the calling thread, only during the call, and
 * what they are given lives until they return. */
typedef struct norma_callbacks {
  size_t size; /* sizeof(norma_callbacks) */
  void* user;
  /* For each token. The text is the content that it adds, in whole characters, and may be empty. */
  void (*on_chunk)(void* user, const norma_text* chunk);
  void (*on_progress)(void* user, const char* task, uint64_t done, uint64_t total);
  void (*on_log)(void* user, const char* line);
  /* Once it returns other than 0, the call ends with NORMA_CANCELLED. */
  int (*is_cancelled)(void* user);
} norma_callbacks;

const char* norma_version(void);

norma_error* norma_load(const char* path, const char* options, const norma_callbacks* callbacks,
                        norma_model** model);

/* The text is a line for a log, and the JSON has the model's sizes. */
norma_error* norma_describe(const norma_model* model, norma_text** description);

/* The text and the JSON are both an object of the file's keys. Arrays are null, unless the option "arrays" is
 * true. */
norma_error* norma_metadata(const norma_model* model, const char* options, norma_text** metadata);

/* The options are "add_special" and "parse_special". */
norma_error* norma_tokenize(const norma_model* model, const char* text, size_t size, const char* options,
                            norma_tokens** tokens);

/* The option is "show_special". */
norma_error* norma_detokenize(const norma_model* model, const int32_t* ids, size_t count, const char* options,
                              norma_text** text);

/* With the option "suffix", it fills the gap between the prompt and that. */
norma_error* norma_complete(const norma_model* model, const char* prompt, const char* options,
                            const norma_callbacks* callbacks, norma_text** reply);

/* The messages are a JSON array, as OpenAI has them. */
norma_error* norma_chat(const norma_model* model, const char* messages, const char* options,
                        const norma_callbacks* callbacks, norma_text** reply);

/* A JPEG, PNG, WebP or GIF file, its contents, or pixels: rows from the top, in grey (1), RGB (3) or RGBA
 * (4). */
norma_error* norma_image_from_file(const char* path, norma_image** image);
norma_error* norma_image_from_bytes(const void* bytes, size_t size, norma_image** image);
norma_error* norma_image_from_pixels(const uint8_t* pixels, int width, int height, int channels,
                                     norma_image** image);

/* As norma_chat. The part {"type": "image", "index": 0} of a message's content is the first of the images. */
norma_error* norma_chat_with_images(const norma_model* model, const char* messages,
                                    norma_image* const* images, size_t count, const char* options,
                                    const norma_callbacks* callbacks, norma_text** reply);

/* Runs prompts several at a time, and fills in `count` replies. Each prompt is JSON: a string, an array of
 * token ids, or an array of messages. */
norma_error* norma_complete_all(const norma_model* model, const char* const* prompts, size_t count,
                                const char* options, const norma_callbacks* callbacks, norma_text** replies);

/* A row for each token. */
norma_error* norma_logits(const norma_model* model, const int32_t* ids, size_t count,
                          const norma_callbacks* callbacks, norma_matrix** logits);

/* A row for each text. The options are "truncate", "dimensions" and "normalize". */
norma_error* norma_embed(const norma_model* model, const char* const* texts, size_t count,
                         const char* options, const norma_callbacks* callbacks, norma_matrix** vectors);

/* A row of one score for each document. The option is "truncate". */
norma_error* norma_rerank(const norma_model* model, const char* query, const char* const* documents,
                          size_t count, const char* options, const norma_callbacks* callbacks,
                          norma_matrix** scores);

/* These two normalise each row of `x` into `out`, which may be `x`. The weight and the bias have a value for
 * each column, or are NULL. */
norma_error* norma_rms_norm(const float* x, size_t rows, size_t columns, const float* weight,
                            const float* bias, float epsilon, float* out);
norma_error* norma_layer_norm(const float* x, size_t rows, size_t columns, const float* weight,
                              const float* bias, float epsilon, float* out);

/* Each takes NULL too. No other thread may be starting a call with a model when it is freed. A callback may
 * free it, and results outlive it. */
void norma_free_model(norma_model* model);
void norma_free_error(norma_error* error);
void norma_free_image(norma_image* image);
void norma_free_text(norma_text* text);
void norma_free_tokens(norma_tokens* tokens);
void norma_free_matrix(norma_matrix* matrix);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif
