#include "convert/tokenizer.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <optional>

#include "base/mapped_file.h"
#include "base/saved_text.h"
#include "convert/sentence_transformers.h"
#include "convert/vocabulary.h"
#include "json/document.h"

namespace norma::convert {
namespace {

using text::TokenKind;

bool has_file(const std::filesystem::path& folder, std::string_view name) {
  std::error_code ignored;
  return exists(folder / name, ignored);
}

/// Some checkpoints do not mark every token of their chat format as special.
bool looks_like_control(std::string_view token) {
  return (token.starts_with("<|") && token.ends_with("|>")) ||
         (token.starts_with("<｜") && token.ends_with("｜>")) ||
         (token.starts_with("<unused") && token.ends_with('>')) || token == "<pad>" || token == "<mask>" ||
         token == "<2mass>" || token == "[@BOS@]";
}

void add_token(SourceVocabulary& vocabulary, size_t id, std::string_view content, bool is_special) {
  if (id >= vocabulary.pieces.size()) return;  // Such as a mark for images, which has no embedding.
  SourceVocabulary::Piece& piece = vocabulary.pieces[id];
  if (piece.kind == TokenKind::byte || piece.kind == TokenKind::unknown) return;
  if (is_special || looks_like_control(content)) {
    piece = {std::string(content), -1000, TokenKind::control};
  } else {
    piece = {"", -1000, TokenKind::user_defined};
    text::append_unspelled(piece.text, content, text::Spelling::metaspace);
  }
}

/// Three files can list them. The later have the better word on which are special.
void add_added_tokens(SourceVocabulary& vocabulary, const std::filesystem::path& folder,
                      const Field& tokenizer, const Field& settings) {
  const auto add_described = [&](size_t id, const Field& token) {
    add_token(vocabulary, id, token["content"].get<std::string_view>(), token["special"].get(false));
    if (id >= vocabulary.pieces.size() || vocabulary.pieces[id].kind == TokenKind::byte) return;
    SourceVocabulary::Piece& piece = vocabulary.pieces[id];
    piece.strips_left = token["lstrip"].get(false);
    piece.strips_right = token["rstrip"].get(false);
    piece.is_normalized =
        is_wordpiece(tokenizer) && piece.kind == TokenKind::user_defined && token["normalized"].get(true);
  };
  const Field plain = read_document_if_present(folder / "added_tokens.json");
  for (const auto& [content, id] : plain.members()) add_token(vocabulary, id.get<int>(), content, false);
  for (const Field& token : tokenizer["added_tokens"].elements())
    add_described(token["id"].get<int>(), token);
  for (const auto& [key, token] : settings["added_tokens_decoder"].members()) {
    size_t id = 0;
    const auto [end, error] = std::from_chars(key.begin(), key.end(), id);
    if (error != std::errc{} || end != key.end()) token.refuse("its key should be a token's id");
    add_described(id, token);
  }
}

void add_pieces(gguf::Metadata& metadata, const SourceVocabulary& vocabulary) {
  std::vector<std::string_view> texts;
  std::vector<float> scores;
  std::vector<int32_t> kinds;
  for (const SourceVocabulary::Piece& piece : vocabulary.pieces) {
    texts.push_back(piece.text);
    scores.push_back(piece.score);
    kinds.push_back(static_cast<int32_t>(piece.kind));
  }
  metadata.set("tokenizer.ggml.model", vocabulary.is_sentencepiece ? "llama" : "gpt2");
  metadata.set("tokenizer.ggml.pre", "default");
  metadata.set("tokenizer.ggml.tokens", texts);
  if (vocabulary.is_sentencepiece) metadata.set("tokenizer.ggml.scores", scores);
  metadata.set("tokenizer.ggml.token_type", kinds);
  for (const auto& [key, value] : vocabulary.keys.entries()) metadata.set(key, value);
}

void list_added_tokens(gguf::Metadata& metadata, const SourceVocabulary& vocabulary) {
  using Piece = SourceVocabulary::Piece;
  for (const auto& [key, property] : {std::pair{text::strips_left_key, &Piece::strips_left},
                                      {text::strips_right_key, &Piece::strips_right},
                                      {text::normalized_key, &Piece::is_normalized}}) {
    std::vector<int32_t> ids;
    for (int id = 0; id < std::ssize(vocabulary.pieces); ++id) {
      if (vocabulary.pieces[id].*property) ids.push_back(id);
    }
    // Some tools cannot copy an empty array.
    if (!ids.empty() || (key == text::strips_right_key && text::is_named_phi3(metadata)))
      metadata.set(key, ids);
  }
}

/// `token` is a string, or an object with the string as its content.
std::optional<int> id_of_token(const SourceVocabulary& vocabulary, const Field& token) {
  if (!token) return std::nullopt;
  const auto content = (token.is_string() ? token : token["content"]).get<std::string_view>();
  const auto found = std::ranges::find(vocabulary.pieces, content, &SourceVocabulary::Piece::text);
  if (found == vocabulary.pieces.end()) return std::nullopt;
  return static_cast<int>(found - vocabulary.pieces.begin());
}

/// `ids` is one id or a list. Those outside the vocabulary, such as -1, mean none.
std::vector<int> ids_in(const SourceVocabulary& vocabulary, const Field& ids) {
  std::vector<int> valid;
  for (const Field& id : ids.is_array() ? ids.elements() : std::vector{ids}) {
    if (id.get(-1) >= 0 && id.get(-1) < std::ssize(vocabulary.pieces)) valid.push_back(id.get<int>());
  }
  return valid;
}

void set_token_role(gguf::Metadata& metadata, std::string_view role, int id) {
  metadata.set(fmt::format("tokenizer.ggml.{}_token_id", role), static_cast<uint32_t>(id));
}

void add_token_roles(gguf::Metadata& metadata, const SourceVocabulary& vocabulary, const Field& settings,
                     const Field& older_settings, const models::Mapping& config) {
  for (const auto& [name, role] : {std::pair<std::string, std::string_view>{"bos", "bos"},
                                   {"eos", "eos"},
                                   {"unk", "unknown"},
                                   {"pad", "padding"}}) {
    const std::vector<int> numbered = ids_in(vocabulary, config[name + "_token_id"]);
    if (!numbered.empty()) set_token_role(metadata, role, numbered.front());
    const Field named = settings[name + "_token"].otherwise(older_settings[name + "_token"]);
    if (const auto id = id_of_token(vocabulary, named)) set_token_role(metadata, role, *id);
  }
}

/// transformers stops at any of a list of tokens. llama.cpp reads only two beside the EOS, and not the list.
void add_other_end_tokens(gguf::Metadata& metadata, std::vector<int> ids) {
  if (ids.size() > 2) metadata.set("tokenizer.ggml.eos_token_ids", ids);
  std::erase(ids, metadata.get("tokenizer.ggml.eos_token_id", -1));
  if (!ids.empty()) set_token_role(metadata, "eot", ids.back());
  if (ids.size() > 1) set_token_role(metadata, "eom", ids[ids.size() - 2]);
}

/// Which tokens go around every text.
void add_framing(gguf::Metadata& metadata, const SourceVocabulary& vocabulary, const Field& tokenizer,
                 const Field& settings, bool embeds) {
  const bool is_bare_sentencepiece = !tokenizer["model"];
  bool adds_bos = settings["add_bos_token"].get(is_bare_sentencepiece);
  bool adds_eos = settings["add_eos_token"].get(false);
  for (const Field& step : steps_of(tokenizer["post_processor"], "processors")) {
    const auto type = step["type"].get<std::string_view>();
    if (type == "ByteLevel") continue;
    if (type != "TemplateProcessing") step.refuse();

    const std::vector<Field> frame = step["single"].elements();
    if (frame.empty()) step["single"].refuse();
    const auto first = id_of_token(vocabulary, frame.front()["SpecialToken"]["id"]);
    const auto last = id_of_token(vocabulary, frame.back()["SpecialToken"]["id"]);
    adds_bos = first.has_value();
    adds_eos = last.has_value();
    // A model that embeds ends no replies, so its EOS can be whatever ends its texts.
    if (last && embeds) set_token_role(metadata, "eos", *last);
    if (std::ssize(frame) != 1 + adds_bos + adds_eos ||
        (last && last != metadata.find<int>("tokenizer.ggml.eos_token_id"))) {
      step["single"].refuse("GGUF can only add a BOS before a text and the EOS after it");
    }
    if (first) set_token_role(metadata, "bos", *first);
  }
  metadata.set("tokenizer.ggml.add_bos_token", adds_bos);
  metadata.set("tokenizer.ggml.add_eos_token", adds_eos);
}

/// An encoder that was made from a decoder, or beside one, need not have a token on both sides of a text.
bool is_framed_as_a_decoders(const Field& tokenizer) {
  const auto processor = tokenizer["post_processor"];
  return processor["processors"] || (processor["single"] && processor["single"].elements().size() != 3);
}

/// An encoder's texts lie between two tokens. The second also parts a pair: once for BERT, twice for RoBERTa.
void add_encoder_framing(gguf::Metadata& metadata, const SourceVocabulary& vocabulary,
                         const Field& tokenizer) {
  const Field processor = tokenizer["post_processor"];
  std::vector<Field> ends;
  bool parts_twice = processor["type"].get<std::string_view>("") == "RobertaProcessing";
  if (const std::vector<Field> frame = processor["single"].elements(); frame.size() == 3) {
    ends = {frame[0]["SpecialToken"]["id"], frame[2]["SpecialToken"]["id"]};
    parts_twice = processor["pair"].elements().size() == 6;
  } else if (!processor["cls"].elements().empty() && !processor["sep"].elements().empty()) {
    ends = {processor["cls"].elements()[0], processor["sep"].elements()[0]};
  }
  const auto first = ends.empty() ? std::nullopt : id_of_token(vocabulary, ends[0]);
  const auto last = ends.empty() ? std::nullopt : id_of_token(vocabulary, ends[1]);
  if (!first || !last) processor.refuse("an encoder needs one special token on each side of a text");

  set_token_role(metadata, "bos", *first);
  set_token_role(metadata, "eos", *last);
  set_token_role(metadata, "seperator", *last);  // GGUF's spelling.
  metadata.set("tokenizer.ggml.add_bos_token", true);
  metadata.set("tokenizer.ggml.add_eos_token", true);
  metadata.set("tokenizer.ggml.add_sep_token", parts_twice);
}

void add_chat_templates(gguf::Metadata& metadata, const std::filesystem::path& folder,
                        const Field& settings) {
  std::map<std::string, std::string> templates;
  const Field stated = settings["chat_template"].otherwise(
      read_document_if_present(folder / "chat_template.json")["chat_template"]);
  if (has_file(folder, "chat_template.jinja")) {
    templates["default"] = as_typed(read_file(folder / "chat_template.jinja"));
    std::error_code absent;
    for (const auto& entry :
         std::filesystem::directory_iterator(folder / "additional_chat_templates", absent)) {
      if (entry.path().extension() == ".jinja")
        templates[entry.path().stem().string()] = as_typed(read_file(entry));
    }
  } else if (stated.is_string()) {
    templates["default"] = stated.get<std::string_view>();
  } else {
    for (const Field& entry : stated.elements()) {
      templates.emplace(entry["name"].get<std::string_view>(), entry["template"].get<std::string_view>());
    }
  }

  std::vector<std::string> other_names;
  for (const auto& [name, source] : templates) {
    metadata.set(name == "default" ? "tokenizer.chat_template" : "tokenizer.chat_template." + name, source);
    if (name != "default") other_names.push_back(name);
  }
  if (!other_names.empty()) metadata.set("tokenizer.chat_templates", other_names);
}

}  // namespace

SourceVocabulary::SourceVocabulary(int size) {
  pieces.reserve(size);
  for (int id = 0; id < size; ++id) pieces.push_back({fmt::format("[PAD{}]", id), -10000, TokenKind::unused});
}

void add_tokenizer(gguf::Metadata& metadata, const std::filesystem::path& folder,
                   const models::Mapping& config, const Field& generation, int size) {
  Field tokenizer = read_document_if_present(folder / "tokenizer.json");
  const Field settings = read_document_if_present(folder / "tokenizer_config.json");
  const bool has_json = has_file(folder, "tokenizer.json");

  if (const auto types = config["type_vocab_size"]; is_encoder(config))
    metadata.set("tokenizer.ggml.token_type_count", static_cast<uint32_t>(types ? types.positive() : 1));

  SourceVocabulary vocabulary(size);
  if (has_file(folder, "tokenizer.model") && (!has_json || has_byte_fallback(tokenizer))) {
    read_sentencepiece_model(vocabulary, folder / "tokenizer.model");
  } else if (has_json) {
    read_tokenizer_json(vocabulary, tokenizer);
  } else if (has_file(folder, "vocab.txt")) {
    tokenizer = read_vocab_txt(vocabulary, folder / "vocab.txt", settings);
  } else if (has_file(folder, "tokenizer_config.json") || has_file(folder, "merges.txt")) {
    fail("'{}' has its tokenizer neither as tokenizer.json nor as tokenizer.model", folder.string());
  } else {
    return metadata.set("tokenizer.ggml.model", "none");
  }
  if (is_wordpiece(tokenizer)) read_wordpiece_settings(vocabulary, tokenizer, settings);
  if (vocabulary.is_sentencepiece && settings["add_prefix_space"]) {
    vocabulary.keys.set("tokenizer.ggml.add_space_prefix", settings["add_prefix_space"].get<bool>());
  }
  if (const Field cleans = settings["clean_up_tokenization_spaces"]) {
    vocabulary.keys.set("tokenizer.ggml.clean_spaces", cleans.get<bool>());
  }

  add_added_tokens(vocabulary, folder, tokenizer, settings);
  for (SourceVocabulary::Piece& piece : vocabulary.pieces) {
    if (std::ranges::count(config.visible_tokens, piece.text)) piece.kind = TokenKind::user_defined;
  }
  add_pieces(metadata, vocabulary);
  list_added_tokens(metadata, vocabulary);
  add_token_roles(metadata, vocabulary, settings,
                  read_document_if_present(folder / "special_tokens_map.json"), config);
  if (is_encoder(config) && !is_framed_as_a_decoders(tokenizer))
    return add_encoder_framing(metadata, vocabulary, tokenizer);
  add_other_end_tokens(metadata,
                       ids_in(vocabulary, generation["eos_token_id"].otherwise(config["eos_token_id"])));
  add_framing(metadata, vocabulary, tokenizer, settings, is_for_embedding(config));
  add_chat_templates(metadata, folder, settings);
}

}  // namespace norma::convert
