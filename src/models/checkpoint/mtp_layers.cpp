// The layers that predict further tokens. Checkpoints number them after the decoder's, or keep them under
// "mtp".

#include "models/checkpoint.h"

namespace norma::models {
namespace {

template <class T>
gguf::Value with_entries(const gguf::Value& list, int count, double entry) {
  std::vector<T> entries = list.as<std::vector<T>>().value();
  entries.insert(entries.end(), count, static_cast<T>(entry));
  return entries;
}

}  // namespace

void Mapping::map_mtp_tensors() {
  layer_limit_.reset();
  layer_list("mtp.layers", layers());
  for (const auto& [from, to] : {std::pair{"mtp.fc", "eh_proj"},
                                 {"mtp.pre_fc_norm_embedding", "enorm"},
                                 {"mtp.pre_fc_norm_hidden", "hnorm"},
                                 {"mtp.norm", "shared_head_norm"}}) {
    tensor(from, fmt::format("blk.{}.nextn.{}", layers(), to));
  }
  for (const auto& [from, to] : {std::pair{"eh_proj", "eh_proj"},
                                 {"enorm", "enorm"},
                                 {"hnorm", "hnorm"},
                                 {"final_layernorm", "shared_head_norm"},
                                 {"shared_head.norm", "shared_head_norm"},
                                 {"shared_head.head", "shared_head_head"},
                                 {"shared_head.output", "shared_head_head"}}) {
    if (rules_for(from).empty()) tensor(from, fmt::format("nextn.{}", to));
  }
}

void Mapping::map_mtp_keys(int count) {
  set_count("block_count", layers() + count);
  set_count("nextn_predict_layers", count);
  for (const auto& [key, entry] : mtp_entries_) {
    const gguf::Value* list = metadata_.value(fmt::format("{}.{}", architecture_, key));
    if (list == nullptr || !list->is_array()) continue;
    const auto lengthen = list->type() == gguf::ValueType::Bool  ? with_entries<bool>
                          : list->type() == gguf::ValueType::F32 ? with_entries<float>
                                                                 : with_entries<int>;
    set(key, lengthen(*list, count, entry));
  }
}

}  // namespace norma::models
