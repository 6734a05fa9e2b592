// Parsers too small for a target each.

#include <algorithm>
#include <fstream>

#include "base/mapped_file.h"
#include "cli/flags/setting_files.h"
#include "cluster/wire.h"
#include "engine/loading/model_runner.h"
#include "fuzz/targets.h"
#include "hub/catalog.h"
#include "json/document.h"
#include "server/disk_cache.h"

namespace norma::fuzz {
namespace {

namespace fs = std::filesystem;

/// Each three bytes of `damage` are a place and its new value. Any that are left over cut off the end.
std::string damaged(std::string_view sound, std::string_view damage) {
  std::string bytes(sound);
  gguf::Cursor cursor(damage);
  while (cursor.rest().size() >= 3) {
    const size_t place = cursor.number<uint16_t>() % bytes.size();
    bytes[place] = cursor.number<char>();
  }
  if (!cursor.rest().empty()) bytes.resize(bytes.size() * cursor.number<uint8_t>() / 256);
  return bytes;
}

void json_document(std::string_view input) {
  const std::string text = parse_document(input, "the input").json().text();
  promise(Json::parse(text).text() == text, "JSON is read as it was written");
}

/// The flags of `serve` would download what they name, so these stand in for them.
void presets_and_keys(std::string_view input) {
  const std::string path = scratch_file("settings", input).string();
  for (const std::string& key : cli::read_api_keys(path))
    promise(!key.empty() && key.find('\n') == key.npos, "a key is a part of one line");

  int context = 0;
  bool has_page = false;
  cli::Flags flags("serve", "", {});
  flags.admit_foreign();
  flags.option("-c,--ctx-size", context, "");
  flags.flag("--ui", has_page, "");
  flags.flag("--no-ui", has_page, "", false);
  promise(cli::read_presets(path, flags).front().name == "*", "the first section is for all models");
}

/// Zero bytes part one of Ollama's manifests, a blob, a derived model, and a line for each name in a folder.
void local_models(std::string_view input) {
  const fs::path root = empty_scratch_folder("catalog");
  for (const char* name : {"manifests/registry.ollama.ai/library/m/latest", "blobs/sha256-0", ".derived/d"}) {
    const auto [contents, rest] = cut_at(input, '\0');
    scratch_file(fmt::format("catalog/{}", name), contents);
    input = rest;
  }
  const fs::path repository = root / "owner/repo";
  create_directories(repository);
  for (std::string_view name; !input.empty();) {
    std::tie(name, input) = cut_at(input, '\n');
    if (name.find('/') == name.npos) std::ofstream(repository / name).put('\0');
  }

  const hub::Catalog models =
      hub::catalog({.cache = root, .ollama_store = root}, hub::models_in_folder(repository));
  for (const hub::LocalModel& model : models) {
    promise(hub::find_model(models, model.name) == &model, "a model is found by its name");
    for (const fs::path& path : {model.path, model.tower, model.draft_head})
      promise(path.empty() || path.lexically_normal().string().starts_with(root.string()),
              "no file is outside");
  }
}

/// The input is damage to an entry.
void disk_cache_entry(std::string_view input) {
  const fs::path folder = empty_scratch_folder("prefixes");
  const auto store = server::disk_cache(folder, 1 << 20, [](std::string_view) {});
  const std::vector kept(100, std::byte{7});
  store->keep({}, kept);
  const fs::path entry = *fs::directory_iterator(folder);
  const std::string bytes = damaged(MappedFile(entry).text(), input);
  std::ofstream(entry, std::ios::binary) << bytes;

  std::vector<std::byte> read(kept.size());
  if (!store->read({}, read)) fail("the entry is dropped");
  promise(read == kept, "an entry that is read is the one that was kept");
}

/// The input is damage to a plan.
void rank_message(std::string_view input) {
  static const plan::Plan plan = engine::checked_plan(std::make_shared<gguf::File>(fixture("qwen35moe")), {});
  cluster::Writer writer(plan.file.get());
  writer.write(plan);
  const std::string bytes =
      damaged({reinterpret_cast<const char*>(writer.bytes().data()), writer.bytes().size()}, input);
  cluster::Reader(std::as_bytes(std::span(bytes)), plan.file.get()).next<plan::Plan>();
}

}  // namespace

/// One byte chooses the parser.
void small_parsers(std::string_view input) {
  constexpr Target parsers[] = {json_document, presets_and_keys, local_models, disk_cache_entry,
                                rank_message};
  gguf::Cursor cursor(input);
  const Target parser = parsers[cursor.number<uint8_t>() % std::size(parsers)];
  parser(cursor.rest());
}

}  // namespace norma::fuzz
