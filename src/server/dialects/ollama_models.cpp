// Ollama's routes that list and manage models.

#include <algorithm>

#include "api/json/writing.h"
#include "base/printable.h"
#include "server/dialects/common.h"
#include "server/dialects/routes.h"
#include "server/models/router.h"

namespace norma::server::ollama {
namespace {

/// Clients turn features on by comparing this with the versions of Ollama that brought them.
constexpr std::string_view api_version = "0.12.11";

/// Clients expect the length of a SHA-256. This one only tells things apart.
std::string digest_of(uint64_t hash) { return fmt::format("{0:016x}{0:016x}{0:016x}{0:016x}", hash); }

Object details_of(const Listing& model) {
  const std::string& family = model.info.architecture;
  const double millions = static_cast<double>(model.info.parameters) / 1e6;
  return {{"parent_model", model.entry.base},
          {"format", "gguf"},
          {"family", family},
          {"families", Array{family}},
          {"parameter_size",
           millions < 1000 ? fmt::format("{:.2f}M", millions) : fmt::format("{:.1f}B", millions / 1000)},
          {"quantization_level", model.info.weight_type}};
}

Object tag_of(const Listing& model) {
  return {{"name", model.entry.name},
          {"model", model.entry.name},
          {"modified_at", timestamp(model.modified)},
          {"size", model.info.weight_bytes},
          {"digest", digest_of(model.info.fingerprint)},
          {"details", details_of(model)}};
}

/// What `show` reads from the loaded model if there is one, and otherwise from its file.
struct Contents {
  explicit Contents(const ServedModel& model) : metadata(model.metadata()) {
    if (!model.has_vocabulary()) return;
    chat_template = model.chat_template();
    can_infill = model.tokenizer().can_infill();
  }

  explicit Contents(const Listing& model) : metadata(model.entry.path) {
    const auto source = metadata.find("tokenizer.chat_template");
    if (source && std::holds_alternative<std::string>(*source))
      chat_template = std::get<std::string>(*source);
    can_infill = model.info.has_vocabulary && Tokenizer(model.entry.path).can_infill();
  }

