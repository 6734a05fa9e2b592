/* complete MODEL TEXT [OPTIONS [MODEL_OPTIONS]]: continues a text as it comes, and then writes the details to
 * stderr as JSON. */

#include <norma/c.h>
#include <stdio.h>

static void print_chunk(void* file, const norma_text* chunk) {
  fwrite(chunk->text, 1, chunk->size, file);
  fflush(file);
}

int main(int count, char** words) {
  if (count < 3) {
    fputs("usage: complete MODEL TEXT [OPTIONS [MODEL_OPTIONS]]\n", stderr);
    return 1;
  }
  const char* options = count > 3 ? words[3] : "{\"max_tokens\": 32, \"temperature\": 0}";
  const norma_callbacks callbacks = {.size = sizeof callbacks, .user = stdout, .on_chunk = print_chunk};
  norma_model* model = NULL;
  norma_text* reply = NULL;

  norma_error* error = norma_load(words[1], count > 4 ? words[4] : NULL, NULL, &model);
  if (!error) error = norma_complete(model, words[2], options, &callbacks, &reply);
  const int status = error ? 1 : 0;
  fprintf(stderr, "\n%s\n", error ? error->message : reply->json);

  norma_free_error(error);
  norma_free_text(reply);
  norma_free_model(model);
  return status;
}
