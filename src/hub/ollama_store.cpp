// A store has manifests/HOST/OWNER/MODEL/TAG, each of which lists its layers, and blobs/sha256-HEX.

#include "hub/ollama_store.h"

#include <algorithm>

#include "base/mapped_file.h"
#include "hub/cache.h"
#include "json/document.h"

namespace norma::hub {
namespace {

/// As `ollama list` shows it.
std::string name_of_manifest(std::string path) {
  path[path.rfind('/')] = ':';
  for (const std::string_view usual : {"registry.ollama.ai/", "library/"}) {
    if (path.starts_with(usual)) path.erase(0, usual.size());
  }
  return path;
}

std::filesystem::path blob_of(const Field& layer, const std::filesystem::path& store) {
  constexpr std::string_view prefix = "sha256:";
  const std::string& digest = layer["digest"].string();
  if (!digest.starts_with(prefix) ||
      digest.find_first_not_of("0123456789abcdef", prefix.size()) != digest.npos)
    layer["digest"].refuse("it should be a SHA-256");
  return store / "blobs" / ("sha256-" + digest.substr(prefix.size()));
}

LocalModel read_manifest(const std::filesystem::path& store, const std::string& manifest) {
  LocalModel model{name_of_manifest(manifest), Origin::Ollama};
  for (const Field& layer : read_document(store / "manifests" / manifest)["layers"].elements()) {
    const auto is = [&](const std::string& kind) {
      return layer["mediaType"].string() == "application/vnd.ollama.image." + kind;
    };
    if (is("model")) model.path = blob_of(layer, store);
    if (is("projector")) model.tower = blob_of(layer, store);
    if (is("adapter")) model.adapters.push_back(blob_of(layer, store));
    if (is("system")) model.recipe.system = MappedFile(blob_of(layer, store)).text();
    if (is("params")) model.recipe.parameters = read_document(blob_of(layer, store)).object_text();
  }
  model.aliases = {model.name.substr(0, model.name.rfind(':'))};
  return model;
}

}  // namespace

void add_ollama_store(Catalog& models, const std::filesystem::path& store) {
  for (const std::string& manifest : visible_files(store / "manifests")) {
    if (std::ranges::count(manifest, '/') != 3) continue;
    try {
      LocalModel model = read_manifest(store, manifest);
      if (!model.path.empty()) models.push_back(std::move(model));
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): Ollama may be writing it.
    }
  }
}

}  // namespace norma::hub
