#include "convert/targets.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <optional>

#include "base/printable.h"
#include "convert/merging.h"
#include "convert/sentence_transformers.h"
#include "gguf/layer_name.h"

namespace norma::convert {
namespace {

/// A checkpoint's name for a tensor: "model.layers.3.mlp.experts.5.up_proj.weight" is layer 3, member 5 and
/// "mlp.experts.*.up_proj.weight".
struct SourceName {
  std::optional<int> layer;
  std::optional<int> member;
  std::string pattern;
};

SourceName parse_source_name(std::string_view name, const models::Mapping& mapping) {
  SourceName parsed;
  for (size_t start = 0; start <= name.size();) {
    std::string_view word = name.substr(start, name.find('.', start) - start);
    start += word.size() + 1;
    if (parsed.pattern.empty() && mapping.is_model_prefix(word)) continue;
    if (parsed.pattern.empty() && mapping.is_lone_layer(word)) {
      parsed.layer = 0;
      continue;
    }
    if (parsed.pattern.ends_with("LayerNorm") && word == "gamma") word = "weight";  // As TensorFlow had them.
    if (parsed.pattern.ends_with("LayerNorm") && word == "beta") word = "bias";
    if (constexpr std::string_view shard = "shard_"; word.starts_with(shard))
      word.remove_prefix(shard.size());
    uint16_t number = 0;
    const auto [end, error] = std::from_chars(word.begin(), word.end(), number);
    const bool is_number = error == std::errc{} && end == word.end();
    if (const auto layer = mapping.layer_number(parsed.pattern, number);
        is_number && layer && !parsed.layer) {
      parsed = {.layer = layer};
      continue;
    }
    if (is_number) parsed.member = number;
    if (!parsed.pattern.empty()) parsed.pattern += '.';
    parsed.pattern += is_number ? "*" : word;
  }
  return parsed;
}

/// The sources of one target, by their place in its stack. A target that is no stack has one, with no place.
struct Member {
  const SourceTensor* source;
  models::Arrangement arrangement;
  bool holds_indices = false;
  bool holds_offsets = false;
};
using Members = std::map<std::optional<int>, Member>;

/// By layer and name.
using Groups = std::map<std::pair<std::optional<int>, std::string>, Members>;

void add_to_groups(Groups& groups, const SourceTensor& source, const models::Mapping& mapping) {
  if (const auto renamed = mapping.renames().find(source.name); renamed != mapping.renames().end()) {
    groups[{std::nullopt, renamed->second}].emplace(std::nullopt,
                                                    Member{&source, models::View::of(source.shape)});
    return;
  }
  const SourceName name = parse_source_name(source.name, mapping);
  if (name.layer && mapping.drops_layer(*name.layer)) return;
  if (const auto& table = mapping.sharded_table();
      table && (name.pattern == table->from + ".weight" || name.pattern == table->from + ".*.weight")) {
    if (source.shape.size() != 2) fail("it should be a matrix");
    Members& shards = groups[{std::nullopt, std::string(table->to)}];
    if (!shards.emplace(name.member, Member{&source, models::View::of(source.shape)}).second)
      fail("it is a second source of '{}'", table->to);
    return;
  }
  const std::vector<models::Mapping::Rule> rules = mapping.rules_for(name.pattern);
  if (rules.empty()) fail("{} has no such tensor", mapping.architecture());

  for (const models::Mapping::Rule& rule : rules) {
    if (rule.to.empty()) continue;
    if (rule.holds_indices) {
      source.check_holds_indices();
    } else {
      source.checked_type();
    }
    const auto whole = models::View::of(source.shape.empty() ? models::View::Sizes{1} : source.shape);
    const std::string target = fmt::format("{}{}{}", name.layer ? fmt::format("blk.{}.", *name.layer) : "",
                                           rule.to, name.pattern.substr(rule.from.size()));
    const Member member{&source, rule.transform ? rule.transform(whole) : whole, rule.holds_indices,
                        rule.holds_offsets};
    if (member.arrangement.parts.empty()) continue;
    Members& members = groups[{name.layer, target}];
    if (!members.emplace(rule.place ? rule.place : name.member, member).second)
      fail("it is a second source of '{}'", target);
  }
}

Target stack_members(const std::string& name, const Members& members) {
  const auto& [first_place, first] = *members.begin();
  Target target;
  for (int expected = 0; const auto& [place, member] : members) {
    if (place && *place != expected)
      fail("the checkpoint has no tensor {} for the stack '{}'", expected, name);
    if (place.has_value() != first_place.has_value() || member.arrangement.shape != first.arrangement.shape ||
        !member.source->exponents != !first.source->exponents) {
      fail("tensors '{}' and '{}' cannot be stacked", first.source->name, member.source->name);
    }
    for (const models::View& view : member.arrangement.parts) target.parts.push_back({*member.source, view});
    ++expected;
  }
  gguf::Shape shape(first.arrangement.shape.rbegin(), first.arrangement.shape.rend());
  if (first_place) shape.push_back(std::ssize(members));
  using enum gguf::TensorType;
  target.tensor = {name,
                   first.holds_offsets                     ? I64
                   : first.holds_indices                   ? I32
                   : first.source->checked_type() == MXFP4 ? MXFP4
                                                           : F32,
                   shape};
  return target;
}

/// One matrix with the rows of each member in turn.
Target join_shards(const std::string& name, const Members& shards) {
  const SourceTensor& first = *shards.begin()->second.source;
  Target target{{name, gguf::TensorType::F32, {first.shape[1], 0}}};
  for (const auto& [place, shard] : shards) {
    if (place.value_or(0) != std::ssize(target.parts))
      fail("the checkpoint has no shard {} of '{}'", target.parts.size(), name);
    if (shard.source->shape[1] != first.shape[1] || shard.source->checked_type() == gguf::TensorType::MXFP4)
      fail("tensors '{}' and '{}' cannot be joined", first.name, shard.source->name);
    target.tensor.shape[1] += shard.source->shape[0];
    target.parts.push_back({*shard.source, shard.arrangement.parts.front()});
  }
  return target;
}

/// Compares a slice at a time, so that neither tensor becomes resident.
bool holds_same_bytes(const SourceTensor& one, const SourceTensor& other) {
  constexpr size_t slice = 16 << 20;
  bool same = !one.fp8 && one.dtype == other.dtype && one.shape == other.shape;
  for (size_t at = 0; same && at < one.data.size(); at += slice) {
    same = std::memcmp(&one.data[at], &other.data[at], std::min(slice, one.data.size() - at)) == 0;
    one.release();
    other.release();
  }
  return same;
}

void erase_if_same(Groups& groups, const Groups::key_type& copy, const Groups::key_type& original) {
  const auto source = [&](const Groups::key_type& key) { return *groups.at(key).begin()->second.source; };
  if (groups.contains(copy) && groups.contains(original) && holds_same_bytes(source(copy), source(original)))
    groups.erase(copy);
}

/// In a GGUF file, the head is tied to the embedding exactly when it is absent.
void settle_head(Groups& groups, const models::Mapping& mapping) {
  const Groups::key_type embedding{std::nullopt, "token_embd.weight"};
  const Groups::key_type head{std::nullopt, "output.weight"};
  if (mapping["tie_word_embeddings"].get(true) || mapping.whole_config()["tie_word_embeddings"].get(false)) {
    erase_if_same(groups, head, embedding);
  } else if (!groups.contains(head) && groups.contains(embedding) && !is_for_embedding(mapping)) {
    fail("the checkpoint has no 'lm_head.weight', though its embedding is not tied");
  }
}

/// An MTP layer may have an embedding and a head of its own. Most often they are copies, which are left out.
void settle_mtp_tables(Groups& groups, int layer) {
  const auto name = [&](std::string_view tensor) {
    return Groups::key_type{layer, fmt::format("blk.{}.{}.weight", layer, tensor)};
  };
  if (auto embedding = groups.extract(name("token_embd"))) {
    embedding.key() = name("nextn.embed_tokens");
    groups.insert(std::move(embedding));
  }
  for (const auto& [own, models] :
       {std::pair{"nextn.embed_tokens", "token_embd.weight"}, {"nextn.shared_head_head", "output.weight"}}) {
    erase_if_same(groups, name(own), {std::nullopt, models});
  }
}

}  // namespace

Target target_of_values(const std::string& name, const std::vector<float>& values) {
  const SourceTensor source{name, "F32", {std::ssize(values)}, std::as_bytes(std::span(values))};
  return {gguf::Tensor{name, gguf::TensorType::F32, source.shape},
          {{source, models::View::of(source.shape)}}};
}

std::vector<Target> plan_targets(const std::vector<SourceTensor>& sources, const models::Mapping& mapping) {
  Groups groups;
  for (const SourceTensor& source : sources) {
    try {
      add_to_groups(groups, source, mapping);
    } catch (const Error& error) {
      fail("cannot convert the tensor '{}': {}", printable(source.name), error.what());
    }
  }
  const int last_layer = groups.empty() ? 0 : groups.rbegin()->first.first.value_or(0);
  for (int layer = 0; layer <= last_layer; ++layer) settle_mtp_tables(groups, layer);
  settle_head(groups, mapping);

  std::vector<Target> targets;
  for (const auto& [name, values] : mapping.tables()) targets.push_back(target_of_values(name, values));
  for (const auto& [key, members] : groups) {
    const bool is_sharded = mapping.sharded_table() && mapping.sharded_table()->to == key.second;
    targets.push_back(is_sharded ? join_shards(key.second, members) : stack_members(key.second, members));
    const auto merge = mapping.merges().find(std::string(gguf::LayerName(key.second).site));
    if (merge != mapping.merges().end()) targets.back() = merged(std::move(targets.back()), merge->second);
    targets.back().adjustment = mapping.adjustment_for(key.second);
  }
  return targets;
}

}  // namespace norma::convert
