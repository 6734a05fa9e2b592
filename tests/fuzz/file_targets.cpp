// Targets for the files of models and checkpoints.

#include <vector>

#include "convert/convert.h"
#include "convert/importance.h"
#include "convert/tokenizer.h"
#include "engine/images/tower_runner.h"
#include "engine/loading/feed.h"
#include "engine/loading/overrides.h"
#include "fuzz/targets.h"
#include "image/image.h"
#include "json/document.h"
#include "models/ollama/translation.h"
#include "norma/model.h"
#include "quant/dequantize.h"
#include "text/tokenizer/tokenizer.h"

namespace norma::fuzz {
namespace {

/// Weights would take up nearly all mutations, so inputs leave them out. These bytes are a small number in
/// every type of float.
std::string with_weights(std::string_view header) { return std::string(header).append(300 << 10, '\x3C'); }

void use_tokenizer(const gguf::Metadata& metadata, std::string_view sample) {
  const text::Tokenizer tokenizer(metadata);
  for (const bool is_special : {true, false}) {
    const auto tokens = tokenizer.encode(sample, {.add_special = is_special, .parse_special = is_special});
    for (const Token token : tokens) promise(token >= 0 && token < tokenizer.size(), "tokens exist");
    const std::string decoded = tokenizer.decode(tokens, ControlTokens::show);
    promise(text::valid_utf8_prefix(decoded) == decoded.size(), "decoded text is UTF-8");
  }
}

void convert_tokenizer(const std::filesystem::path& folder, bool is_for_encoder = false) {
  constexpr int embeddings = 340;
  gguf::Metadata metadata;
  models::Mapping config("any", parse_document(R"({"type_vocab_size": 1})", "config.json"));
  config.set("attention.causal", !is_for_encoder);
  convert::add_tokenizer(metadata, folder, config, {}, embeddings);
  use_tokenizer(metadata, "<s> The  Licensor's 2004 works,\r\n naïve 世界 🙂\xFF</s>");
}

}  // namespace

/// A GGUF file, which may be an importance matrix, or an importance matrix in the older format.
void gguf_file(std::string_view input) {
  const std::filesystem::path path = scratch_file("a-00001-of-00002.gguf", input);
  if (input.starts_with("GGUF")) {
    const gguf::File file(path);
    for (const auto& [key, value] : file.metadata().entries()) {
      promise(!value.to_string().empty() && !value.type_name().empty(), "a value can be shown");
    }
    for (const gguf::Tensor& tensor : file.tensors()) {
      std::vector<float> values(tensor.elements());
      quant::dequantize(tensor.type, tensor.data.data(), values);
    }
    if (!file.metadata().contains("imatrix.chunk_size")) return;
  }
  convert::ImportanceMatrix::read(path).factors_for({"w", gguf::TensorType::F32, {4, 2, 2}});
}

/// A model up to its weights, which may be one of Ollama's.
void model_header(std::string_view input) {
  const auto file = engine::open_model(scratch_file("model.gguf", with_weights(input)), {});
  engine::ModelRunner model(
      file, ModelOptions{
                .threads = 1, .context = 64, .batch_size = 3, .sequences = 1, .backend = BackendKind::Cpu});
  const Token tokens[] = {0, model.vocabulary_size() - 1, 0};
  engine::Feed(model, 0, 64).append(tokens, 1, [](const auto&) {});
}

/// A draft head up to its weights. The key "norma.fixture.model" names the fixture that it is for, or else
/// the file is the model too.
void draft_head(std::string_view input) {
  const std::filesystem::path path = scratch_file("head.gguf", with_weights(input));
  const std::string name(gguf::File(path).metadata().get<std::string_view>("norma.fixture.model", ""));
  if (name.find('/') != name.npos) return;
  const Model model(name.empty() ? path : fixture(name), {.threads = 1,
                                                          .context = 64,
                                                          .batch_size = 8,
                                                          .sequences = 1,
                                                          .draft_model = name.empty() ? "" : path,
                                                          .backend = BackendKind::Cpu,
                                                          .on_notice = [](std::string_view) {}});
  model.complete(std::vector<Token>{1, 2, 3}, {.max_tokens = 4});
}

/// config.json, a zero byte, and model.safetensors up to its weights. A size of 0 stands for the right one.
void checkpoint(std::string_view input) {
  auto [config, header] = cut_at(input, '\0');
  gguf::Cursor cursor(header);
  const auto size = cursor.number<uint64_t>();
  std::string safetensors;
  gguf::append_number<uint64_t>(safetensors, size == 0 ? cursor.rest().size() : size);
  scratch_file("model.safetensors", safetensors + with_weights(cursor.rest()));
  const std::filesystem::path folder = scratch_file("config.json", config).parent_path();
  convert::convert_checkpoint(folder, folder / "out.gguf",
                              {.mix = convert::Mix::Q8_0, .effort = {.threads = 1}});
}

void image_file(std::string_view input) {
  const Image picture = Image::from_bytes(std::string(input));
  if (picture.parts().size.area() > 1 << 20) return;
  const image::Pixels pixels = picture.parts().decode();
  promise(pixels.size == picture.parts().size, "an image is as large as its header says");
  resized(pixels, {7, 5}, image::Filter::Lanczos);
}

/// An image tower up to its weights, or one of Ollama's models that holds one.
void tower_header(std::string_view input) {
  const gguf::File file(scratch_file("tower.gguf", with_weights(input)));
  const models::Tower tower(models::ollama::tower_within(file).value_or(file), {});
  const image::Pixels black{{5, 3}};
  const models::Layout layout = tower.processor().layout(black.size);
  if (std::ranges::any_of(layout.sizes, [](image::Size size) { return size.area() > 1 << 14; })) return;
  engine::TowerRunner(tower.processor(), tower.plans(),
                      ModelOptions{.threads = 1, .backend = BackendKind::Cpu})
      .encode(black, layout);
}

/// A GGUF file with a vocabulary, and some text under the key "sample".
void vocabulary(std::string_view input) {
  const gguf::File file(scratch_file("vocabulary.gguf", input));
  use_tokenizer(file.metadata(), file.metadata().get<std::string_view>("sample"));
}

/// tokenizer.json, and for a decoder a zero byte and tokenizer_config.json.
void tokenizer_json(std::string_view input) {
  const auto [tokenizer, settings] = cut_at(input, '\0');
  scratch_file("tokenizer_config.json", settings.empty() ? "{}" : settings);
  convert_tokenizer(scratch_file("tokenizer.json", tokenizer).parent_path(), settings.empty());
}

void sentencepiece_model(std::string_view input) {
  convert_tokenizer(scratch_file("tokenizer.model", input).parent_path());
}

}  // namespace norma::fuzz
