#pragma once

// A target gives one parser an input, and uses what comes out. It may throw an Error. Any other exception, a
// broken promise, a sanitizer's report or a hang is a fault.

#include <filesystem>
#include <string_view>
#include <utility>

#include "gguf/metadata.h"

namespace norma::fuzz {

using Target = void (*)(std::string_view input);

/// The one that NORMA_FUZZ_TARGET names.
Target chosen_target();

void gguf_file(std::string_view input);
void model_header(std::string_view input);
void draft_head(std::string_view input);
void checkpoint(std::string_view input);
void image_file(std::string_view input);
void tower_header(std::string_view input);
void vocabulary(std::string_view input);
void tokenizer_json(std::string_view input);
void sentencepiece_model(std::string_view input);
void jinja_template(std::string_view input);
void gbnf_grammar(std::string_view input);
void regex_pattern(std::string_view input);
void json_schema(std::string_view input);
void reply(std::string_view input);
void request(std::string_view input);
void router_request(std::string_view input);
void small_parsers(std::string_view input);

// What targets share.

void promise(bool is_kept, std::string_view what);

/// What is before the first `separator`, and what is after it.
std::pair<std::string_view, std::string_view> cut_at(std::string_view input, char separator);

/// Writes a file in this process's own folder, and returns its path.
std::filesystem::path scratch_file(std::string_view name, std::string_view bytes);

std::filesystem::path empty_scratch_folder(std::string_view name);

/// The path of a model in tests/fixtures.
std::filesystem::path fixture(std::string_view name);

/// Every byte, and some pieces of JSON and of markup.
const gguf::Metadata& small_vocabulary();

}  // namespace norma::fuzz
