#include "models/checkpoint/wrappers.h"

#include <algorithm>
#include <utility>

namespace norma::models {

bool is_wrapper(std::string_view model_class) {
  constexpr std::string_view ending = "ForConditionalGeneration";
  constexpr std::string_view wrappers[] = {
      "AudioFlamingo3", "Glm46V",      "GlmAsr",     "Granite4Vision", "GraniteSpeech", "InternVL",
      "Kimi_K25",       "KimiK25",     "Lfm3Vl",     "LightOnOcr",     "Llava",         "LlavaNext",
      "LlavaOnevision", "MiniCPMV4_6", "Qwen2Audio", "Qwen3ASR",       "Voxtral"};
  return model_class.ends_with(ending) &&
         std::ranges::count(wrappers, model_class.substr(0, model_class.size() - ending.size())) > 0;
}

std::string_view wrapped_class(std::string_view model_type) {
  constexpr std::pair<std::string_view, std::string_view> decoders[] = {
      {"deepseek_v3", "DeepseekV3ForCausalLM"},
      {"glm4v_text", "Glm4vForConditionalGeneration"},
      {"granite", "GraniteForCausalLM"},
      {"granite4_vision_text", "GraniteForCausalLM"},
      {"kimi_k2", "DeepseekV3ForCausalLM"},
      {"lfm3", "Lfm3ForCausalLM"},
      {"llama", "LlamaForCausalLM"},
      {"mistral", "Mistral3ForConditionalGeneration/mistral"},
      {"qwen2", "Qwen2ForCausalLM"},
      {"qwen3", "Qwen3ForCausalLM"},
      {"qwen3_5_text", "Qwen3_5ForCausalLM"}};
  for (const auto& [type, model_class] : decoders) {
    if (type == model_type) return model_class;
  }
  return {};
}

void map_wrapper(Mapping& m, const Field& config) {
  // It may tie a head that its decoder's settings do not. With no setting, an absent head is tied.
  if (config["tie_word_embeddings"].get(false)) m.alias("tie_word_embeddings", "no_such_setting");
  m.layer_list("blocks", 0);  // So transformers saves Kimi K2.5's.
  for (const char* part : {"audio_tower", "encoder", "image_newline", "layerwise_projectors", "merger",
                           "mm_projector", "multi_modal_projector", "projector", "spatial_projectors",
                           "vision_encoder", "vision_projection", "vision_tower", "visual"})
    m.drop(part);
}

void choose_thinker(Mapping& m) {
  if (!m.whole_config()["thinker_config"]) return;
  m.find_settings_in("thinker_config.text_config");
  m.model_prefix("thinker");
  for (const char* part : {"audio_tower", "code2wav", "talker", "token2wav"}) m.drop(part);
}

}  // namespace norma::models
