#include "hub/derived.h"

#include <algorithm>
#include <cctype>

#include "base/ascii.h"
#include "base/output_file.h"
#include "base/printable.h"
#include "hub/cache.h"
#include "hub/http.h"
#include "json/document.h"

namespace norma::hub {
namespace {

constexpr int derived_version = 1;

std::filesystem::path folder_of_derived(const Settings& settings) { return settings.cache / ".derived"; }

std::filesystem::path file_of_derived(const Settings& settings, std::string_view name) {
  return folder_of_derived(settings) / (escape(in_lower_case(name)) + ".json");
}

void check_new_name(std::string_view name) {
  constexpr size_t longest = 80;
  const auto is_letter = [](unsigned char c) { return std::isalnum(c) != 0; };
  const auto is_allowed = [&](char c) {
    return is_letter(c) || std::string_view("-_./:").find(c) != name.npos;
  };
  if (name.empty() || name.size() > longest || !is_letter(name[0]) ||
      !std::ranges::all_of(name, is_allowed)) {
    fail("'{}' cannot name a model: use up to {} letters, digits and -_./:, and start with a letter or digit",
         printable(name), longest);
  }
}

}  // namespace

void add_derived_models(Catalog& models, const Settings& settings) {
  for (const std::string& file : visible_names(folder_of_derived(settings))) {
    try {
      const Field saved = read_document(folder_of_derived(settings) / file);
      saved["version"].integer(derived_version, derived_version);
      models.push_back({.name = saved["name"].string(),
                        .origin = Origin::Derived,
                        .base = saved["from"].string(),
                        .recipe = {saved["system"].string(""), saved["parameters"].object_text()}});
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a later version's, or no model's at all.
    }
  }
}

void derive(const Settings& settings, const Catalog& models, std::string_view name, const LocalModel& from,
            const Recipe& recipe) {
  check_new_name(name);
  std::string full(name);
  if (full.find(':') == full.npos) full += ":latest";
  for (const LocalModel& model : models) {
    if (!model.is_called(full)) continue;
    if (model.origin != Origin::Derived) fail("there is a model called '{}' already", model.name);
    full = model.name;
  }
  const Object saved = {{"version", derived_version},
                        {"name", full},
                        {"from", from.origin == Origin::Derived ? from.base : from.name},
                        {"system", recipe.system},
                        {"parameters", recipe.parameters.empty() ? Json() : Json::parse(recipe.parameters)}};
  create_directories(folder_of_derived(settings));
  OutputFile file(file_of_derived(settings, full));
  file.write(Json(saved).text());
  file.commit();
}

uint64_t remove(const Settings& settings, const Catalog& models, const LocalModel& model) {
  if (model.origin == Origin::Derived) {
    std::filesystem::remove(file_of_derived(settings, model.name));
    return 0;
  }
  if (model.origin != Origin::Cache)
    fail("'{}' is not in norma's cache, and norma deletes nothing else", model.name);
  Catalog resting = models;
  std::erase_if(resting, [&](const auto& other) {
    return other.origin != Origin::Derived || other.path != model.path;
  });
  if (!resting.empty())
    fail("'{}' holds the weights of {}, so remove that first", model.name, names_in(resting));
  return remove(settings, model.name);
}

}  // namespace norma::hub