  Metadata metadata;
  std::string chat_template;
  bool can_infill = false;
};

Array capabilities_of(const ModelInfo& info, const Contents& contents) {
  if (info.task == Task::Embed) return {"embedding"};
  if (!info.has_vocabulary || info.task == Task::Rerank) return {};
  Array capabilities = {"completion", "tools"};
  if (contents.can_infill) capabilities.emplace_back("insert");
  if (!info.image_tower.empty()) capabilities.emplace_back("vision");
  const std::string_view source = contents.chat_template;
  if (source.find("think") != source.npos || source.find("reasoning") != source.npos)
    capabilities.emplace_back("thinking");
  return capabilities;
}

/// The recipe's, changed by `changes`.
Object parameters_of(const hub::Recipe& recipe, const Field& changes) {
  const Json own = recipe.parameters.empty() ? Object() : Json::parse(recipe.parameters);
  return completed(changes, *own.object());
}

/// A line for each value, as in a Modelfile.
std::string lines_of(const Object& parameters, std::string_view opening) {
  std::string lines;
  for (const Member& parameter : parameters) {
    for (const Json& value : parameter.value.array() ? *parameter.value.array() : Array{parameter.value})
      lines += fmt::format("{}{}{} {}", lines.empty() ? "" : "\n", opening, parameter.key, value.text());
  }
  return lines;
}

std::string modelfile_of(const hub::LocalModel& entry) {
  std::string text = "FROM " + (entry.origin == hub::Origin::Derived ? entry.base : entry.name);
  if (!entry.recipe.system.empty()) text += fmt::format("\nSYSTEM \"\"\"{}\"\"\"", entry.recipe.system);
  return fmt::format("{}\n{}\n", text, lines_of(parameters_of(entry.recipe, Field()), "PARAMETER "));
}

/// Does the work, which may report lines, and ends with "success".
void reply_in_lines(Call& call, const std::function<void(const std::function<void(const Object&)>&)>& work) {
  const Object success = {{"status", "success"}};
  if (!call.body["stream"].boolean(true)) {
    work([](const Object&) {});
    return call.reply(success);
  }
  bool has_begun = false;
  const auto write = [&](const Json& line) {
    if (!std::exchange(has_begun, true)) call.responder.begin("application/x-ndjson");
    call.responder.write(line.text() + "\n");
  };
  try {
    work(write);
    write(success);
  } catch (const std::exception&) {
    if (!has_begun) throw;
    const Refusal refusal = current_refusal();
    call.status = refusal.status;
    write(error_body(Dialect::ollama, refusal));
  }
}

void pull_sole_model(Call& call) {
  const Listing served = call.models.find("");
  const std::string& name =
      call.body[call.body["model"].string("").empty() && call.body["name"] ? "name" : "model"].string();
  if (name != served.entry.name && name != served.entry.name + ":latest") {
    throw Refusal(404,
                  fmt::format("norma cannot pull '{}': it serves the model that it was started with, '{}'",
                              printable(name), served.entry.name));
  }
  const int64_t size = served.info.weight_bytes;
  call.reply(Object{{"status", "success"}, {"total", size}, {"completed", size}});
}

}  // namespace

void tags(Call& call) {
  Array models;
  for (const Listing& model : call.models.list()) {
    if (model.status.stage != ModelStatus::Stage::Downloading) models.emplace_back(tag_of(model));
  }
  call.reply(Object{{"models", std::move(models)}});
}

void running(Call& call) {
  Array models;
  for (const Listing& model : call.models.list()) {
    if (model.status.used_as != model.entry.name) continue;
    const std::optional<std::time_t> expires = model.status.expires;
    models.emplace_back(tag_of(model) +
                        Object{{"expires_at", expires ? timestamp(*expires) : "9999-01-01T00:00:00Z"},
                               {"size_vram", 0},
                               {"context_length", model.info.context}});
  }
  call.reply(Object{{"models", std::move(models)}});
}

void show(Call& call) {
  const Field& body = call.body;
  body["template"].unsupported();
  const Listing model = call.models.find(call.model_name);
  const std::shared_ptr<ServedModel> loaded = call.models.if_loaded(call.model_name);
  const Contents contents = loaded ? Contents(*loaded) : Contents(model);
  Object keys = {{"general.parameter_count", model.info.parameters}};
  for (Member& member : members_of_metadata(contents.metadata, body["verbose"].boolean(false))) {
    if (member.key != keys[0].key && !member.key.starts_with("tokenizer.chat_template"))
      keys.push_back(std::move(member));
  }
  const Json parameters = parameters_of(model.entry.recipe, body["options"]);
  const std::string system = body["system"].string("");
  call.reply(
      Object{{"modelfile", call.models.router() != nullptr ? modelfile_of(model.entry) : ""},
             {"parameters", lines_of(completed(Field(parameters), {{"num_ctx", model.info.context}}), "")},
             {"system", system.empty() ? model.entry.recipe.system : system},
             {"template", contents.chat_template},
             {"details", details_of(model)},
             {"model_info", std::move(keys)},
             {"capabilities", capabilities_of(model.info, contents)},
             {"modified_at", timestamp(model.modified)}});
}

void pull(Call& call) {
  if (call.models.router() == nullptr) return pull_sole_model(call);
  const std::string& name = call.model_name;
  reply_in_lines(call, [&](const auto& write) {
    // One in norma's cache is checked, and mended if it is damaged.
    const std::optional<hub::LocalModel> known = call.router().local_model(name);
    if (known && (known->origin != hub::Origin::Cache || !call.may_change_cache)) return;
    if (!known && name.find('/') == name.npos) {
      throw Refusal(404,
                    fmt::format("norma pulls from Hugging Face, not from Ollama's library, so name '{}' as "
                                "hf.co/OWNER/REPO[:QUANT]",
                                printable(name)));
    }
    const auto on_progress = [&](const Progress& progress) {
      Object line = {{"status", progress.task}};
      if (progress.total > 0) {
        line = line + Object{{"digest", "sha256:" + digest_of(std::hash<std::string_view>()(progress.task))},
                             {"total", progress.total},
                             {"completed", progress.done}};
      }
      write(line);
    };
    call.router_for_changes().downloads().fetch(known ? known->name : name, on_progress, call.hang_up);
  });
}

void copy(Call& call) {
  Router& router = call.router_for_changes();
  const hub::LocalModel source = router.find(call.body["source"].string()).entry;
  router.derive(call.body["destination"].string(), source, source.recipe);
  call.reply(Object{});
}

void create(Call& call) {
  Router& router = call.router_for_changes();
  const Field& body = call.body;
  for (const char* key :
       {"files", "adapters", "template", "messages", "quantize", "modelfile", "remote_host"})
    body[key].unsupported();
  reply_in_lines(call, [&](const auto&) {
    const hub::LocalModel from = router.find(body["from"].string()).entry;
    const std::string system = body["system"].string("");
    router.derive(call.model_name, from,
                  {system.empty() ? from.recipe.system : system,
                   Json(parameters_of(from.recipe, body["parameters"])).text()});
  });
}

void remove(Call& call) {
  call.router_for_changes().remove(call.model_name);
  call.reply(Object{});
}

void upload(Call&) {
  throw Refusal(404,
                "norma takes no files from clients; put a GGUF file in the folder that --models-dir names");
}

void version(Call& call) { call.reply(Object{{"version", api_version}}); }

}  // namespace norma::server::ollama
